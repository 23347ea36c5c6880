"""The version of the results format, which every stored JSON document carries."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from datamodules.common.errors import InputError

FINGERPRINTED = False
FORMAT_VERSION = 1


class StoredDocument(BaseModel):
    """A versioned JSON document. A field's alias is its name in the file."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT_VERSION

    @classmethod
    def parse_json(cls, content: str | bytes, path: Path) -> Self | None:
        """Parse `content`, which was read from `path`. Return None if it is damaged.

        Raises:
            InputError: if a later release wrote it.
        """
        try:
            values = json.loads(content)
            version = values.get("format") if isinstance(values, dict) else None
            if not (isinstance(version, int) and version > FORMAT_VERSION):
                return cls.model_validate(values)
        except ValueError:
            return None
        raise InputError(
            f"{path} has format {version}, from a later gnn-bench. Upgrade to read it."
        )

    @classmethod
    def read_file(cls, path: Path) -> Self | None:
        """As `parse_json`, and None if `path` does not exist."""
        try:
            return cls.parse_json(path.read_bytes(), path)
        except FileNotFoundError:
            return None

    def to_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(indent=indent) + "\n"
