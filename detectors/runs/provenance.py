"""Hashes of what decides a run besides its config: the code, the data and the starting weights."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import detectors
from detectors.building import foreign_targets, locate
from detectors.data import Dataset
from detectors.data.fingerprint import pixel_fingerprint
from detectors.files import file_digest

Fingerprints = dict[str, dict[str, str]]
"""`data` and `pixels` by split, `starting_weights` by key, and the user's `modules` by name."""

PACKAGE = Path(detectors.__file__).resolve().parent
LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


@cache
def code_hash() -> str:
    digest = hashlib.sha256()
    for source in sorted(PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def data_fingerprints(**splits: Dataset) -> Fingerprints:
    return {
        "data": {split: dataset.fingerprint() for split, dataset in splits.items()},
        "pixels": {split: pixel_fingerprint(dataset) for split, dataset in splits.items()},
    }


def weight_digests(files: Mapping[str, Any]) -> dict[str, str]:
    """Of those that are files. One that has since been deleted is left out: a started run no longer needs it."""
    paths = {key: Path(str(file)).expanduser() for key, file in files.items() if file}
    return {key: file_digest(path) for key, path in paths.items() if path.is_file()}


def module_digests(config: Mapping[str, Any]) -> dict[str, str]:
    """Of each module outside the package that the config names, and of the user's modules that those import.
    Comments and layout do not count."""
    waiting = []
    for target in foreign_targets(config):
        module = target.rpartition(".")[0]
        waiting += [module, getattr(locate(target, "config"), "__module__", module)]
    digests: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        source = None if name in digests else _source_of(name)
        if source is None or source.is_relative_to(PACKAGE):
            continue
        tree = ast.parse(source.read_bytes())
        digests[name] = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]
        package = name if source.stem == "__init__" else name.rpartition(".")[0]
        waiting += filter(_is_the_users, _imports(tree, package))
    return dict(sorted(digests.items()))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """The names that may be modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield module
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _is_the_users(name: str) -> bool:
    """Judged by its top-level package, so that no library is imported to find out."""
    top = name.partition(".")[0]
    spec = None if top in sys.stdlib_module_names else _spec_of(top)
    places = [spec.origin] if spec and spec.origin else (spec and spec.submodule_search_locations) or []
    return any(not any(map(Path(place).resolve().is_relative_to, LIBRARY_FOLDERS)) for place in places)


def _source_of(name: str) -> Path | None:
    spec = _spec_of(name)
    return Path(spec.origin).resolve() if spec and spec.origin and spec.origin.endswith(".py") else None


def _spec_of(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except (ImportError, AttributeError, ValueError):
        return None
