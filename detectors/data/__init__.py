"""Data formats, each read into one `Dataset`. Nothing here imports torch; `loader` and `batch` do."""

from detectors.data.dataset import Dataset
from detectors.data.formats.coco import read_coco, read_coco_labels
from detectors.data.formats.shapes import generate_shapes
from detectors.data.formats.voc import read_voc
from detectors.data.formats.yolo import read_yolo

__all__ = ["Dataset", "generate_shapes", "read_coco", "read_coco_labels", "read_voc", "read_yolo"]
