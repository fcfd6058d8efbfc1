import resource
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from detectors.data import generate_shapes
from detectors.data.augment import Augment
from detectors.data.canvas import Resize
from detectors.data.loader import Batches, Plan
from detectors.data.workers import in_workers
from detectors.errors import UserError


def white_boxes(sizes, boxes):
    """Black images that each show one white box."""

    def paint(index, size):
        image = Image.new("RGB", sizes[index])
        x, y, width, height = boxes[index]
        image.paste("white", (x, y, x + width, y + height))
        return image.resize(size, Image.Resampling.BILINEAR)

    base = generate_shapes("train", train_images=len(sizes), objects=(1, 1))
    return replace(base, sizes=np.array(sizes), boxes=np.array(boxes, float), read_image=paint)


def test_sizes_and_canvases_by_hand():
    coco, quick, sizes = Resize(1333, 800), Resize(320, 320), np.array([(640, 480), (1000, 200), (480, 640), (50, 50)])
    assert coco(sizes).tolist() == [[1067, 800], [1333, 267], [800, 1067], [800, 800]]
    assert coco.canvases[coco.canvas_of(sizes)].tolist() == [[1088, 800], [1344, 800], [800, 1344], [1088, 800]]
    assert quick.canvases[quick.canvas_of(sizes)].tolist() == [[320, 256], [320, 256], [256, 320], [320, 320]]


@given(st.integers(16, 1400), st.integers(16, 1400), st.integers(0, 100))
def test_every_image_fits_its_canvas(image_size, short_side, seed):
    resize, sizes = Resize(image_size, short_side), np.random.default_rng(seed).integers(1, 3000, (500, 2))
    assert (resize(sizes) <= resize.canvases[resize.canvas_of(sizes)]).all()


@pytest.mark.parametrize("flip", [0, 1])
def test_boxes_follow_their_pixels(flip):
    batches = Batches(white_boxes([(200, 100)], [(20, 10, 60, 40)]), Resize(100, 100), 2, Augment(flip=flip))
    (batch,) = batches.load(batches.in_order())
    rows, columns = (batch.images[0, 0] > 200).nonzero().T
    lit = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert batch.targets.boxes[0, 0].tolist() == lit == ([60, 5, 90, 25] if flip else [10, 5, 40, 25])
    assert batch.sizes.tolist() == [[100, 50], [0, 0]]
    assert batch.targets.labels[1].tolist() == [-1] * 8


def test_boxes_off_the_image_are_clipped_or_dropped():
    dataset = white_boxes([(64, 64)] * 4, [(50, -10, 30, 30), (70, 0, 10, 10), (5, 5, 0, 9), (5, 5, 9, 9)])
    targets = Batches(dataset, Resize(64, 64), 4).batch(Plan([0, 1, 2, 3], canvas=2)).targets
    assert targets.boxes[targets.labels >= 0].tolist() == [[50, 0, 64, 20], [5, 5, 14, 14]]


def test_an_epoch_shows_every_image_once_in_an_order_fixed_by_the_seed():
    dataset = white_boxes([(90, 60), (60, 90), (64, 64)] * 7, [(1, 1, 9, 9)] * 21)
    first, again, other_epoch, other_seed = (
        Batches(dataset, Resize(128, 128), 4, seed=seed).shuffled(epoch)
        for seed, epoch in [(0, 0), (0, 0), (0, 1), (1, 0)]
    )
    assert sorted(image for plan in first for image in plan.images) == list(range(21))
    assert all(len({image % 3 for image in plan.images}) == 1 for plan in first)
    assert first == again
    assert all([p.images for p in first] != [p.images for p in other] for other in (other_epoch, other_seed))


def test_workers_change_nothing():
    batches = Batches(generate_shapes("train", limit=12), Resize(64, 64), 4, Augment(), seed=1)
    alone, helped = (list(batches.load(batches.shuffled(2), workers)) for workers in (0, 1))
    torch.testing.assert_close(alone, helped, rtol=0, atol=0)


def without_shared_memory(batches, plan):
    """Shared memory is a file, so a limit on files' size fails it as a full /dev/shm does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    return batches.batch(plan)


def test_batches_arrive_whole_where_shared_memory_is_full():
    batches = Batches(generate_shapes("train", limit=8), Resize(64, 64), 4)
    plans = batches.in_order()
    piped = list(in_workers(partial(without_shared_memory, batches), plans, workers=1, pin_memory=False))
    torch.testing.assert_close(piped, list(batches.load(plans)), rtol=0, atol=0)
    assert not piped[0].images.is_shared()
    assert piped[0].images.is_contiguous(memory_format=torch.channels_last)


def broken(index, size):
    raise UserError("Cannot read a.jpg")


def test_a_workers_error_arrives_without_a_traceback():
    batches = Batches(replace(generate_shapes("train", limit=2), read_image=broken), Resize(64, 64), 2)
    with pytest.raises(UserError, match=r"^Cannot read a\.jpg$"):
        list(batches.load(batches.in_order(), workers=1))


def test_shapes_are_seeded_varied_and_drawn_where_labelled():
    train, fewer, val = generate_shapes("train", 200), generate_shapes("train", limit=5), generate_shapes("val")
    assert np.array_equal(train.boxes[: len(fewer.boxes)], fewer.boxes)
    assert not np.array_equal(train.boxes[:5], val.boxes[:5])
    ratios, sides = train.boxes[:, 2] / train.boxes[:, 3], np.sqrt(train.areas) / 128
    assert 0.4 <= ratios.min() < 0.45 and 2.3 < ratios.max() <= 2.5
    assert 0.14 <= sides.min() < 0.15 and 0.48 < sides.max() <= 0.5
    single = generate_shapes("train", 20, objects=(1, 1))
    for index, (x, y, width, height) in enumerate(single.boxes):
        rows, columns = np.nonzero(np.asarray(single.read_image(index, (128, 128))).max(2) == 0)  # the black outline
        drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert drawn == pytest.approx([x, y, x + width, y + height], abs=0.51)


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([1, 4]), st.sampled_from([1, 0.5]))
def test_boxes_follow_their_pixels_through_every_augmentation(seed, crop, zoom_out, jitter):
    augment = Augment(flip=0.5, scale_jitter=jitter, zoom_out=zoom_out, crop=crop)
    batches = Batches(white_boxes([(400, 200)], [(100, 40, 160, 100)]), Resize(200, 200), 1, augment)
    sample = batches.sample(0, np.random.default_rng(seed))
    rows, columns = np.nonzero(np.asarray(sample.image).min(2) > 128)
    assert sample.boxes[0] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1)
    assert sample.image.width <= 200 and sample.image.height <= 100 and not sample.ignore[0]


def test_each_augmentation_has_its_range():
    def draws(**options):
        dataset = white_boxes([(200, 100)], [(80, 40, 20, 20)])
        batches = Batches(dataset, Resize(200, 200), 1, Augment(**options))
        return [batches.sample(0, np.random.default_rng(seed)) for seed in range(100)]

    def widths(samples):
        values = [sample.boxes[0, 2] - sample.boxes[0, 0] for sample in samples]
        return min(values), max(values)

    assert widths(draws(scale_jitter=0.5)) == pytest.approx((10, 20), abs=0.5)
    assert widths(draws(zoom_out=4)) == pytest.approx((5, 20), abs=0.5)
    assert 40 < widths(draws(crop=True))[1] <= 20 / 0.3 + 1
    assert widths(draws(colour=True)) == (20, 20)
    assert len({sample.image.getpixel((90, 50)) for sample in draws(colour=True)}) > 20


def test_an_object_that_a_crop_mostly_cuts_off_becomes_an_ignore_region():
    boxes = np.array([[45.0, 45, 55, 55], [0, 0, 30, 100]])  # the second is 30 x 100, against the left edge
    objects, seen = (boxes, np.arange(2), np.zeros(2, bool)), set()
    for seed in range(200):
        sample = Augment(crop=True)(
            lambda size: Image.new("RGB", size), np.array([100, 100]), objects, np.random.default_rng(seed)
        )
        if len(sample.labels) == 2 and min(sample.boxes[0, :2]) > 0 and (sample.boxes[0, 2:] < sample.image.size).all():
            shown = (sample.boxes[1, 2] - sample.boxes[1, 0]) / (sample.boxes[0, 2] - sample.boxes[0, 0]) * 10
            seen.add(bool(sample.ignore[1]))
            assert sample.ignore[1] == (shown < 15) or abs(shown - 15) < 1
    assert seen == {True, False}
