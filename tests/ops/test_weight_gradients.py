"""The CPU's route to a convolution's weight gradient, against PyTorch's own in float64."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F

from detectors.ops import layers, weight_gradients


@pytest.mark.parametrize(
    ("kernel", "stride", "size", "winograd"),
    [
        (3, 1, (16, 20), True),
        (3, 1, (17, 23), True),
        (3, 1, (1, 301), True),
        (3, 1, (5, 3), False),
        (3, 1, (1, 1), False),
        (3, 2, (17, 24), False),
        (1, 1, (5, 7), False),
        (1, 2, (5, 8), False),
        (7, 2, (9, 8), False),
    ],
)
def test_a_wide_layers_gradients_equal_pytorchs(monkeypatch, kernel, stride, size, winograd):
    monkeypatch.setattr(layers, "AVX2", True)
    torch.manual_seed(0)
    layer = layers.Conv2d(72, 120, kernel, stride).to(memory_format=torch.channels_last)
    x = torch.randn(2, *size, 72).permute(0, 3, 1, 2).requires_grad_()
    ours, inputs = layer(x), [x, layer.weight, layer.bias]
    exact, weights = F.conv2d(*(x.double() for x in inputs), stride, kernel // 2), torch.randn_like(ours)
    assert "ProductGradient" in ours.grad_fn.name()
    with patch.object(weight_gradients, "by_winograd", wraps=weight_gradients.by_winograd) as spy:
        found = [ours, *torch.autograd.grad(ours, inputs, weights)]
    assert spy.called == winograd
    for value, wanted in zip(found, [exact, *torch.autograd.grad(exact, inputs, weights.double())], strict=True):
        assert value.shape == wanted.shape and (value - wanted).abs().max() < 1e-5 * wanted.abs().max()


def test_a_layer_after_frozen_ones_learns(monkeypatch):
    monkeypatch.setattr(layers, "AVX2", True)
    layer, x = layers.Conv2d(128, 64, 1, bias=False), torch.randn(1, 128, 2, 2)
    layer(x).sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum((2, 3), keepdim=True).expand(64, -1, -1, -1))
