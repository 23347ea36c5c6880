"""Content hashes, and file names derived from text."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

FINGERPRINTED = False
MAX_SLUG_LENGTH = 36


def hash_json(value: Any, length: int = 16) -> str:
    """Return the first `length` hex digits of the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def hash_file(path: Path) -> str | None:
    """Return the first 16 hex digits of the SHA-256 of `path`, or None if it does not exist."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except FileNotFoundError:
        return None


def slugify(text: str) -> str:
    """Convert `text` to a file name. A long or non-ASCII `text` gets a hash as a suffix."""
    slug = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if text.isascii() and 0 < len(slug) <= MAX_SLUG_LENGTH:
        return slug
    suffix = f"-{hash_json(text, 6)}"
    return (slug[: MAX_SLUG_LENGTH - len(suffix)].rstrip("-") + suffix).lstrip("-")
