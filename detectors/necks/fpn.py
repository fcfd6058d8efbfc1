"""The feature pyramid network (Lin et al., 2017)."""

from collections.abc import Sequence

from torch import Tensor, nn

from detectors.necks.base import Neck, RunBackbone, channels_at, pyramid
from detectors.ops.layers import Conv2d

TOP = 5  # the backbone's coarsest level


class FPN(Neck):
    """P2 to P5 fuse the backbone's maps from the top down. P6 and above are stride-2 convolutions on P5.

    Without `top_down` it is SSD's pyramid: each level sees only the backbone's map of its own stride.
    """

    def __init__(
        self, in_channels: dict[int, int], levels: Sequence[int], channels: int = 256, top_down: bool = True
    ) -> None:
        super().__init__()
        self.channels = channels
        self.maps = pyramid(levels)
        self.levels = list(levels)
        outputs = {min(level, TOP) for level in levels}
        self.top_down = top_down
        self.read_levels = [level for level in range(TOP, min(outputs) - 1, -1) if top_down or level in outputs]
        self.last_stride = 2 ** self.read_levels[0]
        self.input_strides = [2**level for level in self.read_levels]
        self.lateral = nn.ModuleDict()
        self.output = nn.ModuleDict()
        self.extra = nn.ModuleDict()
        for level in self.read_levels:
            self.lateral[f"p{level}"] = Conv2d(channels_at(in_channels, 2**level), channels, 1)
            if level in outputs:
                self.output[f"p{level}"] = Conv2d(channels, channels, 3)
        for level in range(TOP + 1, max(levels) + 1):
            self.extra[f"p{level}"] = Conv2d(channels, channels, 3, stride=2)
        self.initialise()

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        features = backbone(images)
        maps: dict[int, Tensor] = {}
        above = None
        for level in self.read_levels:
            fused = self.lateral[f"p{level}"](features[2**level])
            if self.top_down and above is not None:
                fused = add_upsampled(fused, above)
            if f"p{level}" in self.output:
                maps[level] = self.output[f"p{level}"](fused)
            above = fused
        for level, conv in enumerate(self.extra.values(), TOP + 1):
            maps[level] = conv(maps[TOP] if level == TOP + 1 else maps[level - 1].relu())
        return [maps[level] for level in self.levels]


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Each cell of `coarse` is added to its 2x2 cells of `fine` by broadcasting, so no upsampled map is ever built."""
    images, channels, height, width = coarse.shape
    blocks = fine.permute(0, 2, 3, 1).reshape(images, height, 2, width, 2, channels)
    summed = blocks + coarse.permute(0, 2, 3, 1)[:, :, None, :, None]
    return summed.reshape(images, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
