"""The files of the feature cache: one for each view of an image, shared by every run on this machine."""

import logging
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from detectors.cache import cache_folder
from detectors.errors import require
from detectors.ranges import check_range

Entry = dict[str, Tensor]
SUFFIX = ".safetensors"
SPARE_BYTES = 2 * 10**9  # of the disk that the cache leaves free, so that runs can still save

log = logging.getLogger("anchorlab")


@dataclass
class FeatureStore:
    """Tensors by key, within `capacity` bytes.

    Room for an entry is reserved first, as an empty file of its size, so parallel runs cannot pass the capacity
    together. Every tensor is checked as it is read, and one that fails is computed again. No failure of the disk
    stops a run.
    """

    folder: Path
    capacity: int
    lease: BaseFileLock | None = None  # held while this run needs its entries, which a file beside it lists

    @staticmethod
    def in_cache(gigabytes: float) -> "FeatureStore":
        require(type(gigabytes) in (int, float), f"cache_gb={gigabytes} must be a number.")
        check_range("cache_gb", gigabytes, 0, 100_000)
        return FeatureStore(cache_folder() / "features", int(gigabytes * 1e9))

    def reserve(self, sizes: Mapping[str, int]) -> list[str]:
        """Makes room for as many of these entries as fit, by deleting the least recently used that no live run
        needs. Returns their keys."""
        if not self.capacity:
            return []
        try:
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "locks" / "all"):
                return self._reserve(sizes)
        except OSError as error:
            log.warning(f"Note: {self.folder} cannot be written ({error.strerror}). Set ANCHORLAB_CACHE to a folder.")
            return []

    def _reserve(self, sizes: Mapping[str, int]) -> list[str]:
        with os.scandir(self.folder) as files:
            stored = {file.name.removesuffix(SUFFIX): file.stat() for file in files if file.name.endswith(SUFFIX)}
        on_disk = sum(getattr(file, "st_blocks", file.st_size // 512) * 512 for file in stored.values())
        room = min(self.capacity, on_disk + shutil.disk_usage(self.folder).free - SPARE_BYTES)
        self.release()
        kept = self._leased() & stored.keys()
        room -= sum(stored[key].st_size for key in kept)
        own = sorted(sizes, key=lambda key: key not in stored)
        others = sorted(stored.keys() - sizes.keys(), key=lambda key: -stored[key].st_mtime)
        for key in [key for key in (*own, *others) if key not in kept]:
            room -= sizes[key] if key in sizes else stored[key].st_size
            if room >= 0:
                kept.add(key)
        for key in stored.keys() - kept:
            self._path(key).unlink(missing_ok=True)
        reserved = [key for key in sizes if key in kept]
        for key in reserved:
            self._path(key).touch()
            if key not in stored:
                os.truncate(self._path(key), sizes[key])
        self.lease = FileLock(self.folder / "locks" / f"{uuid.uuid4().hex}.lease", thread_local=False)
        self.lease.acquire()
        Path(self.lease.lock_file).with_suffix(".keys").write_text("\n".join(reserved))
        return reserved

    def _leased(self) -> set[str]:
        """The keys that live runs have reserved."""
        keys = set()
        for listing in (self.folder / "locks").glob("*.keys"):
            try:
                with FileLock(listing.with_suffix(".lease"), blocking=False):
                    listing.unlink()
                listing.with_suffix(".lease").unlink(missing_ok=True)
            except Timeout:
                keys |= set(listing.read_text().split())
        return keys

    def release(self) -> None:
        """Lets other runs delete this one's entries."""
        if self.lease:
            self.lease.release()

    def has(self, key: str) -> bool:
        return self._read(key, ()) is not None

    def fill(self, key: str, compute: Callable[[], Entry]) -> None:
        """Computes a reserved entry, unless it is there or another process is at it."""
        with suppress(Timeout, OSError):
            if not self.has(key):
                with self._lock(key).acquire(blocking=False):
                    if not self.has(key):
                        self._write(key, compute())

    def get(self, key: str, names: Collection[str], compute: Callable[[], Entry]) -> Entry:
        """At least these tensors of an entry. One that has no room is computed each time."""
        if not self.capacity:
            return compute()
        entry = self._read(key, names)
        if entry is None and self._path(key).exists():
            with suppress(OSError), self._lock(key):
                entry = self._read(key, names)
                if entry is None:
                    entry = compute()
                    self._write(key, entry)
        return entry or compute()

    def _read(self, key: str, names: Collection[str]) -> Entry | None:
        try:
            with safe_open(self._path(key), "pt") as file:
                checksums = file.metadata() or {}
                entry = {name: file.get_tensor(name).clone() for name in names}  # or it would follow the file
        except (OSError, RuntimeError, SafetensorError):
            return None
        return entry if all(checksums.get(name) == _checksum(key, x) for name, x in entry.items()) else None

    def _write(self, key: str, entry: Entry) -> None:
        """In place, since the room is reserved. The header goes last, so a half-written file is not even opened."""
        content = memoryview(save(entry, {name: _checksum(key, x) for name, x in entry.items()}))
        with self._path(key).open("rb+") as file:
            file.truncate(len(content))
            file.seek(8)
            file.write(content[8:])
            file.seek(0)
            file.write(content[:8])

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}{SUFFIX}"

    def _lock(self, key: str) -> FileLock:
        """Entries share a few locks, which the system releases however a process ends."""
        return FileLock(self.folder / "locks" / key[:2])


def _checksum(key: str, x: Tensor) -> str:
    return str(zlib.crc32(x.numpy().data, zlib.crc32(f"{key} {x.dtype} {list(x.shape)}".encode())))
