"""Reading the offline runs that the W&B client writes."""

import json
import struct
from collections import defaultdict
from typing import Any, NamedTuple

from wandb.proto.wandb_internal_pb2 import Record as WandbRecord

# A `.wandb` file is a LevelDB log of protocol buffers.
BLOCK_SIZE = 32768
CHUNK_HEADER = struct.Struct("<IHB")
FULL_CHUNK, LAST_CHUNK = 1, 4


class OfflineRun(NamedTuple):
    metadata: Any
    config: dict
    history: list[dict]
    summary: dict
    exit_codes: list[int]


def read_offline_runs(directory):
    """Return the offline runs of a results `directory` by display name, which must be unique."""
    runs = list(map(_read_offline_run, directory.path.glob("wandb/*/offline-run-*/*.wandb")))
    runs_by_name = {run.metadata.display_name: run for run in runs}
    assert len(runs_by_name) == len(runs)
    return runs_by_name


def _read_offline_run(path):
    messages = defaultdict(list)
    for record in _read_log(path):
        record_type = record.WhichOneof("record_type")
        messages[record_type].append(getattr(record, record_type))
    metadata = messages["run"][0]
    return OfflineRun(
        metadata,
        config=_parse_items(metadata.config.update),
        history=[_parse_items(step.item) for step in messages["history"]],
        summary=_parse_items(item for each in messages["summary"] for item in each.update),
        exit_codes=[each.exit_code for each in messages["exit"]],
    )


def _read_log(path):
    # The file header has the same size as a chunk header.
    content, offset, buffer = path.read_bytes(), CHUNK_HEADER.size, b""
    while offset < len(content):
        if (remaining_size := BLOCK_SIZE - offset % BLOCK_SIZE) < CHUNK_HEADER.size:
            offset += remaining_size
            continue
        _, length, chunk_type = CHUNK_HEADER.unpack_from(content, offset)
        offset += CHUNK_HEADER.size + length
        buffer += content[offset - length : offset]
        if chunk_type in (FULL_CHUNK, LAST_CHUNK):
            yield WandbRecord.FromString(buffer)
            buffer = b""


def _parse_items(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}
