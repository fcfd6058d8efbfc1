"""Hashes of the image files, which tell two sets apart when their labels are the same."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from detectors.cache import cache_folder
from detectors.data.dataset import Dataset
from detectors.errors import UserError
from detectors.files import replacing

Stamp = tuple[int, int, int]  # a file's size, mtime and ctime; no copy or archive can set the last
Remembered = dict[bytes, tuple[Stamp, int]]  # by path, with the digest
UNREADABLE = 0
CLOCK_TICK = 2 * 10**9  # ns; a file that is newer than this could change again and keep its stamp
THREADS = 8


def pixel_fingerprint(dataset: Dataset) -> str:
    """The same for a moved or copied set, and another once any image file differs. Generated images follow from their
    settings, so they take the labels' fingerprint."""
    digests = image_digests(dataset)
    return hashlib.sha256(digests.astype("<i8").tobytes()).hexdigest()[:16] if len(digests) else dataset.fingerprint()


def image_digests(dataset: Dataset) -> NDArray[np.int64]:
    """[I] a hash of each image file, or empty for generated images. A file is read again only once it has changed."""
    if dataset.image_folder is None or dataset.file_names is None:
        return np.zeros(0, np.int64)
    folder = dataset.image_folder.absolute()
    paths = [os.fsencode(folder / name) for name in dataset.file_names.tolist()]
    record = cache_folder() / "digests" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    with ExitStack() as stack:
        remembered: Remembered = {}
        with suppress(OSError, msgspec.DecodeError):  # a missing, damaged or read-only cache only costs time
            record.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(record.with_suffix(".lock")))  # so that a sweep's jobs read each file once
            remembered = msgspec.msgpack.decode(record.read_bytes(), type=Remembered)
        digests, learned = _digests(paths, remembered)
        if learned:
            with suppress(UserError), replacing(record) as partial:
                partial.write_bytes(msgspec.msgpack.encode(remembered | learned))
    return np.array(digests, np.int64)


def _digests(paths: list[bytes], remembered: Remembered) -> tuple[list[int], Remembered]:
    """Each file's digest, and the new ones that are safe to remember."""
    settled = time.time_ns() - CLOCK_TICK
    stamps = {path: _stamp(path) for path in paths}
    stale = [path for path, stamp in stamps.items() if path not in remembered or remembered[path][0] != stamp]
    with ThreadPoolExecutor(THREADS) as pool:
        fresh = dict(zip(stale, pool.map(_digest, stale), strict=True))
    learned = {
        path: (stamps[path], digest)
        for path, digest in fresh.items()
        if digest != UNREADABLE and stamps[path][-1] < settled
    }
    return [fresh[path] if path in fresh else remembered[path][1] for path in paths], learned


def _stamp(path: bytes) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116, a Path for each of COCO's files would double the time
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(path: bytes) -> int:
    try:
        with Path(os.fsdecode(path)).open("rb") as file:
            return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)
    except OSError:
        return UNREADABLE
