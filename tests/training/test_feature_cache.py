"""A frozen backbone's maps are the same however they are come by, and are computed once."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_model
from PIL import ImageEnhance
from torch.testing import assert_close

from detectors.backbones import ResNet
from detectors.data import generate_shapes
from detectors.data.augment import Augment
from detectors.data.canvas import Resize
from detectors.data.loader import Batches
from detectors.training.feature_cache import CachedBatches, FrozenBackbone
from detectors.training.feature_store import FeatureStore

PLAIN = Batches(generate_shapes("train", limit=6), Resize(64, 64), 4, Augment(0.5, zoom=1.3, colour=True), views=2)
PLANS = [*PLAIN.shuffled(0), *PLAIN.shuffled(1)]
VIEWS = 12
AMPLE = 10**8


@pytest.fixture(scope="module")
def model():
    return make_model("neck.layer_norm=true")


@pytest.fixture
def computed(monkeypatch):
    """The images that have been through the backbone, but for the noise and the blanks that probe it."""
    seen = []
    compute = FrozenBackbone.compute

    def counted(self, pixels):
        if pixels.shape[2:] != (96, 128) and pixels.flatten(2).float().std(2).any():
            seen.append(pixels)
        return compute(self, pixels)

    monkeypatch.setattr(FrozenBackbone, "compute", counted)
    return seen


def cached(model, folder, capacity=AMPLE, precision=torch.float32, plain=PLAIN):
    store = FeatureStore(folder, capacity)
    batches = CachedBatches(**vars(plain), backbone=FrozenBackbone(model, precision), store=store)
    batches.prepare(PLANS, say=lambda text: None, should_stop=lambda: False)
    return batches


def loaded(batches):
    return list(batches.load(PLANS))


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.glob("*.safetensors"))


def test_cached_maps_are_the_backbones_within_half_a_step(model, tmp_path):
    for plan, ours, plain in zip(PLANS, loaded(cached(model, tmp_path)), loaded(PLAIN), strict=True):
        assert_close((ours.sizes, ours.targets), (plain.sizes, plain.targets), rtol=0, atol=0)
        with torch.no_grad():
            exact = model.features(model.normalized(plain.images))
        assert sorted(ours.features) == [8, 16, 32]
        for stride, maps in ours.features.items():
            truth = exact[stride][: len(plan.images)]
            half_step = (truth.amax((2, 3), keepdim=True) - truth.amin((2, 3), keepdim=True)) / 510
            assert ((maps[: len(truth)] - truth).abs() <= half_step + 1e-4).all()


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_cold_warm_partial_and_off_give_the_same_batches(model, tmp_path, computed, precision):
    cold = loaded(cached(model, tmp_path / "all", precision=precision))
    warm = loaded(cached(model, tmp_path / "all", precision=precision))
    assert len(computed) == VIEWS
    half = stored_bytes(tmp_path / "all") * 3 // 5
    partial = loaded(cached(model, tmp_path / "some", half, precision))
    assert 0 < stored_bytes(tmp_path / "some") <= half
    off = loaded(cached(model, tmp_path / "none", 0, precision))
    assert not (tmp_path / "none").exists()
    assert_close([warm, partial, off], [cold] * 3, rtol=0, atol=0)


def test_other_heads_and_seeds_share_the_maps(model, tmp_path, computed):
    cached(model, tmp_path)
    two_stage = make_model("head=faster_rcnn", "neck.layer_norm=true")
    batches = loaded(cached(two_stage, tmp_path, plain=replace(PLAIN, seed=5)))
    assert len(computed) == VIEWS
    assert sorted(batches[0].features) == [4, 8, 16, 32]


def test_folding_a_resnets_norms_changes_no_map():
    backbone = ResNet(10, width=8, norm="frozen_batch")
    for buffer in backbone.buffers():
        buffer.uniform_(0.5, 1.5)
    images = torch.randn(1, 3, 64, 64)
    assert_close(backbone.for_inference(torch.float32)(images), backbone(images), rtol=1e-4, atol=1e-4)


def test_the_number_of_threads_changes_no_map(tmp_path):
    wide = make_model("backbone=resnet18", "backbone.weights=null")
    before = torch.get_num_threads()
    results = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(loaded(cached(wide, tmp_path / str(threads))))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)
    assert {file.name for file in (tmp_path / "1").iterdir()} == {file.name for file in (tmp_path / "3").iterdir()}


def darkened(index, size):
    return ImageEnhance.Brightness(PLAIN.dataset.read_image(index, size)).enhance(0.9)


@pytest.mark.parametrize("change", ["pixels", "weights", "size", "view", "precision", "norm", "code"])
def test_whatever_decides_a_map_is_in_its_key(model, tmp_path, computed, change):
    cached(model, tmp_path)
    other = make_model(f"neck.layer_norm={change != 'norm'}")
    if change == "weights":
        other.backbone.stages[3][0].convs[1].conv.weight.data[0, 0, 0, 0] += 1e-3
    if change == "code":
        other.backbone.stem.register_forward_hook(lambda module, inputs, output: output + 0.1)
    plain = {
        "pixels": replace(PLAIN, dataset=replace(PLAIN.dataset, read_image=darkened)),
        "size": replace(PLAIN, resize=Resize(60, 60)),
        "view": replace(PLAIN, augment=replace(PLAIN.augment, zoom=2)),
    }.get(change, PLAIN)
    cached(other, tmp_path, precision=torch.bfloat16 if change == "precision" else torch.float32, plain=plain)
    assert len(computed) == 2 * VIEWS


def test_damaged_entries_are_computed_again_once(model, tmp_path, computed):
    expected = loaded(cached(model, tmp_path))
    files = sorted(tmp_path.glob("*.safetensors"))
    whole = files[0].read_bytes()
    files[0].write_bytes(whole[: len(whole) // 2])
    files[1].write_bytes(b"")
    files[2].write_bytes(whole)  # another view's
    content = bytearray(files[3].read_bytes())
    content[-1] ^= 1
    files[3].write_bytes(content)
    for _ in range(2):
        assert_close(loaded(cached(model, tmp_path)), expected, rtol=0, atol=0)
    assert len(computed) == VIEWS + 4


def test_a_cache_that_is_deleted_or_cannot_be_written_only_costs_time(model, tmp_path):
    batches = cached(model, tmp_path / "cache")
    expected = loaded(batches)
    (tmp_path / "cache").rename(tmp_path / "gone")
    (tmp_path / "file").touch()
    assert_close([loaded(batches), loaded(cached(model, tmp_path / "file/cache"))], [expected] * 2, rtol=0, atol=0)


def test_parallel_jobs_compute_each_entry_once(model, tmp_path, computed):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: loaded(cached(model, tmp_path)), range(3))
    assert len(computed) == VIEWS
    assert_close(others, [first] * 2, rtol=0, atol=0)


def test_the_least_recently_used_entries_make_room(tmp_path):
    store = FeatureStore(tmp_path, capacity=300)
    assert store.reserve({"a": 100, "b": 100, "c": 100, "d": 100}) == ["a", "b", "c"]
    for age, key in enumerate("cab"):
        os.utime(tmp_path / f"{key}.safetensors", (1000 - age, 1000 - age))
    assert store.reserve({"e": 100}) == ["e"]
    assert {file.stem for file in tmp_path.glob("*.safetensors")} == {"a", "c", "e"}


def test_a_live_runs_entries_are_not_evicted(tmp_path):
    first, second = (FeatureStore(tmp_path, capacity=300) for _ in range(2))
    first.reserve({"a": 100, "b": 100})
    assert second.reserve({"b": 100, "c": 100, "d": 100}) == ["b", "c"]
    first.release()
    assert second.reserve({"b": 100, "c": 100, "d": 100}) == ["b", "c", "d"]


def test_views_alternate_mirrors_and_are_all_seen_in_turn():
    batches = replace(PLAIN, augment=Augment(flip=0.5), views=4)
    for image in range(6):
        read = batches.view_reader(image)
        assert np.array_equal(np.asarray(read(0).image), np.asarray(read(1).image)[:, ::-1])
        assert sorted(batches.view_of(image, epoch) for epoch in range(3, 7)) == [0, 1, 2, 3]
