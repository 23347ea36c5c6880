import torch

from models.training.muon import MOMENTUM, NEWTON_SCHULZ_STEPS, Muon, orthogonalize


def test_orthogonalize_preserves_singular_vectors():
    x = torch.randn(3, 8, 8).double()
    u, original_values, v = torch.linalg.svd(x)
    rotated = u.mT @ orthogonalize(x) @ v.mT
    singular_values = rotated.diagonal(0, 1, 2)
    assert torch.allclose(rotated, singular_values.diag_embed(), atol=1e-9)
    assert (singular_values[original_values > 0.2] - 1).abs().max() < 0.35


def test_muon_matches_torch_muon_and_adamw():
    initial_values = [torch.randn(8, 8), torch.randn(8, 8), torch.randn(8)]
    actual, expected = ([p.clone().requires_grad_() for p in initial_values] for _ in range(2))
    options = dict(lr=0.02, weight_decay=0.5)
    optimizers = [
        Muon(dict(params=actual[:2], **options), [dict(params=actual[2:], **options)]),
        torch.optim.Muon(expected[:2], momentum=MOMENTUM, ns_steps=NEWTON_SCHULZ_STEPS, **options),
        torch.optim.AdamW(expected[2:], **options),
    ]
    for _ in range(5):
        for parameter, reference in zip(actual, expected, strict=True):
            parameter.grad = torch.randn_like(parameter)
            reference.grad = parameter.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(actual, expected, atol=3e-3, rtol=1e-5)
