"""A trained detector as one ONNX graph, from a canvas of any size to its detections."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict
from io import StringIO

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from detectors import __version__
from detectors.data.augment import CANVAS_COLOUR
from detectors.data.batch import PADDING, Batch, Targets
from detectors.data.canvas import ALIGNMENT
from detectors.errors import UserError, first_line
from detectors.heads.postprocess import Detected
from detectors.inference.onnx_operators import OPSET, TRANSLATIONS
from detectors.inference.trained import TrainedDetector


class _Whole(nn.Module):
    def __init__(self, detector: TrainedDetector) -> None:
        super().__init__()
        self.model, self.test_config = detector.model, detector.test_config

    def forward(self, images: Tensor, sizes: Tensor) -> Detected:
        """A uint8 canvas [1, H, W, 3], and the width and height [1, 2] of the image at its top left."""
        labels = torch.full((1, 1), PADDING)
        no_objects = Targets(torch.zeros(1, 1, 4), labels, labels != PADDING, labels[0])
        batch = Batch(images.permute(0, 3, 1, 2), sizes, no_objects)
        return self.model.head.detect(self.model(batch.images), batch, self.test_config)


def to_onnx(detector: TrainedDetector) -> onnx.ModelProto:
    """The detector must be on the CPU."""
    # Only its shape is traced. A small one would make the coarsest map 1x1, which the tracer takes for a constant.
    example = torch.zeros(1, 1280, 1536, 3, dtype=torch.uint8), torch.ones(1, 2)
    sides = {1: ALIGNMENT * torch.export.Dim("rows"), 2: ALIGNMENT * torch.export.Dim("columns")}
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                _Whole(detector).eval(),
                example,
                output_names=Detected._fields,
                dynamic_shapes={"images": sides, "sizes": None},
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UserError(
            f"This detector cannot be written as ONNX: {first_line(cause)[:300]}\n`anchorlab predict` can still run it."
        ) from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the paths of this machine
    program.model.producer_name, program.model.producer_version = "anchorlab", __version__
    program.model.metadata_props.update(_metadata(detector))
    return program.model_proto


def _metadata(detector: TrainedDetector) -> dict[str, str]:
    preprocessing = asdict(detector.resize) | {
        "canvases": detector.resize.canvases.tolist(),
        "canvas_colour": CANVAS_COLOUR,
        "steps": "Turn the image upright, in RGB. Scale it by min(short_side / its short side, image_size / its long "
        "side), bilinear with antialiasing, rounding each side. Paste it at the top left of the first of the canvases "
        "(width, height) that holds it, filled with canvas_colour. The graph normalises the pixels.",
    }
    entries = {"classes": detector.classes, "preprocessing": preprocessing, "test": asdict(detector.test_config)}
    return {name: json.dumps(value) for name, value in entries.items()}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter prints pages on its own workings, and the whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
