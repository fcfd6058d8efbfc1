"""`anchorlab export`: the file, run by onnxruntime, against PyTorch."""

import json
import re
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from helpers import HEADS, NECKS, ROOT, make_model
from test_predict import anchorlab, picture
from torchvision.ops import deform_conv2d, nms

import detectors
from detectors.cli.config import compose
from detectors.data.batch import PADDING
from detectors.data.canvas import Resize
from detectors.errors import UserError
from detectors.heads.postprocess import TestConfig
from detectors.inference.onnx_check import check
from detectors.inference.onnx_export import to_onnx
from detectors.inference.onnx_operators import OPSET, TRANSLATIONS
from detectors.inference.trained import TrainedDetector
from detectors.ops.deformable import deformable_3x3
from detectors.ops.nms import batched_nms
from detectors.runs.checkpoints import Checkpoint

CLASSES = ["fish", "méduse", "shark"]
# Exporting is slow, and so the model is the smallest that has GroupNorm, which sees the canvas.
SMALLEST = ["head=atss", "neck=single", "head.levels=[3]", "head.predictor.depth=1", "recipe.image_size=64"]
NECK_OF = {
    "retinanet": "unfused",
    "fcos_2019": "image_pyramid",
    "faster_rcnn_single": "trident",
    "yolov1": "single",
    "yolov2": "passthrough",
}


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def translated(function, *example, **options):
    options |= {"opset_version": OPSET, "custom_translation_table": TRANSLATIONS, "verbose": False}
    model = torch.onnx.export(Calls(function).eval(), example, **options).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})


def test_nms_is_translated():
    def candidates(seed):
        torch.manual_seed(seed)
        corners = 20 * torch.rand(3, 40, 2)
        labels = torch.randint(PADDING, 3, (3, 40))
        labels[2 if seed else slice(None)] = PADDING
        scores = torch.rand(3, 40) * (torch.arange(40) > 0)  # a proposal's score may underflow to 0
        return torch.cat([corners, corners + 5 + 20 * torch.rand(3, 40, 2)], dim=2), scores, labels

    run = translated(lambda *inputs: [batched_nms(*inputs, 0.3, keep) for keep in (5, 50)], *candidates(0))
    for seed in range(10):
        inputs = candidates(seed)
        for boxes, scores, labels, few, many in zip(*inputs, *run(*inputs), strict=True):
            groups = [(labels == label).nonzero()[:, 0] for label in range(3)]
            kept = torch.cat([group[nms(boxes[group], scores[group], 0.3)] for group in groups])
            expected = kept[scores[kept].argsort(descending=True)].tolist() + [PADDING] * 50
            assert (few.tolist(), many.tolist()) == (expected[:5], expected[:50])


def test_roi_aligns_weighted_sums_are_translated():
    table, cells, weights = torch.randn(30, 8), torch.randint(30, (6, 16)), torch.rand(6, 16)
    run = translated(lambda *x: F.embedding_bag(x[1], x[0], per_sample_weights=x[2], mode="sum"), table, cells, weights)
    np.testing.assert_allclose(run(table, cells, weights)[0], (table[cells] * weights[..., None]).sum(1), atol=1e-5)


def test_arithmetic_on_the_canvas_size_is_translated():
    sides = (({0: torch.export.Dim.DYNAMIC},),)
    run = translated(lambda x: (x > 0) * -(-x.shape[0] // 4), torch.ones(8), dynamic_shapes=sides)
    assert [run(torch.ones(side))[0][0] for side in (7, 8, 9)] == [2, 2, 3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A checkpoint of a run in bfloat16, a photo, and the exported file."""
    folder = tmp_path_factory.mktemp("export")
    config, weights = compose([*SMALLEST, "recipe.precision=bfloat16"]), make_model(*SMALLEST).state_dict()
    Checkpoint(config, CLASSES, 0, weights, {}).save(folder / "model.pt")
    picture(2).save(folder / "photo.jpg")
    anchorlab("export", f"checkpoint={folder}/model.pt", f"output={folder}/fcos.onnx", "test.max_detections=20")
    return folder


@pytest.fixture
def detector(folder):
    return replace(detectors.load(folder / "model.pt", max_detections=20), precision="float32")


def test_the_manuals_example_finds_what_pytorch_does(folder, detector, monkeypatch):
    monkeypatch.chdir(folder)
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/predicting.md").read_text(), re.DOTALL)[-1]
    exec(example, result := {})
    expected = detector("photo.jpg")
    assert len(expected) == 20 and [result["classes"][label] for label in result["labels"]] == expected.names
    np.testing.assert_allclose(result["boxes"], expected.boxes, atol=0.01)
    np.testing.assert_allclose(result["scores"], expected.scores, atol=1e-5)


def test_the_file_is_standard_and_names_no_local_path(folder):
    model = onnx.load(folder / "fcos.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert json.loads({entry.key: entry.value for entry in model.metadata_props}["test"])["max_detections"] == 20
    assert str(ROOT).encode() not in (folder / "fcos.onnx").read_bytes()


def test_the_check_refuses_a_file_that_differs(folder, detector):
    model = (folder / "fcos.onnx").read_bytes()
    agreement = check(model, detector, [folder / "photo.jpg"])
    assert agreement.images == 6 and agreement.matched == agreement.detections > 100
    with pytest.raises(UserError, match="finds only 50 of"):
        check(model, replace(detector, test_config=replace(detector.test_config, max_detections=10)))
    detector.model.mean.add_(30)  # as if the graph normalised its pixels otherwise
    with pytest.raises(UserError, match="finds only"):
        check(model, detector)


def test_an_output_that_is_not_onnx_is_refused(folder):
    with pytest.raises(SystemExit, match=r"ends in \.onnx"):
        anchorlab("export", f"checkpoint={folder}/model.pt", f"output={folder}/model.pt")


@pytest.mark.slow
def test_a_head_that_cannot_be_exported_says_why(detector):
    @torch.library.custom_op("tests::own_kernel", mutates_args=())
    def own_kernel(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    own_kernel.register_fake(torch.empty_like)
    detector.model.head.register_forward_pre_hook(lambda _, inputs: ([own_kernel(x) for x in inputs[0]],))
    with pytest.raises(UserError, match=r"cannot be written as ONNX: .*own_kernel"):
        to_onnx(detector)


@pytest.mark.slow
@pytest.mark.parametrize("head", HEADS)
def test_every_head_and_neck_exports(head):
    assert {"fpn", *NECK_OF.values()} == set(NECKS)
    levels = "[4]" if head == "yolov1" else "[5,6]"  # P6's stride does not divide every canvas
    model = make_model(f"head={head}", f"neck={NECK_OF.get(head, 'fpn')}", f"head.levels={levels}").eval()
    detector = TrainedDetector(model, CLASSES, Resize(128, 96), TestConfig(score_floor=0, candidates=300), 1)
    agreement = check(to_onnx(detector).SerializeToString(), detector)
    assert agreement.matched >= agreement.images  # or there was next to nothing to compare


def test_deformable_convolution_is_translated_for_any_canvas():
    weight, sides = torch.randn(4, 8, 3, 3), {2: torch.export.Dim("rows"), 3: torch.export.Dim("columns")}
    example = torch.zeros(1, 8, 6, 7), torch.zeros(1, 36, 6, 7)
    run = translated(lambda *x: deformable_3x3(*x, weight), *example, dynamic_shapes=((sides, sides),))
    x, offsets = torch.randn(1, 8, 3, 5), 2 * torch.randn(1, 36, 3, 5)
    np.testing.assert_allclose(run(x, offsets)[0], deform_conv2d(x, offsets, weight, padding=1), atol=1e-4)
