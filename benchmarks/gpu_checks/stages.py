"""The stages' cases, at full size and for a rehearsal. The most wanted come first, since time may run out."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpu_checks import ROOT
from gpu_checks.runner import Case

SMALL_BENCH = ["depth=18", "height=64", "width=64", "batch_size=1", "repeats=1", "classes=3"]
SMALL_RUN = [
    "data.limit=4",
    "neck.channels=32",
    "recipe.image_size=64",
    "recipe.batch_size=2",
    "recipe.max_steps=2",
    "recipe.for_heads.proposals=50",
    "recipe.for_heads.hidden=64",
]
LEAST_AP = 0.05  # far below what a pretrained ResNet-18 reaches, so it tells only whether anything was learned


class Setup(NamedTuple):
    """What the cases depend on."""

    rehearse: bool
    scratch: Path
    bundle: Path | None

    @property
    def device(self) -> str:
        return "cpu" if self.rehearse else "cuda"


def machine_case(setup: Setup) -> Case:
    """The first of every stage."""
    return Case("machine", "gpu_checks.machine:describe", {"device_name": setup.device}, seconds=120, required=True)


def heads(setup: Setup) -> list[Case]:
    models = [[f"head={name}"] for name in _choices("head")]
    models += [["head=retinanet", f"neck={name}"] for name in _choices("neck") if name != "fpn"]
    cases = []
    for overrides in models:
        arguments = {"overrides": overrides, "device_name": setup.device}
        cases.append(Case(overrides[-1], "gpu_checks.parity:compare_with_cpu", arguments, seconds=90))
    for precision, optimizer in (("float32", "adamw"), ("float16", "sgd")):
        overrides = [f"device={setup.device}", f"recipe.precision={precision}", f"recipe.optimizer={optimizer}"]
        arguments = {"overrides": overrides, "folder": str(setup.scratch / f"resume-{precision}")}
        cases.append(Case(f"resume-{precision}", "gpu_checks.commands:resume", arguments, seconds=120))
    return cases


def bench(setup: Setup) -> list[Case]:
    return [
        _bench(setup, "fcos", "train", compiled=True),
        _bench(setup, "fcos", "train,inference,latency,train_batch_2,parts", compiled=False),
        _bench(setup, "retinanet", "train,inference", compiled=False),
        _bench(setup, "ssd", "train,inference", compiled=False),
    ]


def bench_rcnn(setup: Setup) -> list[Case]:
    """Apart from `bench`, since there is time to compile only one head and its peer in a stage."""
    return [
        _bench(setup, "faster_rcnn", "train", compiled=True),
        _bench(setup, "faster_rcnn", "train,inference,latency,parts", compiled=False),
        _bench(setup, "guided_faster_rcnn", "train", compiled=False),  # the largest calls of `embedding_bag`
    ]


def profile(setup: Setup) -> list[Case]:
    cases = []
    for mode, seconds in (("eager", 90), ("compiled", 240)):
        for head in ("fcos", "faster_rcnn"):
            overrides = [f"device={setup.device}", f"heads=[{head}]", f"compile={mode == 'compiled'}"]
            arguments = {"overrides": overrides + (SMALL_BENCH if setup.rehearse else [])}
            cases.append(Case(f"{head}-{mode}", "gpu_checks.profiling:profile_step", arguments, seconds))
    return cases


def train(setup: Setup) -> list[Case]:
    cases: list[Case] = []
    for head, function in (("fcos", "train"), ("faster_rcnn", "train"), ("fcos", "train_torchvision")):
        overrides = [f"device={setup.device}", f"head={head}", "recipe=short"]
        if setup.rehearse:
            overrides += [*SMALL_RUN, f"workers={int(not cases)}"]  # a worker is slow to start, so one case has it
        arguments = {
            "overrides": overrides,
            "setup": setup,
            "least_ap": 0 if setup.rehearse else LEAST_AP,
        }
        name = head if function == "train" else f"{head}-torchvision"
        cases.append(Case(name, f"gpu_checks.commands:{function}", arguments, seconds=270))
    return cases


STAGES: dict[str, Callable[[Setup], list[Case]]] = {
    stage.__name__: stage for stage in (heads, bench, bench_rcnn, profile, train)
}


def _choices(group: str) -> list[str]:
    return sorted(file.stem for file in (ROOT / "configs" / group).glob("[!_]*.yaml"))


def _bench(setup: Setup, head: str, jobs: str, compiled: bool) -> Case:
    overrides = [f"device={setup.device}", f"heads=[{head}]", f"jobs=[{jobs}]", f"compile={compiled}"]
    arguments = {"overrides": overrides + (SMALL_BENCH if setup.rehearse else [])}
    if compiled:
        return Case(f"{head}-compiled", "gpu_checks.commands:bench", arguments, seconds=390)
    return Case(f"{head}-eager", "gpu_checks.commands:bench", arguments, seconds=150)
