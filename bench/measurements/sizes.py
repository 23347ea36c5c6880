"""The sizes of a data set and of its subsets."""

from typing import Any

import numpy as np

from bench.measurements.context import MeasurementContext


def measure_sizes(context: MeasurementContext) -> dict[str, Any]:
    """Return the counts. `parts` has seed 0's subset sizes, and `notes` has counts by description.

    The notes are those of the data's preparation, and the number of test rows whose molecule also
    occurs in training.
    """
    data = context.load_data()
    packed, info = data.packed, data.info
    node_count, notes = int(packed.ptr[-1]), dict(packed.notes)
    molecule_ids = packed.extras.get("molecule")
    if molecule_ids is not None and len(set(molecule_ids)) < len(molecule_ids):
        splits = [context.load_data(seed).subsets for seed in range(data.dataset.repeats)]
        leaked_count = sum(
            np.isin(molecule_ids[split["test"]], molecule_ids[split["train"]]).sum()
            for split in splits
        )
        test_count = sum(len(split["test"]) for split in splits)
        text = (
            "repeats or stereoisomers of a training molecule among "
            f"{len(splits)} splits' {test_count} test rows"
        )
        notes[text] = int(leaked_count)
    return {
        "graphs": len(packed.ptr) - 1,
        "nodes": node_count,
        # `row` has both directions of each edge, and a self-loop for each node.
        "edges": (len(packed.row) - node_count) // 2,
        "features": info.features,
        "channels": len(info.channels),
        "outputs": info.outputs,
        "task": f"{info.level} {info.task}",
        "parts": {name: len(indices) for name, indices in data.subsets.items()},
        "notes": notes,
    }
