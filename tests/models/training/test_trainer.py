import torch

from models.training.trainer import fork_rng


def test_fork_rng_restores_cpu_state_and_pending_cuda_seed():
    torch.manual_seed(3)
    pending_cuda_seed = torch.cuda._lazy_seed_tracker.manual_seed_all_cb
    cpu_state = torch.get_rng_state()
    with fork_rng():
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), cpu_state)
    assert torch.cuda._lazy_seed_tracker.manual_seed_all_cb is pending_cuda_seed
