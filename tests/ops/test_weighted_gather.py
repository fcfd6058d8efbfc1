"""`embedding_bag` is called in chunks that its CUDA backward can index with 32 bits."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from helpers import make_model
from torch.testing import assert_close
from torchvision import ops

from detectors.ops import weighted_gather
from detectors.ops.deformable import deformable_3x3
from detectors.ops.roi_align import cell_table, roi_align
from detectors.tools.bench.timing import random_batch


@pytest.fixture
def calls():
    with patch.object(F, "embedding_bag", wraps=F.embedding_bag) as spy:
        yield spy.call_args_list


def with_gradients(output, inputs):
    return output, *torch.autograd.grad(output, inputs, torch.arange(output.numel()).view(output.shape).cos())


def deformable_inputs():
    torch.manual_seed(0)
    inputs = torch.randn(2, 8, 5, 7), 2 * torch.randn(2, 4 * 18, 5, 7), torch.randn(6, 8, 3, 3) / 8
    return [x.requires_grad_() for x in inputs]


def test_deformable_convolution_in_chunks_equals_the_whole_and_torchvisions(calls, monkeypatch):
    inputs = deformable_inputs()
    whole = with_gradients(deformable_3x3(*inputs), inputs)
    monkeypatch.setattr(weighted_gather, "MAX_THREADS", 30 * 36 * 4 * 32)  # 30 of the 70 cells
    chunked = with_gradients(deformable_3x3(*inputs), inputs)
    assert [len(call.args[0]) // 36 for call in calls] == [70, 30, 30, 10]
    assert_close(chunked, whole)
    assert_close(chunked, with_gradients(ops.deform_conv2d(*inputs, padding=1), inputs))


def test_roi_align_in_chunks_equals_the_whole(calls, monkeypatch):
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, 64 // stride, 96 // stride, requires_grad=True) for stride in (4, 8)]
    boxes = (30 * torch.rand(2, 5, 2, 2)).cumsum(2).flatten(2)
    arguments = (64, 96), [4, 8], boxes, torch.randint(2, (2, 5)), 7
    whole = with_gradients(roi_align(cell_table(maps), *arguments), maps)
    monkeypatch.setattr(weighted_gather, "MAX_THREADS", 4 * 49 * 16 * 32)  # 4 of the 10 boxes
    assert_close(with_gradients(roi_align(cell_table(maps), *arguments), maps), whole)
    assert [len(call.args[0]) // 49 for call in calls] == [10, 4, 4, 2]


def test_chunks_compile_as_one_graph(monkeypatch):
    inputs = deformable_inputs()
    whole = deformable_3x3(*inputs)
    monkeypatch.setattr(weighted_gather, "MAX_THREADS", 30 * 36 * 4 * 32)
    assert_close(torch.compile(deformable_3x3, backend="eager", fullgraph=True, dynamic=False)(*inputs), whole)


@pytest.mark.parametrize(
    ("head", "images"),
    [("guided_faster_rcnn", 16), ("guided_retinanet", 16), ("faster_rcnn", 16), ("faster_rcnn", 256)],
)
def test_at_1x_no_call_passes_what_32_bits_can_index(head, images, calls):
    model = make_model(f"head={head}", "recipe=1x", "backbone=tiny", classes=80).to("meta")
    batch = random_batch(images, 32, 32, objects=7, classes=80).to("meta")
    batch = batch._replace(images=batch.images.new_empty(images, 3, 800, 1344))
    model.head.losses(model(batch.images), batch)
    assert calls
    for call in calls:
        index, table = call.args
        assert index.numel() < 2**26
        assert len(index) * table.shape[1] < 2**31
    if (head, images) == ("faster_rcnn", 16):
        assert [len(call.args[0]) for call in calls] == [16 * 512 * 49]  # the usual case pays for no chunks
