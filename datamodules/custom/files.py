"""Reading users' files within the size limit, and decoding them as text."""

import codecs
import gzip
import io
import logging
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from bs4 import UnicodeDammit

from datamodules.common.errors import InputError
from datamodules.custom import limits

ENCODINGS = ["utf-8", "windows-1252"]
"""The encodings that spreadsheets write without a byte-order mark, in order of precedence."""
SUPPORTED_FORMATS = (
    "The supported formats are tables (CSV or TSV in UTF-8, or .xlsx), SMILES files (.smi), edge "
    "lists (with --edges), TU graphs (a directory or .zip) and RNAs (.json). A text file may be "
    "gzipped."
)
_UNSUPPORTED_TEXT_SUFFIXES = frozenset(
    {".sdf", ".sd", ".mol", ".mol2", ".pdb", ".cif", ".xyz", ".fa", ".fasta"}
    | {".graphml", ".gml", ".gexf", ".mtx", ".dot", ".xml", ".html", ".pdf"}
)
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 22

# Beautiful Soup logs a warning about undecodable characters for an empty file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def read_file(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is gzipped."""
    try:
        limits.check_limit(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes", path.name)
        content = path.read_bytes()
        if not content.startswith(_GZIP_MAGIC):
            return content
        file, output = gzip.GzipFile(fileobj=io.BytesIO(content)), io.BytesIO()
        while output.write(file.read(_BLOCK_BYTES)):
            unit = "or more uncompressed bytes"
            limits.check_limit(output.tell(), limits.MAX_FILE_BYTES, unit, path.name)
        return output.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from None


def check_text_suffix(path: Path) -> None:
    """Reject the text formats of other programs, which would be misread as tables."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNSUPPORTED_TEXT_SUFFIXES:
        raise InputError(f"{path.name}: the format {suffix} is not supported. {SUPPORTED_FORMATS}")


def check_archive_size(archive: zipfile.ZipFile, file_name: str) -> None:
    size = sum(member.file_size for member in archive.infolist())
    limits.check_limit(size, limits.MAX_FILE_BYTES, "uncompressed bytes", file_name)


def decode_text(content: bytes, file_name: str) -> str:
    """Decode `content` according to its byte-order mark, or else as one of `ENCODINGS`.

    Raises:
        InputError: if `content` is binary, or is valid in none of those encodings.
    """
    result = UnicodeDammit(content, user_encodings=ENCODINGS)
    text = result.unicode_markup or ""
    is_supported = result.original_encoding in (result.detector.sniffed_encoding, *ENCODINGS)
    if text and ("\0" in text or result.contains_replacement_characters or not is_supported):
        raise InputError(f"{file_name} is not text in a supported encoding. {SUPPORTED_FORMATS}")
    return text


def convert_to_utf8(content: bytes, file_name: str) -> bytes:
    """Like `decode_text`, but return UTF-8. Valid UTF-8 is never held as one large string."""
    blocks = iter(partial(io.BytesIO(content).read, _BLOCK_BYTES), b"")
    with suppress(UnicodeDecodeError):
        if not any("\0" in text for text in codecs.iterdecode(blocks, "utf-8")):
            return content.removeprefix(codecs.BOM_UTF8)
    return decode_text(content, file_name).encode()
