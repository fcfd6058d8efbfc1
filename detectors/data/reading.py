"""What all readers share: opening the user's files, and saying briefly what is wrong with them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from detectors.errors import UserError

SPLIT_NAMES = {"train": ("train",), "val": ("val", "valid"), "test": ("test",)}
"""What each split may be called on disk."""

T = TypeVar("T")


def checked_root(split: str, root: str | Path, limit: int | None) -> Path:
    """Check the arguments that every reader takes, and return the root as an absolute path."""
    if split not in SPLIT_NAMES:
        raise UserError(f"There is no split {split!r}. Choose one of: {', '.join(SPLIT_NAMES)}.")
    if limit is not None and limit < 1:
        raise UserError(f"data.limit is {limit}. Give 1 or more images, or null for all.")
    folder = Path(root).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Set data.root to the folder that holds the data set.")
    return folder


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_json(path: Path, schema: type[T], expected: str) -> T:
    """Decode a file into `schema`, taking "3" and 3.0 for 3. `expected` describes the schema to the user."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: {error}.\nIt should hold {expected}.") from error
    except msgspec.DecodeError as error:
        raise UserError(f"{path}: {error}{_text_at(error, text)}.\nIt should hold {expected}.") from error


def _text_at(error: msgspec.DecodeError, text: str) -> str:
    """A byte offset is no help in a file of one long line, so quote what is there: often a NaN."""
    offset = re.search(r"byte (\d+)", str(error))
    if offset is None:
        return ""
    byte = int(offset[1])
    return f" near {text.encode()[max(byte - 40, 0) : byte + 20].decode(errors='ignore')!r}"


def repeated(values: Iterable[T]) -> list[T]:
    return [value for value, count in Counter(values).items() if count > 1]


def some_of(values: Sequence[object], shown: int = 5) -> str:
    """'a, b, c, d, e and 7 more'."""
    rest = f" and {len(values) - shown} more" if len(values) > shown else ""
    return ", ".join(map(str, values[:shown])) + rest
