"""The workarounds for PyTorch Geometric. Each test needs a new interpreter."""

import subprocess
import sys

import pytest
import torch

from tests.support.commands import ROOT

USE_LAYER = """
import torch
from torch_geometric.nn import GraphConv, TopKPooling
x, edge_index = torch.ones(2, 3), torch.tensor([[0, 1], [1, 0]])
print(list(GraphConv(3, 4)(x, edge_index).shape), list(TopKPooling(3)(x, edge_index)[0].shape))
"""


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


def test_layers_work_and_torch_is_unchanged():
    code = f"import datamodules{USE_LAYER}print(hasattr(torch.jit, 'script'))"
    process = run_python(code)
    assert process.stdout == f"[2, 4] [1, 3]\n{hasattr(torch.jit, 'script')}\n", process.stderr


def test_hook_imports_nothing():
    code = "import sys, datamodules; print({'torch', 'torch_geometric'} & sys.modules.keys())"
    assert run_python(code).stdout == "set()\n"


@pytest.mark.skipif(hasattr(torch.jit, "script"), reason="this torch has TorchScript")
def test_torchscript_workaround_is_still_needed():
    """If this fails, delete `_PackageLoader`."""
    assert "'script'" in run_python("import torch_geometric").stderr


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_typing_workaround_is_still_needed():
    """If this fails, delete `_InspectorLoader`."""
    code = f"import torch; torch.jit.script = lambda definition: definition{USE_LAYER}"
    assert "_eval_type" in run_python(code).stderr
