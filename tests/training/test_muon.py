import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from detectors.training.dropout import ChannelDropout
from detectors.training.muon import Muon, orthogonalize


@given(st.integers(1, 12), st.integers(30, 60), st.booleans(), st.integers(0, 99))
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(rows, columns, tall, seed):
    matrix = torch.randn((columns, rows) if tall else (rows, columns), generator=torch.Generator().manual_seed(seed))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalize(matrix[None], torch.float32)[0] @ right.T
    assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert values.diag().min() > 0.65 and values.diag().max() < 1.25


@pytest.mark.parametrize("resumed", [False, True])
def test_steps_equal_pytorchs_muon_and_adamw(resumed):
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(8, 4, 3, 3), (8, 4, 3, 3), (20, 6), (8,)]]
    theirs = [x.detach().clone().flatten(min(1, x.ndim - 1)).requires_grad_() for x in ours]

    def build():
        groups = [{"params": ours[:3], "muon": True, "weight_decay": 0.1}, {"params": ours[3:], "weight_decay": 0}]
        return Muon(groups, lr=0.01, momentum=0.9, dtype=torch.bfloat16)

    optimizer = build()
    references = [
        torch.optim.Muon(theirs[:3], lr=0.01, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[3:], lr=0.01, weight_decay=0),
    ]
    for _ in range(4):
        for x, y in zip(ours, theirs, strict=True):
            x.grad = torch.randn_like(x)
            y.grad = x.grad.clone().view(y.shape)
        if resumed:
            state = copy.deepcopy(optimizer.state_dict())
            optimizer = build()
            optimizer.load_state_dict(state)
        for each in (optimizer, *references):
            each.step()
    assert_close([x.flatten() for x in ours], [y.flatten() for y in theirs], atol=3e-4, rtol=0)  # they move by 6e-3


def test_channel_dropout_keeps_the_mean_and_follows_the_key():
    factors = ChannelDropout(0.25, 512, torch.device("cpu"))(torch.tensor([7, 2**31 - 1, 7, *range(1000, 60_000, 600)]))
    assert factors.unique().tolist() == pytest.approx([0, 4 / 3])
    assert factors.mean() == pytest.approx(1, abs=0.01)
    assert torch.equal(factors[0], factors[2]) and not torch.equal(factors[0], factors[1])
