from unittest.mock import Mock

import pytest

from bench.execution import config
from bench.execution.config import ExecutionConfig
from bench.selection import custom_data
from bench.selection.custom_data import IDLE_WORKER_BYTES, limit_workers_by_memory, prepare_column
from datamodules.cache import get_cache_path
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from datamodules.graph.packed import PackedGraphs


@pytest.fixture(autouse=True)
def mock_prepare_file(monkeypatch):
    """Prepare files in this process instead of a worker, and count the calls."""
    monkeypatch.setattr(custom_data, "_prepare_in_worker", mock := Mock(wraps=prepare_file))
    return mock


def test_prepare_column_reads_file_once_per_content(molecule_file, mock_prepare_file):
    options = FileOptions(molecule_file)
    prepared = prepare_column(options)
    assert prepare_column(options) == prepared
    assert mock_prepare_file.call_count == 1

    molecule_file.write_text(molecule_file.read_text().replace(",1000.5", ",1000.6"))
    assert prepare_column(options).column.dataset != prepared.column.dataset
    assert mock_prepare_file.call_count == 2


@pytest.mark.parametrize(("workers", "expected"), [(None, 3), (6, 6)])
def test_memory_limits_only_default_worker_count(molecule_file, monkeypatch, workers, expected):
    monkeypatch.setattr(config, "get_default_worker_count", lambda: 8)
    monkeypatch.setattr(custom_data, "get_memory_limit", lambda: 4 * IDLE_WORKER_BYTES)
    column = prepare_column(FileOptions(molecule_file)).column
    limited_config = limit_workers_by_memory(ExecutionConfig(workers=workers), column)
    assert limited_config.worker_count == expected


def test_prepare_column_rebuilds_truncated_cache(molecule_file, caplog):
    column = prepare_column(FileOptions(molecule_file)).column
    path = get_cache_path(column.dataset, column.split)
    expected = PackedGraphs.load(path).checksum
    path.write_bytes(path.read_bytes()[:1000])
    prepare_column(FileOptions(molecule_file))
    assert PackedGraphs.load(path).checksum == expected
    assert f"{path} is damaged" in caplog.text
