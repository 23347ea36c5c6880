"""A user's model, specified as `my_model.py:MyNet`.

The source is read and parsed once, without being executed, and is pickled with each run. Workers
and cluster jobs therefore execute the code that was fingerprinted, even if the file changes.
"""

import ast
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from datamodules.common.errors import InputError, convert_validation_error, make_unknown_name_error
from datamodules.common.hashing import hash_json, slugify
from datamodules.common.source import (
    LOADED_SOURCE,
    PACKAGES,
    SourceLoader,
    list_imports,
    normalize_ast,
)
from models.catalog import MODELS, SHARED_DEFAULTS, ModelSpec, SettingValues
from models.settings import OWN_VALUE, CustomSettings, TrainingSettings
from models.static_analysis import (
    BASE_NAMES,
    FITTED_BASE,
    Binding,
    ModuleIndex,
    Signature,
    UserClass,
    list_attribute_names,
    list_suite_references,
    normalize_default,
)

FINGERPRINTED = False
_MAIN_MODULE = ""
"""The key of the model's file itself, in mappings by module name."""
_TRAINING_FIELDS = TrainingSettings.model_fields
_OPTIMIZER_SETTINGS = ("lr", "weight_decay", "halve_lr_every", "decay_on")


@dataclass(frozen=True)
class ModelFile:
    """A class in a user's file. It is also the import finder for the modules in `sources`."""

    path: Path
    name: str
    """The name of the class."""
    fingerprint: str
    """The hash of the file, and of the local modules that it imports from its directory."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The constructor's arguments with literal defaults, which become settings.

    It also has `OWN_VALUE` for each setting that the class's `configure_optimizers` determines.
    """
    suite_modules: tuple[str, ...] = ()
    """The suite's modules that the file imports."""
    base: str = ""
    """The name of the built-in model that the class extends, `FITTED_BASE`, or empty."""
    sources: Mapping[str, tuple[Path, bytes]] = field(default_factory=dict, repr=False)
    """The path and source of the file and of its local modules, by module name."""

    @classmethod
    def parse(cls, spec: str, directory: Path = Path()) -> Self:
        """Read the file that `spec`, a `FILE.py:Class`, names relative to `directory`."""
        file_name, _, class_name = spec.rpartition(":") if ".py:" in spec else (spec, "", "")
        path = (directory / Path(file_name).expanduser()).resolve()
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"There is no Python file {path}. Name a model as FILE.py:Class.")
        sources, trees, suite_modules = _read_sources(path)
        main_tree = trees[_MAIN_MODULE]
        classes = {node.name: node for node in main_tree.body if isinstance(node, ast.ClassDef)}
        if not class_name:
            example = f"{file_name}:{next(reversed(classes), 'MyNet')}"
            raise InputError(f"Name the model's class too, as in {example}.")
        if class_name not in _list_bound_names(main_tree):
            raise make_unknown_name_error(f"class in {path.name}", class_name, classes)
        normalized_trees = {module: normalize_ast(tree) for module, tree in trees.items()}
        packages = {module: _get_package(module, sources[module][0]) for module in trees}
        binding = ModuleIndex(trees, packages).get_namespace(_MAIN_MODULE).get(class_name)
        base = binding.find_base_name() if isinstance(binding, UserClass) else None
        defaults = _collect_defaults(binding)
        if isinstance(binding, UserClass) and binding.list_definitions("configure_optimizers"):
            attribute_names = set() if base is None else list_attribute_names(trees.values())
            defaults = dict.fromkeys(_list_own_settings(attribute_names), OWN_VALUE) | defaults
        return cls(
            path,
            class_name,
            fingerprint=hash_json([class_name, normalized_trees]),
            defaults=defaults,
            suite_modules=tuple(sorted(suite_modules)),
            base=base or "",
            sources=sources,
        )

    def resolve_arguments(self, overrides: SettingValues) -> dict[str, Any]:
        """Return the `defaults` that are no training settings, updated with `overrides`.

        Each override is converted to its default's type.
        """
        arguments = {k: v for k, v in self.defaults.items() if k not in _TRAINING_FIELDS}
        for name in arguments.keys() & overrides.keys():
            value, default = overrides[name], arguments[name]
            if isinstance(value, str) and not isinstance(default, str):
                with suppress(ValueError, SyntaxError):
                    value = ast.literal_eval(value)
            if isinstance(default, list) and isinstance(value, int | float):
                value = [value]
            if default is not None and value is not None:
                try:
                    value = TypeAdapter(type(default)).validate_python(value)
                except ValidationError as error:
                    raise convert_validation_error(error, f"{self.name} setting", name) from None
            arguments[name] = value
        return arguments

    def load_class(self) -> Any:
        """Import the module from `sources`, and return the class."""
        if not self.sources:
            raise InputError(
                f"{self.path} no longer exists, or its class {self.name} no longer accepts the "
                "study's settings."
            )
        if self._module_name not in sys.modules:
            # Another model file, or another version of this one, may use the same module names.
            for finder in [finder for finder in sys.meta_path if isinstance(finder, ModelFile)]:
                sys.meta_path.remove(finder)
                for module in finder.sources:
                    sys.modules.pop(module or finder._module_name, None)
            sys.meta_path.insert(0, self)
        return getattr(import_module(self._module_name), self.name)

    def validate_defaults(self) -> None:
        """Require `defaults` to agree with the signature of the imported constructor."""
        for name, default in self._inspect_defaults().items():
            if name in self.defaults:
                with suppress(ValueError, TypeError):
                    if normalize_default(default) == self.defaults[name]:
                        continue
            elif name not in _TRAINING_FIELDS:
                continue
            raise InputError(
                f"The default of `{name}` in {self.name} is computed, so it cannot be read before "
                f"training. Write it as a literal in {self.path.name}: {name}={default!r}."
            )

    def _inspect_defaults(self) -> dict[str, Any]:
        """Return the imported constructor's defaults, by the rules of `_collect_defaults`."""
        constructor, modules = self.load_class(), {self._module_name, *self.sources}
        bases = getattr(constructor, "__mro__", ())[1:]
        defaults: dict[str, Any] = {}
        for owner in (constructor, *(base for base in bases if base.__module__ in modules)):
            parameters = inspect.signature(owner).parameters
            for name, each in parameters.items():
                is_setting = (
                    each.default is not None if name in _TRAINING_FIELDS else owner is constructor
                )
                if is_setting and each.default is not each.empty:
                    defaults.setdefault(name, each.default)
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                break
        return defaults

    def find_spec(self, module: str, path: object, target: object = None) -> ModuleSpec | None:
        source = self.sources.get(_MAIN_MODULE if module == self._module_name else module)
        return None if source is None else SourceLoader(module, *source).build_spec()

    @property
    def _module_name(self) -> str:
        return f"own_model_{self.fingerprint}"


@dataclass(frozen=True)
class CustomModelSpec(ModelSpec):
    """The specification of the model in a user's file."""

    file: ModelFile = field(kw_only=True)

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """A subclass of a built-in model inherits that model's settings, but never its name."""
        name = slugify(f"{file.path.stem} {file.name}")
        base = MODELS.get(file.base) or ModelSpec("", "", "", is_iterative=file.base != FITTED_BASE)
        used_models = [
            spec for spec in MODELS.values() if spec.target.partition(":")[0] in file.suite_modules
        ]
        extras = [name for spec in (base, *used_models) for name in spec.required_extras]
        values: dict[str, Any] = {each.name: getattr(base, each.name) for each in fields(base)} | {
            "name": f"own-{name}" if name in MODELS else name,
            "label": f"{file.name} ({file.path.name})",
            "target": "models.own:OwnModel",
            "paper_tags": None,
            "required_extras": (*extras, "fingerprints", "atom_properties"),
        }
        return cls(**values, file=file)

    @property
    def setting_names(self) -> list[str]:
        return list(dict.fromkeys([*super().setting_names, *self.file.defaults]))

    @property
    def import_paths(self) -> tuple[str, ...]:
        return (self.target, *self.file.suite_modules)

    @property
    def external_fingerprint(self) -> str:
        """The hash of the user's code, and of the defaults of the built-in models that it uses."""
        defaults = {
            name: [spec.settings_type().model_dump(mode="json"), spec.presets, SHARED_DEFAULTS]
            for name, spec in MODELS.items()
            if name == self.file.base or spec.target.partition(":")[0] in self.file.suite_modules
        }
        return self.file.fingerprint + (hash_json(defaults) if defaults else "")

    def resolve_settings(
        self, tags: tuple[str, ...], overrides: SettingValues | None = None
    ) -> TrainingSettings:
        """The class's own defaults replace the suite's, and `overrides` replace both."""
        defaults, overrides = self.file.defaults, overrides or {}
        arguments = self.file.resolve_arguments(overrides)
        values = {k: v for k, v in {**defaults, **overrides}.items() if k not in arguments}
        for name in _OPTIMIZER_SETTINGS:
            if defaults.get(name) == values.get(name) == OWN_VALUE:
                arguments[name] = values.pop(name)
            elif defaults.get(name) == OWN_VALUE and name not in ("lr", "weight_decay"):
                raise InputError(
                    f"{self.file.name}.configure_optimizers does not read `{name}`. Leave it "
                    "unset, or make it an argument of the constructor."
                )
        settings = super().resolve_settings(tags, values)
        return CustomSettings(**settings.model_dump() | arguments) if arguments else settings

    def validate_model(self, model: Any) -> None:
        """Check the constructed `model` for what the analysis of the source could not see."""
        file = self.file
        file.validate_defaults()
        targets = (f"{each.__module__}:{each.__name__}" for each in type(model).__mro__)
        target = next(target for target in targets if target in BASE_NAMES)
        if BASE_NAMES[target] and not file.base:
            module, _, name = target.partition(":")
            raise InputError(
                f"{file.name} extends {name} through a computed base class, so it would not "
                f"inherit its settings. Write `from {module} import {name}`, and name that base."
            )
        uses_own_optimizer = getattr(model, "uses_net_optimizer", False)
        if uses_own_optimizer and not file.defaults.keys() >= set(_OPTIMIZER_SETTINGS):
            raise InputError(
                f"The `configure_optimizers` of {file.name} is not in a class definition of "
                f"{file.path.name}. Name a class there that defines it, even if it only calls "
                "`super().configure_optimizers()`."
            )

    def load_class(self) -> Callable[..., Any]:
        return partial(pkgutil.resolve_name("models.own:build_custom_model"), self.file)


def _read_sources(
    main_path: Path,
) -> tuple[dict[str, tuple[Path, bytes]], dict[str, ast.Module], set[str]]:
    """Read `main_path` and, recursively, the modules that it imports from its directory.

    Returns their sources and their syntax trees by module name, and the names of the suite's
    modules that they import.
    """
    sources, trees, suite_modules = {}, {}, set()
    directory, pending = main_path.parent, {_MAIN_MODULE: main_path}
    while pending:
        module, path = pending.popitem()
        # A namespace package has no `__init__.py`.
        source = path.read_bytes() if path.exists() else b""
        sources[module] = path, source
        try:
            trees[module] = ast.parse(source, path)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
        imports = list_imports(trees[module], _get_package(module, path))
        for imported in (*imports, *list_suite_references(trees[module])):
            if imported.partition(".")[0] in PACKAGES:
                suite_modules |= _resolve_suite_modules(imported)
            else:
                paths = _find_local_modules(imported, directory)
                pending |= {name: paths[name] for name in paths if name not in sources}
    return sources, trees, suite_modules


def _get_package(module: str, path: Path) -> str:
    return module if path.name == "__init__.py" else module.rpartition(".")[0]


def _find_local_modules(module: str, directory: Path) -> dict[str, Path]:
    """Return the paths of `module` and its parent packages, if it is in `directory`."""
    components = module.split(".")
    stem = directory.joinpath(*components)
    path = next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)
    if path is None:
        return {}
    packages = {
        ".".join(components[:depth]): directory.joinpath(*components[:depth], "__init__.py")
        for depth in range(1, len(components))
    }
    return packages | {module: path}


def _resolve_suite_modules(imported: str) -> set[str]:
    """Return the fingerprinted modules behind a name such as `models.gcn` or `models.GCN`."""
    if LOADED_SOURCE.is_fingerprinted(imported):
        return {imported}
    is_registry = imported in ("models.MODELS", "models.catalog.MODELS")
    targets = (spec.target.partition(":") for spec in MODELS.values())
    return {module for module, _, name in targets if is_registry or imported == f"models.{name}"}


def _list_bound_names(tree: ast.Module) -> set[str]:
    """Return the names that `tree` defines, imports or assigns."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _collect_defaults(binding: Binding | None) -> dict[str, Any]:
    """Return the literal defaults of a class's constructor, or of a factory function.

    A constructor with `**kwargs` also takes the training settings of those that it overrides. A
    default of None leaves a training setting to the suite, unless None is one of its values.
    """
    signatures = (
        binding.list_definitions("__init__") if isinstance(binding, UserClass) else [binding]
    )
    defaults: dict[str, Any] = {}
    for depth, signature in enumerate(signatures):
        if not isinstance(signature, Signature):
            break
        for name, value in signature.defaults.items():
            if name not in _TRAINING_FIELDS:
                is_setting = depth == 0
            else:
                is_setting = value is not None or name in ("patience", "halve_lr_every")
            if is_setting:
                defaults.setdefault(name, value)
        if not signature.has_variadic_keywords:
            break
    return defaults


def _list_own_settings(attribute_names: set[str]) -> list[str]:
    """Return the optimizer settings that code with these attribute accesses cannot read.

    A `GraphModel` reads them through `self.settings`, or through `super().configure_optimizers`.
    """
    if "configure_optimizers" in attribute_names:
        return []
    read_names = attribute_names if "settings" in attribute_names else set()
    return [name for name in _OPTIMIZER_SETTINGS if name not in read_names]
