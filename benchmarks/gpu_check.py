"""Check and time Anchorlab on a GPU, in stages of under 8 minutes. docs/performance.md describes them.

    python benchmarks/gpu_check.py --pack DATA     where there is a network: write the bundle
    python benchmarks/gpu_check.py OUT [STAGE...]  on the GPU, which needs none
    python benchmarks/gpu_check.py --rehearse      every stage, small, on a CPU

This process imports only the standard library, since the rest may have to come from the bundle.
"""

import argparse
import os
import signal
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from gpu_checks import ROOT, bundle
from gpu_checks.runner import run_stage
from gpu_checks.stages import STAGES, Setup, machine_case

STAGE_SECONDS = 460


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", nargs="?", type=Path, default=ROOT / "runs/gpu_check", help="the results' folder")
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)}; all by default")
    parser.add_argument("--cases", default="*", metavar="GLOB", help="run only the cases with such names")
    parser.add_argument("--seconds", type=float, default=STAGE_SECONDS, help="the time limit of a stage")
    parser.add_argument("--rehearse", action="store_true", help="run small, on a CPU")
    parser.add_argument("--bundle", type=Path, help="the bundle's folder; gpu_bundle in the checkout by default")
    parser.add_argument("--pack", type=Path, metavar="DATA", help="write the bundle, with this COCO-format data set")
    parser.add_argument("--python", default="3.12", help="with --pack: the version of Python on the GPU's machine")
    arguments = parser.parse_intermixed_args()
    if str(arguments.out) in STAGES:
        parser.error(f"give the results' folder before the stages, as in: runs/gpu_check {arguments.out}")
    if unknown := set(arguments.stages) - STAGES.keys():
        parser.error(f"{min(unknown)} is not a stage. Choose from {', '.join(STAGES)}.")
    if arguments.bundle and not arguments.pack and not bundle.is_packed(arguments.bundle):
        parser.error(f"{arguments.bundle} holds no bundle. Write one with --pack DATA.")
    arguments.bundle = (arguments.bundle or ROOT / "gpu_bundle").resolve()
    return arguments


def run_stages(arguments: argparse.Namespace, scratch: Path) -> bool:
    """Returns whether every case passed."""
    setup = Setup(arguments.rehearse, scratch, arguments.bundle if bundle.is_packed(arguments.bundle) else None)
    stages = {}
    for name in arguments.stages or STAGES:
        if cases := [case for case in STAGES[name](setup) if fnmatchcase(case.name, arguments.cases)]:
            stages[name] = [machine_case(setup), *cases]
    if not stages:
        sys.exit(f"error: no case of these stages is named {arguments.cases}.")

    paths = [str(ROOT)]
    if setup.bundle:
        paths.append(str(bundle.install_wheels(setup.bundle, scratch / "site")))
    sys.path[1:1] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])])
    os.environ["HF_HUB_OFFLINE"] = "1"
    if setup.rehearse:  # compiling takes minutes at any size, so the compiled cases run eagerly
        os.environ["TORCHDYNAMO_DISABLE"] = "1"

    arguments.out.mkdir(parents=True, exist_ok=True)
    prefix = "rehearsal" if setup.rehearse else "gpu"
    passed = [
        run_stage(cases, arguments.out / f"{prefix}-{name}.json", arguments.seconds) for name, cases in stages.items()
    ]
    return all(passed)


def main() -> None:
    arguments = parse_arguments()
    if arguments.pack:
        sys.path.insert(1, str(ROOT))
        bundle.pack(arguments.bundle, arguments.pack, arguments.python)
        return
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the worker is ended too
        signal.signal(number, signal.default_int_handler)
    with TemporaryDirectory(prefix="gpu_check") as scratch:
        passed = run_stages(arguments, Path(scratch))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
