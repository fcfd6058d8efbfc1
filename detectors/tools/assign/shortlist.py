"""The few anchors of an image that an IoU threshold can make positive or ignored.

RetinaNet lays 200,000 anchors on a COCO image, and the assigner needs to see only a few thousand. On a grid an
intersection is a column's overlap times a row's, so they can be found without computing every IoU. That makes the
diagnostics about nine times as fast there.
S is the number of anchor shapes on all maps, and L the longest side of a map in cells.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from detectors.data.batch import Targets
from detectors.heads.assigners.base import IGNORE_IOF
from detectors.heads.priors import Priors
from detectors.tools.assign.assignment import in_first_cells

SLACK = 0.99  # so that rounding drops no anchor
CHUNK = 256  # objects at once


class Shortlist:
    """For the first image of `priors`, which must lie on a regular grid."""

    def __init__(self, priors: Priors) -> None:
        self.count = sum(priors.counts)
        self.branched = len(priors.valid) > 1
        boxes = priors.boxes[0].numpy()
        valid = priors.valid[0].numpy()
        cells = [(columns, rows) for rows, columns, _ in priors.map_shapes]
        # For each shape: its first anchor, and the steps to the next across and down.
        self.firsts = in_first_cells(priors)
        per_cell = np.repeat(priors.per_cell, priors.per_cell)
        lengths = np.repeat(cells, priors.per_cell, axis=0)
        self.steps = np.stack([per_cell, per_cell * lengths[:, 0]])  # [2, S]
        self.areas = (boxes[self.firsts, 2:] - boxes[self.firsts, :2]).prod(1)
        self.spans = []  # across and down: where each column or row starts and ends, [S, L] each; empty if not valid
        for axis in (0, 1):
            places = np.arange(lengths[:, axis].max())
            on_map = places < lengths[:, axis, None]
            index = self.firsts[:, None] + self.steps[axis, :, None] * places * on_map
            self.spans.append([boxes[index, axis + end] * (on_map & valid[index]) for end in (0, 2)])

    def __call__(self, targets: Targets, min_iou: float) -> NDArray[np.int64]:
        """The anchors that may reach `min_iou` with a box, be its best, or lie mostly in it if it is an ignore region.

        The result is never empty, since an assigner needs a prior.
        """
        boxes = targets.boxes[0].numpy()
        ignore = targets.ignore[0].numpy() | self.branched  # any object may be an ignore region to some branch
        listed = np.zeros(self.count, bool)
        listed[0] = True
        for start in range(0, len(boxes), CHUNK):
            listed[self._near(boxes[start : start + CHUNK], ignore[start : start + CHUNK], min_iou)] = True
        return np.flatnonzero(listed)

    def _near(self, boxes: NDArray[np.float32], ignore: NDArray[np.bool_], min_iou: float) -> NDArray[np.int64]:
        across, down = (  # [G, S, L] each
            np.minimum(boxes[:, axis + 2, None, None], ends) - np.maximum(boxes[:, axis, None, None], starts)
            for axis, (starts, ends) in enumerate(self.spans)
        )
        widest = across.max(2).clip(min=0)
        tallest = down.max(2).clip(min=0)  # [G, S]
        area_sum = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdims=True) + self.areas
        iou = (widest * tallest / (area_sum - widest * tallest)).max(1, keepdims=True).clip(max=min_iou)
        needed = iou * area_sum / (1 + iou)  # the intersection that gives that IoU
        needed = SLACK * np.where(ignore[:, None], np.minimum(needed, IGNORE_IOF * self.areas), needed)
        box, shape = np.nonzero(widest * tallest > needed)
        columns = across[box, shape] * tallest[box, shape, None] > needed[box, shape, None]  # one unbroken run each
        rows = down[box, shape] * widest[box, shape, None] > needed[box, shape, None]
        widths = columns.sum(1)
        cells = columns.sum(1) * rows.sum(1)
        window = np.repeat(np.arange(len(cells)), cells)
        row, column = np.divmod(np.arange(len(window)) - (cells.cumsum() - cells)[window], widths[window])
        step_across, step_down = self.steps[:, shape]
        corners = self.firsts[shape] + columns.argmax(1) * step_across + rows.argmax(1) * step_down
        return corners[window] + column * step_across[window] + row * step_down[window]


def subset(priors: Priors, index: NDArray[np.int64]) -> Priors:
    """Just these priors, as if they were one map's."""
    kept = torch.from_numpy(index)
    return priors._replace(
        boxes=priors.boxes.index_select(1, kept),
        centers=priors.centers.index_select(1, kept),
        valid=priors.valid.index_select(1, kept),
        strides=priors.strides.index_select(0, kept),
        map_shapes=((1, len(index), 1),),
        levels=priors.levels[:1],
    )
