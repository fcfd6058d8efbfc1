"""ResNet, with the stride in the 3x3 convolution as in torchvision, whose ImageNet weights it loads."""

import copy
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.backbones.base import Backbone
from detectors.backbones.weights import read_weights, resnet_weights
from detectors.errors import UserError, choose, require
from detectors.ops.layers import Conv2d, group_norm
from detectors.ranges import check_range

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
BATCH_NORM_EPSILON = 1e-5


class ConvGroupNorm(nn.Module):
    """For training from scratch: unlike BatchNorm, it makes no image depend on the others in its batch."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = Conv2d(inputs, outputs, kernel, stride, bias=False)
        self.norm = group_norm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class ConvFrozenNorm(Conv2d):
    """A convolution and a frozen BatchNorm. The norm is folded into the weights, unless the map is the smaller."""

    scale: Tensor
    shift: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)
        self.register_buffer("scale", torch.ones(outputs))
        self.register_buffer("shift", torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        # A compiler or an exporter gets the folded form, which costs it nothing.
        if not torch.compiler.is_compiling() and x[:, 0].numel() < self.weight[0].numel() * self.stride[0] ** 2:
            return super().forward(x).mul_(self.scale[:, None, None]).add_(self.shift[:, None, None])
        return self.convolve(x, self.weight * self.scale[:, None, None, None], self.shift)

    @torch.no_grad()
    def folded(self, dtype: torch.dtype) -> nn.Conv2d:
        conv = Conv2d(self.in_channels, self.out_channels, self.kernel_size[0], self.stride[0])
        conv.weight = nn.Parameter((self.weight * self.scale[:, None, None, None]).to(dtype), requires_grad=False)
        conv.bias = nn.Parameter(self.shift.to(dtype), requires_grad=False)
        return conv


Unit = type[ConvGroupNorm] | type[ConvFrozenNorm]
UNITS: dict[str, Unit] = {"group": ConvGroupNorm, "frozen_batch": ConvFrozenNorm}


class Block(nn.Module):
    """A residual block: two 3x3 convolutions, or the 1x1, 3x3, 1x1 bottleneck."""

    def __init__(self, unit: Unit, inputs: int, outputs: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            widths, kernels, strides = [inputs, outputs // 4, outputs // 4, outputs], [1, 3, 1], [1, stride, 1]
        else:
            widths, kernels, strides = [inputs, outputs, outputs], [3, 3], [stride, 1]
        self.convs = nn.ModuleList(
            unit(*pair, kernel, step) for pair, kernel, step in zip(pairwise(widths), kernels, strides, strict=True)
        )
        self.shortcut = nn.Identity() if (inputs, stride) == (outputs, 1) else unit(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.convs[0](x)
        for conv in self.convs[1:]:
            y = conv(y.relu_())
        return y.add_(self.shortcut(x)).relu_()


class ResNet(Backbone):
    """A residual network (He et al., 2016).

    Args:
        width: channels of the stem; 64 in the published models.
        norm: `frozen_batch` for pretrained weights, `group` from scratch.
        frozen_stages: 1 freezes the stem, 2 the first stage as well, and so on.
        weights: `imagenet`, `coco` (DETR's ResNet-50), a file holding a torchvision ResNet's state, or None.
    """

    def __init__(
        self, depth: int, width: int = 64, norm: str = "group", frozen_stages: int = 0, weights: str | None = None
    ) -> None:
        super().__init__()
        check_range("backbone.width", width, 4, 512)
        check_range("backbone.frozen_stages", frozen_stages, 0, 5)
        unit = choose("backbone.norm", norm, UNITS)
        bottleneck = depth >= 50
        self.stem = unit(3, width, 7, 2)
        self.stages = nn.ModuleList()
        self.channels = {}
        inputs = width
        for stage, count in enumerate(choose("backbone.depth", depth, BLOCKS)):
            outputs = width * 2**stage * (4 if bottleneck else 1)
            blocks = [Block(unit, inputs, outputs, 2 if stage else 1, bottleneck)]
            blocks += [Block(unit, outputs, outputs, 1, bottleneck) for _ in range(count - 1)]
            self.stages.append(nn.Sequential(*blocks))
            self.channels[4 * 2**stage] = inputs = outputs
        for part in [self.stem, *self.stages][:frozen_stages]:
            part.requires_grad_(False)
        if weights is not None:
            if unit is not ConvFrozenNorm or width != 64 or depth == 10:
                raise UserError(
                    f"backbone.weights={weights} needs a published ResNet with frozen BatchNorm: "
                    "add backbone=resnet18, or set backbone.weights=null."
                )
            self._load(weights, depth)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x = F.max_pool2d(self.stem(images), 3, 2, 1).relu_()  # the two commute, and this way ReLU has a quarter to do
        maps = {}
        for stride, stage in zip(self.channels, self.stages, strict=True):
            maps[stride] = x = stage(x)
        return maps

    def trim(self, last_stride: int) -> None:
        self.channels = {stride: count for stride, count in self.channels.items() if stride <= last_stride}
        del self.stages[len(self.channels) :]

    def for_inference(self, dtype: torch.dtype) -> "ResNet":
        """Folding and casting the weights at every call is a quarter of the time for one image."""
        folded = copy.deepcopy(self)
        for name, unit in self.named_modules():
            if isinstance(unit, ConvFrozenNorm):
                folded.set_submodule(name, unit.folded(dtype))
        return folded

    @torch.no_grad()
    def _load(self, weights: str, depth: int) -> None:
        require(
            weights != "coco" or depth == 50,
            "backbone.weights=coco is a ResNet-50. Use backbone=resnet50, or backbone.weights=imagenet.",
        )
        state = read_weights(weights, resnet_weights(depth))
        unused = {key for key in state if key.startswith("layer") and key.endswith(".weight")}
        for name, unit in self.named_modules():
            if not isinstance(unit, ConvFrozenNorm):
                continue
            conv, norm = _torchvision_names(name)
            keys = [f"{conv}.weight", f"{norm}.weight", f"{norm}.bias", f"{norm}.running_mean", f"{norm}.running_var"]
            if not all(key in state for key in keys) or state[keys[0]].shape != unit.weight.shape:
                raise UserError(f"{weights} is not a torchvision ResNet-{depth}: its {conv} is missing or differs.")
            weight, gain, bias, mean, variance = (state[key].float() for key in keys)
            unit.weight.copy_(weight)
            unit.scale.copy_(gain * (variance + BATCH_NORM_EPSILON).rsqrt())
            unit.shift.copy_(bias - mean * unit.scale)
            unused -= set(keys)
        if unused:
            raise UserError(f"{weights} is deeper than ResNet-{depth} (it has {min(unused)}): choose its backbone=.")


def _torchvision_names(name: str) -> tuple[str, str]:
    """The convolution and the BatchNorm that make up one of our units."""
    if name == "stem":
        return "conv1", "bn1"
    _, stage, block, role, *position = name.split(".")
    prefix = f"layer{int(stage) + 1}.{block}"
    if role == "shortcut":
        return f"{prefix}.downsample.0", f"{prefix}.downsample.1"
    return f"{prefix}.conv{int(position[0]) + 1}", f"{prefix}.bn{int(position[0]) + 1}"
