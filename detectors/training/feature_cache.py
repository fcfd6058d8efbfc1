"""Batches that carry a frozen backbone's maps in place of pixels. docs/recipes.md describes the cache."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from detectors.backbones.base import Features
from detectors.data.augment import Labels, Sample
from detectors.data.batch import Batch
from detectors.data.loader import Batches, Plan, on_canvas
from detectors.durations import duration
from detectors.errors import require
from detectors.model import Detector
from detectors.training.devices import autocast
from detectors.training.feature_store import Entry, FeatureStore

LEVELS = 255  # maps are stored in a byte, between each channel's least and greatest value
HEADER_BYTES = 4096  # of an entry, at most

T = TypeVar("T")


@contextmanager
def one_thread() -> Iterator[int]:
    """Gives the number of threads that PyTorch had."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield threads
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def map_on_all_cores(function: Callable[[int], T], images: Iterable[int]) -> list[T]:
    with one_thread() as threads:
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            return list(pool.map(function, images))
        finally:
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class FrozenBackbone:
    """Computes an image's maps alone and on one thread, so that neither its batch nor the cores change a bit."""

    model: Detector
    precision: torch.dtype

    @torch.no_grad()
    def compute(self, pixels: Tensor) -> Entry:
        """uint8 [1, 3, H, W] -> for each stride, uint8 codes [h, w, C] and float32 [2, C] that decode them."""
        with one_thread(), autocast(pixels.device, self.precision):
            maps = self._fastest.features(self.model.normalized(pixels))
        entry = {}
        for stride, x in maps.items():
            x = x[0].permute(1, 2, 0).float().contiguous()
            least = x.amin((0, 1))
            step = (x.amax((0, 1)) - least).clamp(min=1e-12) / LEVELS
            entry[f"codes{stride}"] = x.sub_(least).div_(step).round_().byte()
            entry[f"range{stride}"] = torch.stack([least, step])
        return entry

    @cached_property
    def _fastest(self) -> Detector:
        model = self.model
        return Detector(model.backbone.for_inference(self.precision).eval(), model.neck, model.head, model.layer_norm)

    @property
    def names(self) -> list[str]:
        """The tensors of an entry that the neck needs."""
        return [f"{kind}{stride}" for stride in self.model.neck.input_strides for kind in ("codes", "range")]

    def unpack(self, entries: list[Entry], batch_size: int) -> Features:
        """The blanks that fill a short batch get zeros."""
        features = {}
        for stride in self.model.neck.input_strides:
            maps = torch.empty(batch_size, *entries[0][f"codes{stride}"].shape, dtype=self.precision)
            maps[len(entries) :] = 0
            for row, entry in zip(maps, entries, strict=False):
                least, step = entry[f"range{stride}"].to(self.precision)
                torch.addcmul(least, row.copy_(entry[f"codes{stride}"]), step, out=row)
            features[stride] = maps.permute(0, 3, 1, 2)
        return features

    def key(self, pixels: Tensor) -> str:
        digest = hashlib.sha256(f"{self.fingerprint} {list(pixels.shape)}".encode())
        digest.update(pixels.permute(0, 2, 3, 1).numpy().data)
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> str:
        """Of the weights and the precision; and of the code and the CPU's kernels, through what they make of noise."""
        noise = torch.from_numpy(np.random.default_rng(0).integers(256, size=(1, 96, 128, 3), dtype=np.uint8))
        tensors = self.model.backbone.state_dict() | self.compute(noise.permute(0, 3, 1, 2))
        digest = hashlib.sha256(f"{self.precision} {torch.__version__}".encode())
        for name, x in tensors.items():
            digest.update(name.encode())
            digest.update(x.flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def seconds_each(self, canvas: Iterable[int]) -> float:
        blank = on_canvas([], canvas, 1)
        self.compute(blank)  # the first call on a canvas also builds its kernels
        began = time.perf_counter()
        self.compute(blank)
        return time.perf_counter() - began

    def entry_bytes(self, canvas: Iterable[int]) -> int:
        width, height = canvas
        channels = self.model.backbone.channels
        return HEADER_BYTES + sum(count * ((width // s) * (height // s) + 8) for s, count in channels.items())


class _View(NamedTuple):
    key: str
    labels: Labels


@dataclass(frozen=True, kw_only=True)
class CachedBatches(Batches):
    """Gives the same batches whether their maps are in the store or not."""

    backbone: FrozenBackbone
    store: FeatureStore
    known: dict[tuple[int, int], _View] = field(default_factory=dict)  # by image and view, so each is decoded once
    stored: set[tuple[int, int]] = field(default_factory=set)  # those that have room in the store

    def prepare(self, plans: Iterable[Plan], say: Callable[[str], None], should_stop: Callable[[], bool]) -> None:
        """Computes the maps that these batches need, sharing the work with any other process that needs them."""
        needed = defaultdict(set)
        for plan in plans:
            for image in plan.images:
                needed[image].add(self.view_of(image, plan.epoch))

        def describe(image: int) -> None:
            read = self.view_reader(image)
            for view in () if should_stop() else needed[image]:
                self._known(image, view, read)

        def compute(image: int) -> None:
            read = self.view_reader(image)
            for view in sorted(needed[image]):
                if (image, view) in self.stored and not should_stop():
                    self.store.fill(self.known[image, view].key, partial(self._compute, image, view, read))

        _ = self.backbone.fingerprint  # once, before the threads need it
        map_on_all_cores(describe, needed)
        views = sorted(self.known.items(), key=lambda item: item[0])
        sizes = {view.key: self.backbone.entry_bytes(self._canvas(image)) for (image, _), view in views}
        reserved = set(self.store.reserve(sizes))
        self.stored.update(place for place, view in views if view.key in reserved)
        say(self._summary(sizes, reserved))
        if new := [place for place, view in views if view.key in reserved and not self.store.has(view.key)]:
            seconds = self.backbone.seconds_each(self._canvas(new[0][0])) * len(new) / torch.get_num_threads()
            say(f"Computing {len(new):,} views' maps: about {duration(seconds)}, or less if jobs share the work.")
        map_on_all_cores(compute, needed)

    def load(self, plans: Iterable[Plan], workers: int = 0, pin_memory: bool = False) -> Iterator[Batch]:
        """Reading maps is a small part of a step, so it takes no workers."""
        return map(self.batch, plans)

    def batch(self, plan: Plan) -> Batch:
        views = {image: self.view_of(image, plan.epoch) for image in plan.images}

        def entry_of(image: int) -> Entry:
            read = self.view_reader(image)
            key = self._known(image, views[image], read).key
            return self.store.get(key, self.backbone.names, partial(self._compute, image, views[image], read))

        all_stored = self.stored.issuperset(views.items())
        entries = list(map(entry_of, views)) if all_stored else map_on_all_cores(entry_of, views)
        labels = [self.known[place].labels for place in views.items()]
        width, height = self.resize.canvases[plan.canvas]
        no_pixels = torch.empty(self.batch_size, 0, height, width, dtype=torch.uint8)
        if not entries:  # a process's share of a short batch
            entries = [self.backbone.compute(on_canvas([], (width, height), 1))]
        features = self.backbone.unpack(entries, self.batch_size)
        return Batch(no_pixels, *self.collate(labels, self.randoms(plan)), features)

    def _known(self, image: int, view: int, read: Callable[[int], Sample]) -> _View:
        if (image, view) not in self.known:
            sample = read(view)
            key = self.backbone.key(on_canvas([sample], self._canvas(image), 1))
            self.known[image, view] = _View(key, sample.without_pixels())
        return self.known[image, view]

    def _compute(self, image: int, view: int, read: Callable[[int], Sample]) -> Entry:
        pixels = on_canvas([read(view)], self._canvas(image), 1)
        changed = self.backbone.key(pixels) != self.known[image, view].key
        require(not changed, f"The image {self.dataset.image_ids[image]} has changed since this run began.")
        return self.backbone.compute(pixels)

    def _canvas(self, image: int) -> tuple[int, int]:
        width, height = self.resize.canvases[self.resize.canvas_of(self.dataset.sizes[image])].tolist()
        return width, height

    def _summary(self, sizes: dict[str, int], reserved: set[str]) -> str:
        if not reserved:
            return "The backbone's maps are not cached, so each step computes them."
        gigabytes = sum(sizes[key] for key in reserved) / 1e9
        text = (
            f"Note: the backbone's maps of {len(reserved):,} views are cached for all runs: {gigabytes:.1f} GB in "
            f"{self.store.folder}, which is safe to delete."
        )
        if len(reserved) < len(sizes):
            text += f" {len(sizes) - len(reserved):,} more do not fit within cache_gb or the disk, and slow each step."
        return text
