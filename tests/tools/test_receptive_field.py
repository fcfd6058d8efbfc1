import json
import math
import sys

import numpy as np
import pytest
import torch
from helpers import NECKS, make_model
from torch import nn

from detectors.backbones import ResNet
from detectors.cli.config import compose
from detectors.cli.receptive_field import main
from detectors.data import read_coco_labels
from detectors.data.canvas import Resize
from detectors.errors import UserError
from detectors.runs.checkpoints import LAST, Checkpoint
from detectors.tools.assign.resized_labels import ResizedLabels
from detectors.tools.receptive_field.effective_field import Cell, EffectiveField, measure
from detectors.tools.receptive_field.fields import ReceptiveFields, check_rules
from detectors.tools.receptive_field.probe import FrozenNormStatistics, Probe, input_gradient
from detectors.tools.receptive_field.theoretical_field import Span, support, theoretical_fields


class Maps(nn.Module):
    """A backbone's maps, or any module's one map, as a list."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        maps = self.network(images / 255)
        return list(maps.values()) if isinstance(maps, dict) else [maps]


def fields_of(*overrides, through_head=False):
    probe = Probe(make_model(*overrides), through_head)
    return theoretical_fields(probe, [level.stride for level in probe.levels])


def noise(height, width):
    return torch.randint(256, (1, 3, height, width), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


def test_a_field_worked_by_hand_survives_zero_weights_and_shut_relus():
    layers = nn.Sequential(
        nn.Conv2d(3, 8, 5, stride=2, padding=2),  # cell i sees the pixels 2i - 2 to 2i + 2
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),  # 4i - 2 to 4i + 4
        nn.GroupNorm(2, 8),
        nn.Conv2d(8, 8, 3, padding=3, dilation=3),  # and 12 more each way
    )
    nn.init.zeros_(layers[4].weight)
    nn.init.constant_(layers[0].bias, -100)
    (field,) = theoretical_fields(Maps(layers), [4])
    assert set(field.spans) == {Span(-14, 17)} and (field.size, field.center) == (31, 1.5)
    assert not layers[4].weight.any()  # the network itself is left alone


# Araujo et al. (2019) list 483 and 1027 for ResNet-50 and -101. With the stride in its 3x3, a stage halves what that
# kernel adds, which takes off 8 + 16 + 32 pixels.
@pytest.mark.parametrize(
    "depth, sizes", [(18, [43, 99, 211, 435]), (50, [35, 91, 267, 427]), (101, [35, 91, 811, 971])]
)
def test_resnets_have_their_known_fields_centred_on_a_cells_first_pixel(depth, sizes):
    fields = theoretical_fields(Maps(ResNet(depth, width=8)), [4, 8, 16, 32])
    assert [(field.size, field.center) for field in fields] == [(size, 0.5) for size in sizes]


# The tiny ResNet's maps of stride 8, 16 and 32 see 51, 99 and 195 pixels. A 3x3 convolution adds two strides, or on an
# upsampled map one more cell of the coarser map.
BY_HAND = {
    "unfused": [51 + 16, 99 + 32, 195 + 64, 259 + 64, 323 + 128],
    "fpn": [195 + 32, 195 + 32, 195 + 64, 259 + 64, 323 + 128],
    "single": [99 + 32],
    "passthrough": [195 + 32],
    "trident": [99 + 32 + 3 * 32 * dilation for dilation in (1, 2, 3)],
    "image_pyramid": [(51 + 16) * shrink for shrink in (1, 2, 4, 8, 16)],
}


@pytest.mark.parametrize("neck", NECKS)
def test_every_necks_field_is_the_one_worked_by_hand(neck):
    assert [field.size for field in fields_of(f"neck={neck}")] == BY_HAND[neck]


@pytest.mark.parametrize("head, convolutions", [("fcos", 5), ("ssd", 1), ("faster_rcnn", 1), ("guided_retinanet", 6)])
def test_each_3x3_of_the_head_adds_two_strides(head, convolutions):
    fields = fields_of(f"head={head}", "neck=unfused", "head.levels=[3,4]", through_head=True)
    assert [field.size for field in fields] == [67 + convolutions * 16, 131 + convolutions * 32]


def test_top_down_fusion_centres_a_fine_cell_as_its_coarse_cell_is():
    # Four cells of P3, with left edges at 0, 8, 16 and 24, share the cell of C5 that is centered on 0.5.
    assert fields_of("head.levels=[3]")[0].center == 0.5 - 12


def test_timm_backbones():
    pytest.importorskip("timm")
    options = "backbone=timm", "backbone.weights=null", "neck=single", "neck.stride=32"
    assert fields_of(*options, "backbone.name=resnet18")[0].size == 435 + 64  # its residual branches start at zero
    assert fields_of(*options, "backbone.name=mobilenetv3_small_050") == [None]  # squeeze-and-excitation pools it all


@pytest.mark.parametrize("neck", NECKS)
def test_the_real_gradient_fills_the_theoretical_field_exactly(neck):
    probe = Probe(make_model(f"neck={neck}", "head.levels=[3,4]"))
    theory = theoretical_fields(probe, [level.stride for level in probe.levels])
    fields = [EffectiveField(level.stride) for level in probe.levels]
    cells = [Cell(0, level, x, 16, field) for level, field in enumerate(fields) for x in (368, 376, 384, 392)]
    measure(probe, lambda _: noise(64, 768), cells)
    for field, expected in zip(fields, theory, strict=True):
        assert [span for _, span in field.supports] == [expected.span_of(cell) for cell, _ in field.supports] != []


def test_held_statistics_keep_the_values_and_cut_the_link_to_far_pixels():
    norm, image = nn.GroupNorm(1, 3), noise(8, 16).float().requires_grad_()
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    with FrozenNormStatistics():
        held = norm(image)
    torch.testing.assert_close(held, norm(image))
    assert support(input_gradient(norm(image)[0, :, 4, 4], image), 4, 1) == Span(-4, 12)
    assert support(input_gradient(held[0, :, 4, 4], image), 4, 1) == Span(0, 1)


def gaussian(side, x, y, sigma):
    centers = torch.arange(side) + 0.5
    return torch.exp(-((centers[None] - x) ** 2 + (centers[:, None] - y) ** 2) / (2 * sigma**2))


def test_a_gaussians_sizes_and_centre_wherever_its_cell_lies():
    field = EffectiveField(stride=8)
    for row, column in [(15, 15), (10, 20)]:
        field.add(gaussian(256, 8 * column + 4 - 3, 8 * row + 4 + 2, sigma=12), row, column)
    field.add(torch.zeros(256, 256), 3, 3)
    assert field.size_by_mass == pytest.approx(4 * 12, rel=0.005)
    assert field.size_by_peak == pytest.approx(math.sqrt(-2 * math.pi * math.log(0.0455)) * 12, rel=0.005)
    assert field.center == pytest.approx((-3, 2), abs=0.01)
    assert not field.cut_off and len(field.supports) == 2


def test_a_field_that_the_image_cuts_off_says_so_until_a_margin_holds_it():
    probe, cut, whole = Probe(make_model("neck=single")), EffectiveField(16), EffectiveField(16)
    measure(probe, lambda _: noise(64, 64), [Cell(0, 0, 32, 32, cut)])
    measure(probe, lambda _: noise(64, 64), [Cell(0, 0, 32, 32, whole)], margin=150)
    assert cut.cut_off and cut.support_cut_off and not whole.cut_off and not whole.support_cut_off
    assert cut.size_by_mass < 64 < whole.size_by_mass < 291


def test_rules():
    def verdicts(**sizes):
        sound = {"theoretical": 400, "effective": 100, "cut_off": False, "anchor": 64, "median_object": 64}
        return {rule: holds for rule, holds in check_rules(**sound | sizes).items() if not holds}

    assert verdicts() == {}
    assert verdicts(anchor=100) == {"anchor < effective": False}
    assert verdicts(anchor=500, cut_off=True) == {"anchor < effective": None, "anchor < theoretical": False}
    assert verdicts(median_object=65, effective=None) == {"object <= anchor": False}
    assert verdicts(anchor=None, median_object=120) == {"object < effective": False}


@pytest.fixture
def labels(tmp_path):
    """One 256 x 256 image, with two small objects of one class and a large one of another."""
    objects = [(1, [8, 8, 20, 20]), (1, [120, 120, 30, 30]), (2, [20, 60, 180, 180])]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 256, "height": 256}],
        "categories": [{"id": 1, "name": "small"}, {"id": 2, "name": "large"}],
        "annotations": [{"id": n, "image_id": 1, "category_id": c, "bbox": box} for n, (c, box) in enumerate(objects)],
    }
    (tmp_path / "labels.json").write_text(json.dumps(content))
    return tmp_path / "labels.json"


def test_a_class_is_measured_at_its_own_logit_on_its_own_level_under_its_most_central_object(labels):
    probe = Probe(make_model("head=ssd", "head.levels=[3,4]", classes=2))
    scenes = ResizedLabels.of(read_coco_labels(labels), Resize(128, 128))
    cells = ReceptiveFields(probe, scenes, np.array([[1, 0], [2, 0], [0, 1]]), anchored=True).class_cells(
        2, 1, scored=2
    )
    assert [(cell.level, cell.x, cell.y) for cell in cells] == [(0, 67.5, 67.5), (1, 55, 75)]
    assert [["background", "small", "large"][cell.channel] for cell in cells] == ["small", "large"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["anchorlab"])

    def output(*arguments):
        main(list(arguments))
        return capsys.readouterr().out

    return output


def test_labels_alone_give_all_but_the_effective_field(command, labels, tmp_path):
    options = "head=retinanet", "head/prior=square", "head.prior.pixel_scale=1", "head.levels=[3,5]", "neck=unfused"
    result = json.loads(command(f"annotations={labels}", *options, "recipe=demo", "recipe.image_size=256", "--json"))
    fine, coarse = result["levels"]
    assert [(level["theoretical"], level["anchors"]) for level in (fine, coarse)] == [(147, [64]), (579, [256])]
    assert (coarse["objects"]["count"], coarse["objects"]["median"]) == (1, 180)
    assert coarse["offset"] == {"theoretical": 16 - 0.5, "effective": None, "aligned": False}
    assert fine["effective"] is None and fine["rules"] == {"object <= anchor": True, "anchor < theoretical": True}
    assert [path.name for path in tmp_path.glob("runs/receptive-field/*/retinanet/*.png")] == ["sizes.png"]


def test_a_checkpoints_own_weights_are_measured(command, tmp_path):
    overrides = "head=ssd", "head.levels=[3]", "neck=unfused", "data.limit=4"
    model = make_model(*overrides, classes=4)
    for layer in (*model.neck.modules(), *model.head.modules()):
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.weight.data[..., :2] = 0  # only the right column is left, so each looks one cell to the right
    classes = ["ellipse", "rectangle", "triangle", "diamond"]
    Checkpoint(compose(overrides), classes, 7, model.state_dict(), {}).save(tmp_path / "run" / LAST)
    table = command("checkpoint=run", "output_dir=out", "images=4", "classes=1", "objects=1")
    result = json.loads((tmp_path / "out/receptive_field.json").read_text())
    (level,) = result["levels"]
    assert (level["theoretical"], level["support"]) == (83, {"width": 51, "cut_off": False, "inside_theoretical": True})
    assert level["offset"]["effective"] == pytest.approx(3.5 - 2 * 8, abs=2)
    assert result["weights"] == "trained for 7 steps" and result["classes"][0]["name"] in table
    assert sorted(path.name for path in (tmp_path / "out").glob("*.png")) == ["classes.png", "levels.png", "sizes.png"]


@pytest.mark.parametrize("mistake", ["images=-1", "margin=wide", "through_head=2"])
def test_a_bad_value_is_named(command, mistake):
    with pytest.raises(UserError, match=mistake):
        command("data.limit=2", mistake)
