"""Fingerprints of the project's source code, for use in cache keys.

A module's fingerprint is a hash of its syntax tree and those of all project modules that it
imports, transitively. Comments, docstrings and formatting do not affect it.

A module that sets `FINGERPRINTED = False` is left out, together with its imports. That is for
modules that compute no result, and for those whose values are part of the key themselves.
"""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType

from datamodules.common.hashing import hash_json

FINGERPRINTED = False
ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("bench", "datamodules", "models")


class SourceSnapshot:
    """The project's files under `root`, each frozen at its first read."""

    def __init__(self, root: Path = ROOT) -> None:
        self.root = root
        self._contents: dict[Path, bytes] = {}
        self._parsed: dict[str, tuple[str, set[str]]] = {}
        self._fingerprints: dict[tuple[str, ...], str] = {}

    def find_module_path(self, module: str) -> Path | None:
        """Return the file of `module`, or None if it is a package or is not in the project."""
        path = self.root.joinpath(*module.split(".")).with_suffix(".py")
        return path if module.partition(".")[0] in PACKAGES and path.is_file() else None

    def read_file(self, path: Path) -> bytes:
        if path not in self._contents:
            self._contents[path] = path.read_bytes()
        return self._contents[path]

    def is_fingerprinted(self, module: str) -> bool:
        """Return whether `module` is a project module that fingerprints cover."""
        path = self.find_module_path(module)
        return (
            path is not None and b"FINGERPRINTED = False" not in self.read_file(path).splitlines()
        )

    def list_dependencies(self, *import_paths: str) -> set[str]:
        """Return the transitive imports of `import_paths`, each `module` or `module:name`."""
        modules: set[str] = set()
        pending = {import_path.partition(":")[0] for import_path in import_paths}
        while pending:
            modules.add(module := pending.pop())
            pending |= self._parse_module(module)[1] - modules
        return modules

    def compute_fingerprint(self, *import_paths: str) -> str:
        """Hash the modules that `list_dependencies` returns for `import_paths`."""
        if import_paths not in self._fingerprints:
            modules = self.list_dependencies(*import_paths)
            hashes = {module: self._parse_module(module)[0] for module in modules}
            self._fingerprints[import_paths] = hash_json(hashes)
        return self._fingerprints[import_paths]

    def install_import_hook(self) -> None:
        """Import project modules from this snapshot, so that executed code is the hashed code."""
        sys.meta_path.insert(0, self)

    def find_spec(self, module: str, path: object, target: object = None) -> ModuleSpec | None:
        if (file := self.find_module_path(module)) is None:
            return None
        return SourceLoader(module, file, self.read_file(file)).build_spec()

    def _parse_module(self, module: str) -> tuple[str, set[str]]:
        """Return the hash of `module` alone, and the fingerprinted modules that it imports."""
        if module not in self._parsed:
            if (path := self.find_module_path(module)) is None:
                raise ModuleNotFoundError(f"{module} is not a module of gnn-bench")
            tree = ast.parse(self.read_file(path))
            imported = set(filter(self.is_fingerprinted, list_imports(tree)))
            self._parsed[module] = hash_json(normalize_ast(tree)), imported
        return self._parsed[module]


class SourceLoader(SourceFileLoader):
    """Executes `source` as the module at `path`, regardless of that file's current content."""

    def __init__(self, module: str, path: Path, source: bytes) -> None:
        super().__init__(module, str(path))
        self.source = source

    def build_spec(self) -> ModuleSpec | None:
        return spec_from_file_location(self.name, self.path, loader=self)  # type: ignore[arg-type]

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


LOADED_SOURCE = SourceSnapshot()
"""The code that this process executes. A new `SourceSnapshot` has the code that is on disk now.

Records are written under keys from this snapshot and checked against keys from a new one, so an
edit during a run leaves that run outdated.
"""


def list_imports(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Yield each dotted name that an import in `tree` could resolve to a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if module := ".".join(filter(None, [parent, node.module])):
                yield module
                yield from (f"{module}.{alias.name}" for alias in node.names)


def normalize_ast(node: object) -> object:
    """Convert a syntax tree to JSON values, without docstrings.

    Empty fields are dropped too, since each Python version adds some.
    """
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: normalize_ast(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    if isinstance(node, list):
        return [normalize_ast(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
