"""Opening the user's text files, and saying briefly what is wrong with them."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from detectors.errors import UserError

T = TypeVar("T")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_names(path: Path) -> list[str]:
    """A list of files or ids, one a line."""
    return [name.replace("\\", "/") for line in read_text(path).splitlines() if (name := line.strip())]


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
