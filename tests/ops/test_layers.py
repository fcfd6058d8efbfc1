import itertools

import pytest
import torch
from torch.testing import assert_close

from detectors.ops.layers import Conv2d


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (3, 1), (1, 2)])
def test_bfloat16_gradients_on_small_maps_are_float32s(kernel, stride):
    torch.manual_seed(0)
    conv = Conv2d(64, 64, kernel, stride).to(memory_format=torch.channels_last)
    for height, width in itertools.product([1, 2, 3, 7], [1, 2, 3, 5]):
        x = torch.randn(4, height, width, 64).permute(0, 3, 1, 2).requires_grad_()
        exact = torch.nn.functional.conv2d(x, conv.weight, conv.bias, stride, kernel // 2)
        with torch.autocast("cpu", torch.bfloat16):
            half = conv(x)
        upstream = torch.randn_like(exact)
        ours, theirs = (torch.autograd.grad(y.float(), [x, conv.weight], upstream) for y in (half, exact))
        for found, expected in zip(ours, theirs, strict=True):
            assert_close(found, expected, atol=0.03 * expected.abs().max().item(), rtol=0)
