"""Strings of the form `module:name`, which keep torch out of the planning process.

No type checker or rename tool sees them, so this test resolves each one.
"""

import ast
import pkgutil
import re

import pytest

from datamodules.catalog import CUSTOM_CLASS_PATHS
from datamodules.common.source import PACKAGES, ROOT

TARGET_PATTERN = re.compile(r"[a-z_][a-z0-9_.]*:[A-Za-z_][\w.]*")
TEMPLATE_PATTERN = re.compile(rf"((?:{'|'.join(PACKAGES)})\.[\w.]*[.:])\{{\w+\}}")
"""An f-string such as `bench.tracking.payloads:{function_name}`. Its group is the prefix."""


def get_string_text(node):
    """Return the text of a string or f-string, with its placeholders, or "" for another node."""
    if isinstance(node, ast.JoinedStr):
        return ast.unparse(node)[2:-1]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def find_template_arguments(tree):
    """Yield the prefix and the node of each string that a function inserts into a template.

    The string is the first argument of a call, directly or as a comprehension's variable.
    """
    nodes = list(ast.walk(tree))
    prefixes = {
        function.name: match[1]
        for function in nodes
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if (match := TEMPLATE_PATTERN.fullmatch(get_string_text(node)))
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if prefix := prefixes.get(ast.unparse(call.func).rpartition(".")[2]):
            comprehension = next((n for n in nodes if getattr(n, "elt", None) is call), None)
            arguments = call.args[:1]
            if comprehension and isinstance(arguments[0], ast.Name):
                arguments = comprehension.generators[0].iter.elts
            yield from ((prefix, argument) for argument in arguments)


def find_targets(path):
    """Yield each target in the module at `path`, with its line number."""
    module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    tree = ast.parse(path.read_bytes())
    prefixes = {node: prefix for prefix, node in find_template_arguments(tree)}
    for node in ast.walk(tree):
        text = prefixes.get(node, "") + get_string_text(node).replace("{__name__}", module)
        if node in prefixes or TARGET_PATTERN.fullmatch(text):
            yield text, node.lineno


@pytest.mark.filterwarnings("ignore:::wandb_workspaces")
def test_all_target_strings_resolve():
    locations = {
        # A stored identifier stands for the class path that it maps to.
        CUSTOM_CLASS_PATHS.get(target, target): f"{path.relative_to(ROOT)}:{line_number}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for target, line_number in find_targets(path)
    }
    assert {target.partition(".")[0] for target in locations} >= set(PACKAGES)
    errors = []
    for target, location in locations.items():
        try:
            if not callable(pkgutil.resolve_name(target)):
                errors.append(f"{location}: {target} is not callable")
        except (ImportError, AttributeError, ValueError) as error:
            errors.append(f"{location}: {target}: {error}")
    assert not errors, "\n".join(errors)
