"""What an offline machine needs besides the checkout: wheels, ImageNet weights and a data set."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

from gpu_checks import ROOT

WHEELS = "wheels"
WEIGHTS = "resnet18.safetensors"
DATA = "data.tar.gz"

# Too large to carry, or part of the usual PyTorch image. The other dependencies travel as wheels.
PREINSTALLED = {
    "filelock",
    "fonttools",
    "huggingface-hub",
    "jinja2",
    "lxml",
    "matplotlib",
    "numpy",
    "packaging",
    "pillow",
    "pyyaml",
    "rich",
    "safetensors",
    "scipy",
    "tensorboard",
    "torch",
    "torchvision",
    "tqdm",
}
PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 35)] + ["manylinux2014_x86_64"]
LATIN_FONT = "NotoSans[wght].ttf"


def is_packed(bundle: Path) -> bool:
    return (bundle / DATA).is_file()  # written last


def pack(bundle: Path, data: Path, python: str) -> None:
    if not data.is_dir():
        raise NotADirectoryError(f"{data} is not a folder. Give --pack the root of a COCO-format data set.")
    (bundle / DATA).unlink(missing_ok=True)
    for old in (bundle / WHEELS).glob("*.whl"):
        old.unlink()
    _pack_wheels(bundle / WHEELS, python)
    _pack_weights(bundle / WEIGHTS)
    partial = bundle / f"{DATA}.partial"
    with tarfile.open(partial, "w:gz", dereference=True) as archive:
        archive.add(data, arcname="data")
    partial.replace(bundle / DATA)
    size = sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())
    print(f"{bundle}: {size / 2**20:.1f} MiB, for Python {python} on x86-64 Linux")


def install_wheels(bundle: Path, site: Path) -> Path:
    """Install into the folder `site` those of the bundle's packages that this Python lacks."""
    wheels = (bundle / WHEELS).glob("*.whl")
    lacking = [wheel for wheel in wheels if not any(metadata.distributions(name=wheel.name.partition("-")[0]))]
    if lacking:
        _pip("install", "--no-index", "--no-compile", "--root-user-action=ignore", "--target", site, *lacking)
    return site


def unpack_data(bundle: Path, folder: Path) -> Path:
    """The data set's root, under `folder`."""
    if not (folder / "data").exists():
        shutil.unpack_archive(bundle / DATA, folder, filter="data")
    return folder / "data"


def packages_to_carry(requirements: Iterable[str]) -> set[str]:
    """The names of these requirements and of all that they need, without what is preinstalled."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    names = set()
    for requirement in map(Requirement, requirements):
        name = canonicalize_name(requirement.name)
        if name not in PREINSTALLED and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            names |= {name, *packages_to_carry(metadata.requires(name) or [])}
    return names


def _pack_wheels(folder: Path, python: str) -> None:
    """At the versions that are installed here."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pure: list[str] = []
    compiled: list[str] = []
    for name in sorted(packages_to_carry(project["dependencies"])):
        package = metadata.distribution(name)
        is_pure = "none-any" in (package.read_text("WHEEL") or "")
        (pure if is_pure else compiled).append(f"{name}=={package.version}")
    _pip("wheel", "--wheel-dir", folder, *pure)  # Hydra's parser is published only as source
    platforms = [f"--platform={platform}" for platform in PLATFORMS]
    _pip("download", "--only-binary=:all:", f"--python-version={python}", *platforms, "--dest", folder, *compiled)
    for wheel in folder.glob("manimgx_fonts*.whl"):
        _drop_other_fonts(wheel)


def _drop_other_fonts(wheel: Path) -> None:
    """Those for other scripts would add half to the bundle, and serve only the captions of TensorBoard's pictures."""
    with ZipFile(wheel) as whole:
        members = [(member, whole.read(member)) for member in whole.infolist()]
    with ZipFile(wheel, "w") as smaller:
        for member, content in members:
            path = Path(member.filename)
            if path.suffix not in (".ttf", ".ttc", ".otf") or path.name == LATIN_FONT:
                smaller.writestr(member, content)


def _pack_weights(file: Path) -> None:
    """Kernels in float16, which halves the file. BatchNorm's statistics stay exact."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file, save_file

    state = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))
    save_file({name: x.astype("float16") if x.ndim > 1 else x for name, x in state.items()}, file)
    file.chmod(0o644)


def _pip(command: str, *arguments: str | Path) -> None:
    options = ["--quiet", "--no-deps", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)
