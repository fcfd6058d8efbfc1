"""Opening the user's text files, and saying briefly what is wrong with them."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from detectors.errors import UserError

TOO_DEEP = "is nested too deeply to be read"


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with every kind of line end made a newline."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        if b"\0" in data:
            raise UserError(f"{path} is not a text file. Check that it is the file you meant.") from error
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line} is text in another encoding than UTF-8. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_comment(line: str) -> str:
    return re.sub(r"^\s*#.*|\s#\s.*", "", line) if "#" in line else line


def read_names(path: Path, names_a_file: Callable[[str], bool]) -> list[str]:
    """A list of files or ids, one a line. A # in a line that `names_a_file` starts no comment."""

    def name_in(line: str) -> str:
        return line.strip().strip('"').replace("\\", "/")  # Windows' "Copy as path" adds quotes

    lines = read_text(path).split("\n")
    lines = [line if "#" in line and names_a_file(name_in(line)) else without_comment(line) for line in lines]
    return list(filter(None, map(name_in, lines)))


def read_class_names(path: Path) -> list[str]:
    """One a line, so a blank line is kept. A class may be called # or #2, so a comment needs a space after its #."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    return "\n".join(line for line in lines if not line.startswith("# ")).rstrip().split("\n")


def read_json(path: Path, schema: Any, expected: str) -> Any:
    """Decode a file into `schema`, taking "3" and 3.0 for 3. `expected` describes the schema to the user."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except RecursionError as error:
        raise UserError(f"{path} {TOO_DEEP}.\nIt should hold {expected}.") from error
    except msgspec.DecodeError as error:
        reason = f"{error}{_text_at(error, text)}" if text.strip() else "the file is empty"
        raise UserError(f"{path}: {reason}.\nIt should hold {expected}.") from error


def _text_at(error: msgspec.DecodeError, text: str) -> str:
    """A byte offset is no help in a file of one long line, so quote what is there: often a NaN."""
    offset = re.search(r"byte (\d+)", str(error))
    if offset is None:
        return ""
    byte = int(offset[1])
    return f" near {text.encode()[max(byte - 40, 0) : byte + 20].decode(errors='ignore')!r}"
