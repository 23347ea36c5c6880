import multiprocessing
import os
import signal
from dataclasses import replace

import pytest

from datamodules import DATASETS, cache
from datamodules.graph.packed import PackedGraphs


def test_prepare_dataset_after_killed_writer_and_with_concurrent_writers(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    dataset = replace(DATASETS["motif-star"], options={"motif": "star", "graphs": 20})
    cache_path = cache.get_cache_path(dataset, "random")

    def save_and_crash(packed, path):
        path.write_bytes(b"truncated")
        os.kill(os.getpid(), signal.SIGKILL)

    def prepare_with_crash():
        PackedGraphs.save = save_and_crash
        cache.prepare_dataset(dataset, "random")

    context = multiprocessing.get_context("fork")
    crashing_writer = context.Process(target=prepare_with_crash)
    crashing_writer.start()
    crashing_writer.join()
    assert crashing_writer.exitcode == -signal.SIGKILL
    assert not cache_path.exists()

    writers = [
        context.Process(target=cache.prepare_dataset, args=(dataset, "random")) for _ in range(2)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert len(PackedGraphs.load(cache_path).y) == 20


@pytest.mark.parametrize(
    "damage_content",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:2000] + b"\xff" * 8 + content[2008:],
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_damaged_file_is_reported_and_rebuilt(tmp_path, monkeypatch, caplog, damage_content):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    dataset = replace(DATASETS["motif-star"], options={"motif": "star", "graphs": 20})
    path = cache.prepare_dataset(dataset, "random")
    expected = PackedGraphs.load(path).checksum
    path.write_bytes(damage_content(path.read_bytes()))
    assert dataset.load_class()(dataset).checksum == expected
    assert cache.check_cache_file(path)
    assert caplog.messages == [f"The cache file {path} is damaged. Rebuilding it."]
