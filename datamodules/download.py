"""Locating and verifying raw files: in the data directory, then in the cache, then by download."""

import gzip
import hashlib
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from datamodules.common import atomic
from datamodules.common.errors import MissingDataError

FINGERPRINTED = False
TIMEOUT_SECONDS = 10
_READ_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError)
_unreachable_hosts: set[str] = set()


@dataclass(frozen=True)
class RawFile:
    """A raw file. `url` serves it uncompressed, gzipped or as a member of an archive."""

    name: str
    url: str
    sha256: str
    """The checksum of the extracted and normalized content, so any packaging of it is valid.

    Download libraries such as pooch verify the downloaded file instead, and would reject a
    repackaged copy.
    """
    normalize_content: Callable[[bytes], bytes] = bytes

    @property
    def download_name(self) -> str:
        return PurePosixPath(self.url).name

    def find_path(self, directory: Path) -> Path | None:
        """Return the path of this file, or of its archive, in `directory`."""
        names = (self.name, f"{self.name}.gz", self.download_name)
        return next((directory / name for name in names if (directory / name).is_file()), None)

    def read_content(self, path: Path) -> bytes | None:
        """Return the normalized content, or None if `path` is unreadable or fails the checksum."""
        try:
            content = self.normalize_content(_extract_file(path, self.name))
        except _READ_ERRORS + _ARCHIVE_ERRORS:
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None


def get_cache_directory() -> Path:
    return Path(os.environ.get("BENCH_CACHE") or user_cache_path("gnn-bench"))


def get_data_directory(dataset_name: str, data_dir: Path | None) -> Path | None:
    """Return the data set's subdirectory of `data_dir` or `$BENCH_DATA`, if either is set."""
    root = data_dir or os.environ.get("BENCH_DATA")
    return Path(root) / dataset_name if root else None


def read_local_file(raw_file: RawFile, directory: Path | None) -> bytes | None:
    """Return the content of `raw_file` in `directory`, or None if it is not there.

    A checksum mismatch raises `MissingDataError`, so that no download hides a modified file.
    """
    if directory is None or (path := raw_file.find_path(directory)) is None:
        return None
    if (content := raw_file.read_content(path)) is None:
        raise MissingDataError(
            f"Checksum mismatch for {path}: expected the content of {raw_file.name}, with SHA-256 "
            f"{raw_file.sha256}. Delete the file, or replace it with {raw_file.url}"
        )
    return content


def fetch_files(
    dataset_name: str, raw_files: Iterable[RawFile], data_dir: Path | None
) -> dict[str, bytes]:
    """Return the contents by file name, or raise a `MissingDataError` that lists every failure."""
    data_directory = get_data_directory(dataset_name, data_dir)
    cache_directory = get_cache_directory() / "raw" / dataset_name
    contents, failures = {}, {}
    for raw_file in raw_files:
        url, cache_path = raw_file.url, cache_directory / raw_file.download_name
        content = read_local_file(raw_file, data_directory) or raw_file.read_content(cache_path)
        if content is None and url not in failures:
            try:
                content = _download_file(raw_file, cache_path)
            except MissingDataError as error:
                destination = (data_directory or cache_directory) / raw_file.download_name
                failures[url] = f"{url} ({error})\n    save it as {destination}"
        if content is not None:
            contents[raw_file.name] = content
    if failures:
        raise MissingDataError("\n  ".join([f"{dataset_name} needs:", *failures.values()]))
    return contents


def _download_file(raw_file: RawFile, cache_path: Path) -> bytes:
    """Return the verified content. The response is saved to `cache_path` only if it is valid."""
    import requests

    host = urlsplit(raw_file.url).netloc
    if host in _unreachable_hosts:
        raise MissingDataError("no connection")
    try:
        response = requests.get(raw_file.url, timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.HTTPError as error:
        raise MissingDataError(str(error).partition(" for url")[0]) from error
    except (requests.ConnectionError, requests.Timeout) as error:
        _unreachable_hosts.add(host)
        raise MissingDataError("no connection") from error
    except requests.RequestException as error:
        raise MissingDataError("incomplete download") from error
    with tempfile.TemporaryDirectory() as temporary_directory:
        temporary_path = Path(temporary_directory) / raw_file.download_name
        temporary_path.write_bytes(response.content)
        if (content := raw_file.read_content(temporary_path)) is None:
            raise MissingDataError("checksum mismatch in the download")
    atomic.write_file(cache_path, response.content)
    return content


def _extract_file(path: Path, member_name: str) -> bytes:
    """Return the content of `member_name` if `path` is an archive, and otherwise that of `path`."""
    # An `.npz` file is a zip archive itself, and `is_zipfile` can even accept it gzipped.
    if not path.name.endswith((".npz", ".npz.gz")) and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            return archive.read(members[member_name])
    if path.suffix == ".tgz":
        with tarfile.open(path) as tar:
            entries = {PurePosixPath(entry.name).name: entry for entry in tar}
            member = tar.extractfile(entries[member_name])
            return member.read() if member else b""
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
