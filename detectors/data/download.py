"""The official archives of COCO and Pascal VOC."""

from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

from detectors.errors import UserError, choose, first_line

_COCO, _VOC = "http://images.cocodataset.org", "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007"
ARCHIVES: dict[str, dict[str, str | None]] = {  # address -> MD5; a zip file carries checksums of its own
    "coco": {
        f"{_COCO}/annotations/annotations_trainval2017.zip": None,
        f"{_COCO}/zips/val2017.zip": None,
        f"{_COCO}/zips/train2017.zip": None,
    },
    "voc": {
        f"{_VOC}/VOCtrainval_06-Nov-2007.tar": "c52e279531787c972589f7e41ab4ae64",
        f"{_VOC}/VOCtest_06-Nov-2007.tar": "b6e924de25625d8de591ea690078ad9f",
    },
}


def download(name: str, parent: Path, mirror: str | None = None, say: Callable[[str], None] = print) -> Path:
    """Unpack a set into `parent / name`, skipping the archives that an earlier call finished.

    Args:
        mirror: the address of a folder that holds the same archives.
    """
    archives, root = choose("name", name, ARCHIVES), parent / name
    from torchvision.datasets.utils import download_and_extract_archive

    root.mkdir(parents=True, exist_ok=True)
    for address, md5 in archives.items():
        archive = address.rpartition("/")[2]
        address, done = f"{mirror.rstrip('/')}/{archive}" if mirror else address, root / f".{archive}.done"
        say(f"{archive} is already unpacked." if done.exists() else f"Fetching {address}")
        if done.exists():
            continue
        try:
            # torchvision would take a half-fetched archive for a whole one, so none is left lying about.
            with TemporaryDirectory(prefix=".download-", dir=root) as scratch:
                download_and_extract_archive(address, scratch, root, md5=md5)
        except (OSError, HTTPException, RuntimeError, ValueError, BadZipFile) as error:
            raise UserError(
                f"Cannot fetch {address}: {first_line(error)}\nRun the command again, or give mirror=ADDRESS."
            ) from error
        done.touch()
    return root
