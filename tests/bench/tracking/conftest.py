import shutil
import threading

import pytest

from bench.store.directory import ResultsDirectory
from tests.bench.tracking.wandb_server import MockWandbServer


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Point the real W&B client at a mock server, and isolate it from the user's account."""
    with MockWandbServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        for name in ("WANDB_MODE", "WANDB_PROJECT", "WANDB_ENTITY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "NETRC"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield server
        server.shutdown()


@pytest.fixture
def finished_directory(tmp_path, baseline_results):
    """A copy of `baseline_results`."""
    return ResultsDirectory(shutil.copytree(baseline_results, tmp_path / "finished"))
