"""What a user's class extends and declares, read from syntax trees without executing them."""

import ast
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from datamodules.common.source import LOADED_SOURCE, PACKAGES
from models.catalog import MODELS

FINGERPRINTED = False
FITTED_BASE = "fitted"
"""The base name of a direct subclass of `FittedModel`."""
BASE_NAMES = {spec.target: name for name, spec in MODELS.items()} | {
    "models.base:FittedModel": FITTED_BASE,
    "models.base:GraphModel": "",
}
"""The names of the suite's base classes, by `module:class`."""


@dataclass(frozen=True)
class Signature:
    defaults: dict[str, Any]
    """The default values that are literals, or names that are bound once to a literal."""
    has_variadic_keywords: bool


@dataclass(frozen=True)
class UserClass:
    bases: list["Binding"]
    members: dict[str, "Binding"]

    def list_ancestors(self) -> Iterator["Binding"]:
        """Yield this class, and then its bases depth-first."""
        yield self
        for base in self.bases:
            yield from base.list_ancestors() if isinstance(base, UserClass) else [base]

    def list_definitions(self, member: str) -> list["Binding"]:
        """Return the definitions of `member` in the user's files, most derived first."""
        classes = (each for each in self.list_ancestors() if isinstance(each, UserClass))
        return [each.members[member] for each in classes if member in each.members]

    def find_base_name(self) -> str | None:
        """Return the entry of `BASE_NAMES` for this class, or None if it is no `GraphModel`."""
        base_names = [
            base_name
            for ancestor in self.list_ancestors()
            if isinstance(ancestor, str) and ancestor.startswith("models.")
            for target, base_name in BASE_NAMES.items()
            if target.endswith(f":{ancestor.rpartition('.')[2]}")
        ]
        # `GraphModel.name` selects the settings, so a class can also adopt those of a model.
        for value in self.list_definitions("name")[:1] if base_names else ():
            if isinstance(value, ast.Constant) and value.value in MODELS:
                return str(value.value)
        return max(base_names, key=lambda name: (name in MODELS, bool(name)), default=None)


Binding = str | UserClass | Signature | ast.expr
"""The value of a name. A string is the dotted name of a module, or of an object in a library."""


class ModuleIndex:
    """Resolves module-level names across a user's modules.

    Args:
        trees: The syntax trees by module name.
        packages: The package of each module, for its relative imports.
    """

    def __init__(self, trees: Mapping[str, ast.Module], packages: Mapping[str, str]) -> None:
        self._trees, self._packages = trees, packages
        self._namespaces: dict[str, dict[str, Binding]] = {}

    def get_namespace(self, module: str) -> dict[str, Binding]:
        """Return the module-level names of `module`. It is empty unless the module is a user's."""
        if module not in self._namespaces:
            namespace = self._namespaces[module] = {}
            if module in self._trees:
                self._bind_scope(self._trees[module], namespace, self._packages[module])
        return self._namespaces[module]

    def _bind_scope(
        self, scope: ast.Module | ast.ClassDef, namespace: dict[str, Binding], package: str
    ) -> None:
        """Add the names of `scope` to `namespace`.

        Only a name that is bound exactly once, and unconditionally, can have a literal value.
        """
        counts, variables = Counter[str](), set[str]()
        for statement in scope.body:
            counts.update(names := list(self._list_assigned_names(statement, package)))
            if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.ImportFrom):
                variables.update(names)
        variables.update(name for name, count in counts.items() if count > 1)
        for node in ast.walk(scope):
            if isinstance(node, ast.Global):
                variables.update(node.names)
        self._bind_names(scope, namespace, package, variables)

    def _list_assigned_names(self, node: ast.AST, package: str) -> Iterator[str]:
        """Yield a name for each assignment, deletion or `from` import in the scope of `node`."""
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name
            case ast.ImportFrom():
                yield from self._resolve_import(node, package)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.comprehension():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._list_assigned_names(child, package)

    def _resolve_import(self, node: ast.ImportFrom, package: str) -> dict[str, Binding]:
        prefix = package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = ".".join(filter(None, [prefix, node.module]))
        return {
            alias.asname or name: self._get_attribute(module, name)
            for alias in node.names
            for name in (self._list_exports(module) if alias.name == "*" else [alias.name])
        }

    def _bind_names(
        self, parent: ast.AST, namespace: dict[str, Binding], package: str, variables: set[str]
    ) -> None:
        """Add the names that the statements of `parent` bind to `namespace`, in order.

        Args:
            variables: The names whose value is known only at run time.
        """
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.Import():
                    namespace |= _get_import_aliases(node)
                case ast.ImportFrom():
                    namespace |= self._resolve_import(node, package)
                case ast.ClassDef():
                    self._bind_scope(node, scope := dict(namespace), package)
                    members = {k: v for k, v in scope.items() if v is not namespace.get(k)}
                    bases = [self._evaluate(base, namespace) for base in node.bases]
                    namespace[node.name] = UserClass(bases, members)
                case ast.FunctionDef():
                    namespace[node.name] = self._parse_signature(node.args, namespace)
                case (
                    ast.Assign(targets=[ast.Name(name)], value=value)
                    | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
                ):
                    namespace[name] = self._evaluate(value, namespace)
                case ast.If() | ast.Try() | ast.With():
                    self._bind_names(node, namespace, package, variables)
            for name in variables:
                if isinstance(namespace.get(name), ast.expr):
                    namespace[name] = ast.Name(name)

    def _list_exports(self, module: str) -> list[str]:
        """Return the relevant names that `from module import *` binds."""
        if not LOADED_SOURCE.is_fingerprinted(module):
            return list(self.get_namespace(module))
        modules = LOADED_SOURCE.list_dependencies(module)
        targets = (target.partition(":") for target in BASE_NAMES)
        return [name for target_module, _, name in targets if target_module in modules]

    def _get_attribute(self, module: str, name: str) -> Binding:
        return self.get_namespace(module).get(name, f"{module}.{name}")

    def _evaluate(self, node: ast.expr, namespace: Mapping[str, Binding]) -> Binding:
        if isinstance(node, ast.Name):
            return namespace.get(node.id, node)
        if isinstance(node, ast.Attribute):
            owner = self._evaluate(node.value, namespace)
            return self._get_attribute(owner, node.attr) if isinstance(owner, str) else node
        return node

    def _parse_signature(self, node: ast.arguments, namespace: Mapping[str, Binding]) -> Signature:
        positional = zip(reversed(node.args), reversed(node.defaults), strict=False)
        defaults = {}
        for argument, default in (
            *positional,
            *zip(node.kwonlyargs, node.kw_defaults, strict=True),
        ):
            if default and isinstance(literal := self._evaluate(default, namespace), ast.expr):
                with suppress(ValueError, TypeError):
                    defaults[argument.arg] = normalize_default(ast.literal_eval(literal))
        return Signature(defaults, node.kwarg is not None)


def normalize_default(value: Any) -> Any:
    """Return `value` as it reads back from the JSON of a results directory.

    Raises:
        ValueError, TypeError: if JSON cannot represent `value`.
    """
    return json.loads(json.dumps(value, allow_nan=False))


def list_suite_references(tree: ast.Module) -> set[str]:
    """Return the dotted names that `tree` reaches through attributes of the suite's modules.

    `getattr(models, name)` can reach any model, and counts as `models.MODELS`.
    """
    aliases: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases |= _get_import_aliases(node)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            aliases |= {
                each.asname or each.name: f"{node.module}.{each.name}" for each in node.names
            }
    references = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute():
                root, _, path = ast.unparse(node).partition(".")
            case ast.Call(func=ast.Name("getattr"), args=[ast.Name(root), *_]):
                path = "MODELS"
            case _:
                continue
        if aliases.get(root, "").partition(".")[0] in PACKAGES:
            references.add(f"{aliases[root]}.{path}")
    return references


def list_attribute_names(trees: Iterable[ast.Module]) -> set[str]:
    """Return the names of the attributes that `trees` access on any object."""
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def _get_import_aliases(node: ast.Import) -> dict[str, str]:
    """Return the module that each name is bound to. `import a.b` binds `a`."""
    modules = [(each.asname, each.name, each.name.partition(".")[0]) for each in node.names]
    return {alias or root: module if alias else root for alias, module, root in modules}
