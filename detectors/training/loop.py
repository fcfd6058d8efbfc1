"""The training loop."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from detectors.data.loader import Batches, Plan
from detectors.errors import UserError
from detectors.training import processes
from detectors.training.devices import clock
from detectors.training.recipe import Recipe
from detectors.training.step import Step

LOG_EVERY = 10  # steps between reads from the device
LEAST_POSITIVES_PER_OBJECT = 0.01  # chance alone gives fewer; the sparest assigners give about 1
OBJECTS_TO_JUDGE_BY = 300


@dataclass(frozen=True)
class Progress:
    """What the loop reports when it pauses."""

    step: int  # how many are finished
    values: dict[str, float]  # means since the last report
    seconds: float  # that those steps took
    validate: bool
    save: bool
    stop: bool


def fit(
    step: Step,
    batches: Batches,
    recipe: Recipe,
    start: int = 0,
    workers: int = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[Progress]:
    """Train from step `start` on. Pauses every few steps, and whenever it is time to validate, save or stop.
    `should_stop` is called once after each step."""
    device = step.model.device
    per_epoch = len(batches.in_order())
    total = recipe.total_steps(per_epoch)
    plans = _plans(batches, start, total)
    # Each process takes its share of every batch, filled up with blanks to whole accumulated parts.
    share_size = math.ceil(recipe.batch_size / processes.world_size() / recipe.accumulate) * recipe.accumulate
    shares = shares_of(batches, start, total)
    loaded = replace(batches, batch_size=share_size).load(shares, workers, pin_memory=device.type == "cuda")
    pending: list[dict[str, Tensor]] = []
    images = 0
    began = clock(device)
    for done, (plan, batch) in enumerate(zip(plans, loaded, strict=True), start + 1):
        lr = recipe.learning_rate(done - 1, total)
        pending.append(step(batch.to(device), lr))
        images += len(plan.images)
        validate = recipe.validates_after(done, per_epoch)
        stop = processes.anyone(should_stop())
        save = validate or stop or done % recipe.checkpoint_every == 0
        if save or done % LOG_EVERY == 0 or done <= start + 3:  # the first steps tell how long the run will take
            values = _read(pending, done)
            positives, objects = step.assigned.tolist()
            _check_positives(positives, objects, last=done == total)
            seconds = clock(device) - began
            values |= {"schedule/lr": lr, "speed/images_per_second": images / seconds}
            yield Progress(done, values, seconds, validate, save, stop)
            pending = []
            images = 0
            began = clock(device)


def shares_of(batches: Batches, start: int, total: int) -> Iterator[Plan]:
    """This process's images in each of the remaining steps."""
    own = slice(processes.rank(), None, processes.world_size())
    return (plan._replace(images=plan.images[own]) for plan in _plans(batches, start, total))


def _plans(batches: Batches, start: int, total: int) -> Iterator[Plan]:
    first_epoch, skip = divmod(start, len(batches.in_order()))
    epochs = map(batches.shuffled, itertools.count(first_epoch))
    return itertools.islice(itertools.chain.from_iterable(epochs), skip, skip + total - start)


def _check_positives(positives: float, objects: float, last: bool) -> None:
    """A head without positives learns only that everything is background, with a loss that falls nicely."""
    if (last or objects >= OBJECTS_TO_JUDGE_BY) and positives < LEAST_POSITIVES_PER_OBJECT * objects:
        raise UserError(
            f"The assigner found {positives:,.0f} positives for {objects:,.0f} objects, so nothing can be learnt.\n"
            "Check head.assigner, head.prior and recipe.image_size; `anchorlab assign` shows who learns what."
        )


def _read(pending: list[dict[str, Tensor]], last_step: int) -> dict[str, float]:
    """The means of the steps' values, in one transfer. Stops the run at the first that is not finite."""
    names = list(pending[0])
    table = torch.stack([value for values in pending for value in values.values()]).view(len(pending), -1).cpu()
    for step, row in enumerate(table.tolist(), last_step - len(pending) + 1):
        for name, value in zip(names, row, strict=True):
            if not math.isfinite(value):
                raise UserError(f"Training diverged: {name} is {value} at step {step}. Try a lower recipe.lr.")
    return dict(zip(names, table.double().mean(0).tolist(), strict=True))
