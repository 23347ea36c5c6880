"""Loading `strong` models of release 0.1, which named a block's `layer.edge` `bond`.

They have no `stereo` weights. With zeros for those, they predict exactly as before.
"""

import re
from typing import Any

import torch
from torch import Tensor


def migrate_state(model: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Update `state` in place to the current parameters. This is a `load_state_dict` pre-hook."""
    for name in list(state):
        if match := re.fullmatch(rf"({re.escape(prefix)}blocks\.\d+)\.bond\.(\w+)", name):
            state[f"{match[1]}.layer.edge.{match[2]}"] = state.pop(name)
            state[f"{prefix}stereo.weight"] = torch.zeros_like(model.stereo.weight)


def migrate_optimizer_state(checkpoint: dict[str, Any]) -> None:
    """Add `stereo.weight`, the model's last parameter, to a Lightning `checkpoint`'s optimizer."""
    if "blocks.0.bond.weight" in checkpoint["state_dict"]:
        for state in checkpoint.get("optimizer_states", ()):
            indices = state["param_groups"][-1]["params"]
            indices.append(max(indices) + 1)
