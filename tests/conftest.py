import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench.core.training import enable_determinism
from tests.support.commands import ROOT, build_environment

pytest_plugins = [
    "tests.support.custom_files",
    "tests.support.fake_results",
    "tests.support.training",
]


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids: archives hold timestamps, and xdist workers must agree on ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Use a temporary cache, and make any download from another host fail."""
    base_path = tmp_path_factory.getbasetemp()
    shared_path = base_path.parent if "PYTEST_XDIST_WORKER" in os.environ else base_path
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE", str(shared_path / "cache"))
        for name in ("https_proxy", "HTTPS_PROXY"):
            patch.setenv(name, "http://127.0.0.1:0")
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1,localhost")
        enable_determinism()
        yield


@pytest.fixture
def real_data():
    if not os.environ.get("BENCH_DATA"):
        pytest.skip("set BENCH_DATA to test on the real data")
    return Path(os.environ["BENCH_DATA"])


@pytest.fixture
def bench(tmp_path):
    """Run `python -m bench` in an empty directory, and check its exit status."""

    def run_command(*args, status=0, env=None, root=ROOT):
        process = subprocess.run(
            [sys.executable, "-m", "bench", *map(str, args)],
            cwd=tmp_path,
            env=build_environment(root) | (env or {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        return process

    return run_command
