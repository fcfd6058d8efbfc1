"""Settings that follow from the training labels alone, so that every head of a study gets the same."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from detectors.data import Dataset
from detectors.data.canvas import ALIGNMENT

SMALL_SET = 10_000  # training images; a set of fewer gets recipe=frozen
OBJECT_PIXELS = 28  # the side that the smallest class's median object should have: 3.5 cells of P3
OBJECTS_A_CLASS = 10  # a rarer class does not decide the image size
ENOUGH_VIEWS = 1280  # of a whole set; more cost minutes, and are each seen only a few times
VIEW_PIXELS = 600e6  # of all views together; a ResNet-50's maps take 30 bytes for each

COCO_CLASSES = """
    person bicycle car motorcycle airplane bus train truck boat trafficlight firehydrant stopsign parkingmeter bench
    bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie suitcase frisbee skis
    snowboard sportsball kite baseballbat baseballglove skateboard surfboard tennisracket bottle wineglass cup fork
    knife spoon bowl banana apple sandwich orange broccoli carrot hotdog pizza donut cake chair couch pottedplant bed
    diningtable toilet tv laptop mouse remote keyboard cellphone microwave oven toaster sink refrigerator book clock
    vase scissors teddybear hairdrier toothbrush
"""
DARKNET_NAMES = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


@dataclass(frozen=True)
class DataProfile:
    """What a recipe needs to know of a training set."""

    images: int
    long_side: float  # the images' median, in pixels
    aspect: float  # their mean short side, as a share of the long one
    smallest_class: float  # its median sqrt(width * height), as a share of the long side
    has_coco_classes: bool

    @staticmethod
    def of(dataset: Dataset) -> "DataProfile":
        sides = dataset.sizes.clip(min=1)
        long_sides = sides.max(axis=1)
        shares = np.sqrt(dataset.boxes[:, 2:].clip(min=0).prod(axis=1)) / long_sides[dataset.image_of_objects()]
        counted = ~dataset.ignore & (shares > 0)
        by_class = [shares[counted & (dataset.labels == label)] for label in np.unique(dataset.labels[counted])]
        common = [each for each in by_class if len(each) >= OBJECTS_A_CLASS] or by_class
        return DataProfile(
            images=len(dataset),
            long_side=float(np.median(long_sides)),
            aspect=float(np.mean(sides.min(axis=1) / long_sides)),
            smallest_class=min((float(np.median(each)) for each in common), default=1),
            has_coco_classes=has_coco_classes(dataset.classes),
        )

    def image_size(self, least: int, most: int) -> int:
        """Large enough for the smallest class. Enlarging past the files' own size would show nothing more."""
        wanted = min(OBJECT_PIXELS / self.smallest_class, self.long_side)
        return min(max(math.ceil(wanted / ALIGNMENT) * ALIGNMENT, least), most)

    def epochs(self, least: int, least_steps: int, batch_size: int) -> int:
        return max(least, math.ceil(least_steps / math.ceil(self.images / batch_size)))

    def views(self, most: int, image_size: int) -> int:
        """Fewer for a larger set: at least an image and its mirror, unless their maps would not fit the cache."""
        wanted = min(max(ENOUGH_VIEWS // self.images, 2), most)
        fitting = int(VIEW_PIXELS / (self.images * image_size**2 * self.aspect))
        return max(min(wanted, fitting), 1)


def has_coco_classes(classes: Iterable[str]) -> bool:
    """Whether a set may be cut from COCO, whose labels the `coco` weights have seen."""
    names = {re.sub(r"[\W_]", "", name.lower()) for name in classes}
    return {DARKNET_NAMES.get(name, name) for name in names} >= set(COCO_CLASSES.split())
