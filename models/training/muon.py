"""The Muon optimizer (Jordan et al., 2024)."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.AdamW):
    """Updates matrices along their orthogonalized momentum, and other parameters by AdamW.

    `torch.optim.Muon` updates the matrices one at a time and in bfloat16, which most CPUs emulate.

    Args:
        matrix_group: The parameter group for Muon: square matrices, all of the same size.
        adamw_groups: The parameter groups for AdamW.
    """

    def __init__(
        self, matrix_group: dict[str, Any], adamw_groups: Iterable[dict[str, Any]]
    ) -> None:
        super().__init__([matrix_group, *adamw_groups], fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        if self.param_groups[0]["params"]:
            self._step_matrices(self.param_groups[0])
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        matrices = group["params"]
        gradients, state = torch.stack([m.grad for m in matrices]), self.state[matrices[0]]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradients))
        momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
        updates = orthogonalize(gradients.lerp_(momentum, MOMENTUM))
        for matrix, update in zip(matrices, updates, strict=True):
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).add_(update, alpha=-group["lr"])
            # AdamW skips parameters that have no gradient.
            matrix.grad = None


def orthogonalize(x: Tensor) -> Tensor:
    """Move the singular values of `x` [matrices, n, n] toward 1, keeping the singular vectors."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
