"""Errors caused by a user's input. The command line prints them without a traceback."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

FINGERPRINTED = False


class InputError(ValueError):
    """Invalid usage or input. The message names the cause and the remedy."""


class MissingDataError(InputError):
    """A raw data file is unavailable or fails its checksum."""


def make_unknown_name_error(category: str, name: str, valid_names: Collection[str]) -> InputError:
    """Build the error for a `name` that is not in `valid_names`, suggesting the closest one."""
    closest = get_close_matches(name.lower(), valid_names, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    return InputError(f"Unknown {category} {name!r}.{hint} Choose from: {', '.join(valid_names)}.")


def look_up_name[T](category: str, name: str, registry: Mapping[str, T]) -> T:
    """Return `registry[name]`, ignoring the case of `name`. `category` is for the error message."""
    if name.lower() not in registry:
        raise make_unknown_name_error(category, name, registry)
    return registry[name.lower()]


def check_names(category: str, names: Collection[str], valid_names: Collection[str]) -> None:
    """Raise an `InputError` for the first of `names` that is not in `valid_names`."""
    if unknown_names := [name for name in names if name not in valid_names]:
        raise make_unknown_name_error(category, unknown_names[0], valid_names)


def convert_validation_error(error: "ValidationError", category: str, name: str = "") -> InputError:
    """Report the first problem in `error`. `name` overrides the field name that pydantic gives."""
    problem = error.errors()[0]
    name = name or (str(problem["loc"][0]) if problem["loc"] else "")
    if not name:
        return InputError(f"Invalid {category}s: {problem['msg']}.")
    value = "" if problem["type"] == "missing" else f"={problem['input']!r}"
    return InputError(f"Invalid {category} {name}{value}: {problem['msg']}.")
