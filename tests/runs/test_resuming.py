"""A run that is interrupted anywhere ends as one that was not. These run in this process; test_sweeps kills others."""

import errno
import itertools
import json
import shlex
from pathlib import Path

import pytest
import torch
from helpers import TINY, make_model
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

from detectors.cli.config import compose
from detectors.data.loader import Batches
from detectors.errors import Stopped, UserError
from detectors.reports.tensorboard import TensorBoard
from detectors.runs.checkpoints import BEST, LAST, PREVIOUS, Checkpoint
from detectors.runs.run_folder import RunFolder
from detectors.training.monitor import Monitor
from detectors.training.run import Run
from detectors.training.step import Step
from detectors.training.store import Store

SHORT = ["head=ssd", *TINY, "data.limit=12", "recipe.checkpoint_every=2", "recipe.augment.crop=true"]  # 2 x 3 steps


class Listener(Monitor):
    def __init__(self):
        self.lines = []

    def say(self, text):
        self.lines.append(text)


def train(folder, *overrides, stop_after=None, monitors=()):
    steps = itertools.count(1)
    run = Run(compose([*SHORT, *overrides, f"output_dir={folder}"]), torch.device("cpu"), monitors)
    return run.train(lambda: next(steps) == stop_after)


def outcome(folder):
    validations = json.loads((folder / "history.json").read_text())["validation"]
    return (
        (folder / "detections.json").read_text(),
        validations,
        Checkpoint.load(folder).step,
        Checkpoint.load(folder / BEST).step,
    )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder)
    assert len(outcome(folder)[0]) > 1000
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["best.pt", "last.pt"]
    return outcome(folder)


def stop(folder, step, **options):
    with pytest.raises(Stopped, match=f"after step {step}"):
        train(folder, stop_after=step, **options)


@pytest.mark.parametrize("step", [1, 3, 5, 6])
def test_a_stopped_run_resumes_exactly_and_draws_one_line(tmp_path, unbroken, step):
    stop(tmp_path, step, monitors=[TensorBoard()])
    assert train(tmp_path, "workers=1", monitors=[TensorBoard()])["resumed_from"] == step
    assert outcome(tmp_path) == unbroken
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Scalars("val/AP")] == [3, 6]
    steps = [event.step for event in events.Scalars("loss/total")]
    assert steps == sorted(set(steps))


class Death(BaseException):
    pass


def test_dying_at_any_rename_loses_nothing(tmp_path, unbroken, monkeypatch):
    """Every file comes into being by a rename, so these are all the states that a kill can leave."""
    rename = Path.replace
    for moment in itertools.count():
        folder, renames = tmp_path / str(moment), itertools.count()

        def dying(source, target, moment=moment, renames=renames):
            if next(renames) == moment:
                raise Death
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            try:
                train(folder)
                break
            except Death:
                pass
        train(folder)
        assert outcome(folder) == unbroken, moment
    assert moment > 15


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, unbroken, damage):
    stop(tmp_path, 5)
    content = bytearray((tmp_path / LAST).read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / LAST).write_bytes(content[:1000] if damage == "cut" else content)
    listener = Listener()
    assert train(tmp_path, monitors=[listener])["resumed_from"] == 4
    assert any("last.pt is damaged" in line for line in listener.lines)
    assert outcome(tmp_path) == unbroken


@pytest.mark.parametrize("name", ["history.json", "run.json", "config.yaml"])
def test_a_cut_file_is_restored_from_the_checkpoint(tmp_path, unbroken, name):
    stop(tmp_path, 5)
    (tmp_path / name).write_text((tmp_path / name).read_text()[:150])
    assert train(tmp_path)["resumed_from"] == 5
    assert outcome(tmp_path) == unbroken
    assert RunFolder(tmp_path).record()["pixels"] and RunFolder(tmp_path).read("config.yaml")["seed"] == 0


def test_metrics_that_cannot_be_read_are_made_again(tmp_path, unbroken):
    first = train(tmp_path)
    (tmp_path / "metrics.json").write_text("[" * 100_000)
    assert train(tmp_path) == first | {"resumed_from": 6}
    assert outcome(tmp_path) == unbroken


def test_a_fault_in_the_data_saves_the_steps_before_it(tmp_path, unbroken, monkeypatch):
    batch = Batches.batch

    def failing(self, plan):
        if self.augment.crop and plan.epoch == 1 and next(batches) == 2:
            raise UserError("An image has gone.")
        return batch(self, plan)

    batches = itertools.count(1)
    with monkeypatch.context() as patch:
        patch.setattr(Batches, "batch", failing)
        with pytest.raises(UserError, match="has gone"):
            train(tmp_path, "recipe.checkpoint_every=100")
    assert train(tmp_path)["resumed_from"] == 4
    assert outcome(tmp_path) == unbroken


def test_a_full_disk_under_tensorboard_ends_only_its_curves(tmp_path, unbroken, monkeypatch):
    writes, warnings = itertools.count(), []

    def fill(writer, record):
        if next(writes) > 10:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordWriter, "write", fill)
    train(tmp_path, monitors=[TensorBoard(warnings.append)])
    assert outcome(tmp_path) == unbroken
    assert len(warnings) == 1 and "No space left" in warnings[0]


def test_a_full_disk_keeps_both_checkpoints(tmp_path, unbroken, monkeypatch):
    stop(tmp_path, 3)

    def fill(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        with pytest.raises(UserError, match=r"\.pt: No space left"):
            train(tmp_path)
    assert [Checkpoint.load(tmp_path / name).step for name in (LAST, PREVIOUS)] == [3, 2]
    train(tmp_path)
    assert outcome(tmp_path) == unbroken


@pytest.mark.parametrize(
    ("step", "message"), [(3, "weights are not finite at step 3"), (5, "loss/class is nan at step 6")]
)
def test_divergence_is_named_and_never_saved(tmp_path, monkeypatch, step, message):
    call, steps = Step.__call__, itertools.count(1)

    def poisoning(self, batch, lr):
        values = call(self, batch, lr)
        if next(steps) == step:
            next(self.model.parameters()).data.fill_(torch.nan)
        return values

    monkeypatch.setattr(Step, "__call__", poisoning)
    with pytest.raises(UserError, match=message):
        train(tmp_path)
    kept = Checkpoint.load(tmp_path)
    assert kept.step == step - 1 and all(weight.isfinite().all() for weight in kept.weights.values())


def test_running_out_of_memory_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(Step, "terms", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UserError, match=r"recipe\.accumulate=2"):
        train(tmp_path)
    monkeypatch.undo()
    assert train(tmp_path, "recipe.accumulate=3")["resumed_from"] == 0  # the same run, though 3 does not divide 4


def test_a_folder_in_use_is_refused(tmp_path):
    with Store(RunFolder(tmp_path)).locked(wait=0), pytest.raises(UserError, match="Another process is training"):
        train(tmp_path)


def test_a_key_added_by_an_upgrade_keeps_its_old_meaning(tmp_path, unbroken):
    """Its new default is true here, and its absence means false."""
    stop(tmp_path, 1)
    config, record = tmp_path / "config.yaml", tmp_path / "run.json"
    config.write_text(config.read_text().replace("    colour: false\n", ""))
    with pytest.raises(UserError, match=r"recipe\.augment\.colour=unset"):
        train(tmp_path)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"code": "older"}))
    listener = Listener()
    assert train(tmp_path, "recipe.augment.colour=true")["resumed_from"] == 1
    assert outcome(tmp_path) == unbroken
    train(tmp_path, "recipe.augment.colour=true", monitors=[listener])
    assert "other code" in listener.lines[0]


def test_a_refusal_tells_how_to_finish_a_run_with_its_own_settings(tmp_path, unbroken, call):
    stop(tmp_path / "my run", 2)
    with pytest.raises(SystemExit, match="head=ssd, not fcos") as refusal:
        call("train", "output_dir=my run")
    command = shlex.split(refusal.value.code.rpartition("python train.py")[2])
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", str(threads))
        assert "Resuming after step 2" in call("train", *command, "test.batch_size=8").err
        assert "Skipping" in call("train", f"resume={tmp_path}").err
    assert outcome(tmp_path / "my run") == unbroken

    config = tmp_path / "my run/config.yaml"
    config.write_text(config.read_text().replace("detectors.data.generate_shapes", "os.mkdir"))
    with pytest.raises(SystemExit, match=r"would run os\.mkdir"):
        call("train", *command)


@pytest.mark.parametrize(
    ("head", "classes", "fresh"),
    [
        ("fcos", ["rectangle", "ellipse", "triangle", "diamond"], set()),
        ("fcos", ["a", "b", "c", "d"], {"head.predictor.class_output"}),
        ("faster_rcnn", ["a", "b"], {"head.roi.class_output", "head.roi.box_output"}),
    ],
)
def test_fine_tuning_keeps_all_but_the_class_layers(tmp_path, head, classes, fresh):
    config = compose([*SHORT, f"head={head}"])
    weights = {
        key: torch.full_like(x, 0.01)
        for key, x in make_model(f"head={head}", classes=len(classes)).state_dict().items()
    }
    Checkpoint(config, classes, 9, weights, {}).save(tmp_path / "source.pt")
    train(tmp_path / "run", f"head={head}", f"init_from={tmp_path}/source.pt", "recipe.max_steps=1", "recipe.lr=1e-8")
    tuned = Checkpoint.load(tmp_path / "run").weights
    assert {key.rpartition(".")[0] for key, x in tuned.items() if (x - 0.01).abs().max() > 1e-6} == fresh
    for other in ("backbone.depth=18", "backbone.width=8"):
        with pytest.raises(UserError, match="trained with backbone=tiny"):
            train(tmp_path / "other", other, f"init_from={tmp_path}/source.pt")
