import pytest
import torch

from bench.speed.baselines.training import Baseline
from bench.speed.timing import compare_outputs
from models import GCN
from tests.support.samples import load_sample


@pytest.mark.parametrize("error", [0.1, torch.nan])
def test_compare_outputs_rejects_any_differing_baseline(error):
    data = load_sample("cora")
    model = GCN(data.info)
    baselines = [Baseline(model, data, form) for form in ("example", "tuned")]
    compare_outputs(model, baselines, data, "cpu")
    baselines[-1].network.convs[-1].bias.data += error
    with pytest.raises(AssertionError, match="gcn and a baseline differ"):
        compare_outputs(model, baselines, data, "cpu")


@pytest.mark.parametrize("dataset", ["cora", "esol", "tox21"])
@pytest.mark.parametrize("form", ["example", "tuned"])
def test_baseline_epoch_updates_only_its_copy_of_the_weights(dataset, form):
    data = load_sample(dataset)
    model = GCN(data.info)
    original_weight = model.layers[0].linear.weight.clone()
    baseline = Baseline(model, data, form)
    baseline.run_epoch()
    assert not torch.equal(baseline.network.convs[0].lin.weight.T, original_weight)
    assert torch.equal(model.layers[0].linear.weight, original_weight)
