"""Downloads, against a loopback server."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from datamodules import DATASETS, cache, download
from datamodules.common import atomic
from datamodules.common.errors import MissingDataError
from datamodules.download import RawFile

CONTENT = b"smiles,y\n" + b"CCO,1\n" * 500
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


def build_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("set//README", "")
        archive.writestr("set//a.csv", content)
    return buffer.getvalue()


def build_tgz(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("set/a.csv")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKAGERS = {"a.csv": bytes, "a.csv.gz": gzip.compress, "set.zip": build_zip, "set.tgz": build_tgz}


class MockHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.content_length or len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


class MockServer(ThreadingHTTPServer):
    """Answers every request with `status` and `body`."""

    request_count, status, body, content_length = 0, 200, b"", None

    def define_raw_file(self, file_name):
        return RawFile("a.csv", f"http://127.0.0.1:{self.server_port}/{file_name}", CHECKSUM)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(download, "_unreachable_hosts", set())


@pytest.fixture
def server():
    with MockServer(("127.0.0.1", 0), MockHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("file_name", PACKAGERS)
def test_fetch_files_caches_download(server, file_name):
    server.body = PACKAGERS[file_name](CONTENT)
    raw_files = [server.define_raw_file(file_name)]
    for _ in range(2):
        assert download.fetch_files("set", raw_files, None) == {"a.csv": CONTENT}
    assert server.request_count == 1


@pytest.mark.parametrize("file_name", ["a.npz", "a.npz.gz"])
def test_fetch_files_does_not_extract_npz_file(server, file_name):
    content = build_zip(CONTENT)
    # Without compression, the gzipped file still has the zip archive's directory at its end.
    server.body = gzip.compress(content, 0) if file_name.endswith(".gz") else content
    checksum = hashlib.sha256(content).hexdigest()
    raw_file = replace(server.define_raw_file(file_name), name="a.npz", sha256=checksum)
    for _ in range(2):
        assert download.fetch_files("set", [raw_file], None) == {"a.npz": content}
    assert server.request_count == 1


@pytest.mark.parametrize("file_name", ["a.csv", "a.csv.gz", "set.zip"])
def test_fetch_files_prefers_data_directory(server, tmp_path, file_name):
    atomic.write_file(tmp_path / "set" / file_name, PACKAGERS[file_name](CONTENT))
    raw_files = [server.define_raw_file("set.zip")]
    assert download.fetch_files("set", raw_files, tmp_path) == {"a.csv": CONTENT}
    assert server.request_count == 0


@pytest.mark.parametrize("file_name", PACKAGERS)
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("not found", "404"),
        ("error page", "checksum mismatch"),
        ("truncated file", "checksum mismatch"),
        ("closed connection", "incomplete download"),
    ],
)
def test_fetch_files_does_not_cache_invalid_download(server, tmp_path, file_name, fault, reason):
    body, raw_file = PACKAGERS[file_name](CONTENT), server.define_raw_file(file_name)
    is_html = fault in ("not found", "error page")
    server.status = 404 if fault == "not found" else 200
    server.body = b"<html>Sorry</html>" if is_html else body[: len(body) // 2]
    server.content_length = len(body) if fault == "closed connection" else None
    with pytest.raises(MissingDataError) as error:
        download.fetch_files("set", [raw_file], tmp_path)
    assert f"{raw_file.url} ({reason}" in str(error.value)
    assert str(tmp_path / "set" / file_name) in str(error.value)
    assert not (tmp_path / "cache").exists()


def test_fetch_files_replaces_corrupt_cached_file(server, tmp_path):
    atomic.write_file(cache_path := tmp_path / "cache/raw/set/a.csv", CONTENT[:-1])
    server.body = CONTENT
    raw_files = [server.define_raw_file("a.csv")]
    assert download.fetch_files("set", raw_files, None) == {"a.csv": CONTENT}
    assert cache_path.read_bytes() == CONTENT


def test_check_local_copies_rejects_modified_file(server, tmp_path):
    atomic.write_file(tmp_path / "set/a.csv", CONTENT.replace(b"1", b"2"))
    splits = {"random": (server.define_raw_file("a.csv"),)}
    dataset = replace(DATASETS["esol"], name="set", splits=splits)
    with pytest.raises(MissingDataError, match=f"Checksum mismatch.*{CHECKSUM}"):
        cache.check_local_copies(dataset, "random", tmp_path)


def test_read_content_accepts_equivalent_rna_training_file(real_data, tmp_path):
    raw_file = DATASETS["openvaccine"].splits["kfold"][0]
    with gzip.open(real_data / "openvaccine/train.json.gz") as file:
        rows = list(map(json.loads, file))
    rows.append(rows[0] | {"index": 1, "id": "id_noisy", "signal_to_noise": 0.2})
    rows[0]["reactivity"][0] += 1e-13
    text = "\r\n".join(json.dumps(row, sort_keys=True) for row in rows)
    atomic.write_file(path := tmp_path / "train.json", text)
    assert len(json.loads(raw_file.read_content(path))) == 2096
