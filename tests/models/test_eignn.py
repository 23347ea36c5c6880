from models import EIGNN, MPNN
from tests.models.helpers import fit_on_sample


def test_eignn_equals_mpnn_only_with_zero_information_weight():
    mpnn, _ = fit_on_sample(MPNN, "esol")
    assert fit_on_sample(EIGNN, "esol", information_weight=0)[0].curve == mpnn.curve
    assert fit_on_sample(EIGNN, "esol")[0].curve != mpnn.curve


def test_eignn_auxiliary_loss_trains_edge_network():
    model, graphs = fit_on_sample(EIGNN, "esol")
    model.train().zero_grad()
    model.forward_with_auxiliary_loss(graphs)[1].backward()
    assert all(p.grad.any() for p in model.edge_network.parameters())
    assert model.embed.weight.grad is None
