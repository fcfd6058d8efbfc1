"""Real processes: killed, interrupted, crashed, doubled and launched."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import hydra
import psutil
import pytest
import torch
from helpers import ROOT, TINY, run

from detectors.cli.config import CONFIGS
from detectors.runs.checkpoints import Checkpoint

LONGER = [*TINY, "data.limit=28", "recipe.epochs=5", "recipe.validate_every=5", "recipe.checkpoint_every=3"]
ENDLESS = [*TINY, "recipe.epochs=100000", "recipe.validate_every=100000", "recipe.checkpoint_every=100000"]
# A suite that runs in the background or under nohup ignores these two, and its children would too.
HEEDING_SIGNALS = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def start():
    started = []

    def start(*arguments, **options):
        command = [sys.executable, ROOT / "train.py", *arguments]
        streams = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        command = [sys.executable, "-c", HEEDING_SIGNALS, *command]
        started.append(subprocess.Popen(command, **streams, text=True, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def jobs_of(parent):
    """They are forked from a server, which is the sweep's child."""
    return [job for child in children_of(parent.pid) for job in children_of(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_killed_sweep_resumes_exactly(tmp_path, start):
    sweep = ["-m", "head=ssd,faster_rcnn", *LONGER, "parallel=1", f"output_dir={tmp_path}"]
    job = tmp_path / "head=faster_rcnn"
    parent = start(*sweep)
    wait_until((job / "checkpoints/previous.pt").exists)
    (child,) = jobs_of(parent)
    parent.kill()
    parent.communicate()
    wait_until(lambda: not is_running(child))
    assert not (job / "metrics.json").exists()

    assert "Skipping" in run("train", *sweep).stderr
    run("train", "head=faster_rcnn", *LONGER, f"output_dir={tmp_path}/unbroken")
    assert 0 < metrics(job)["resumed_from"] < 35
    assert (job / "detections.json").read_text() == (tmp_path / "unbroken/detections.json").read_text() != "[]"


@pytest.mark.parametrize(
    ("arguments", "send", "number"),
    [
        (["workers=1"], os.killpg, signal.SIGINT),  # as a terminal does
        (["workers=1"], os.killpg, signal.SIGTERM),  # as a scheduler does
        (["-m", "seed=0,1", "processes=2", "parallel=1"], os.kill, signal.SIGTERM),
    ],
)
def test_a_signal_saves_first(tmp_path, start, arguments, send, number):
    process = start(*arguments, *ENDLESS, f"output_dir={tmp_path}")
    next(line for line in process.stderr if "Expected time" in line)
    send(process.pid, number)
    said = process.stderr.read()
    assert process.wait() == 130 and "Traceback" not in said
    (checkpoint,) = tmp_path.rglob("last.pt")
    assert f"saved after step {Checkpoint.load(checkpoint).step}." in said
    assert not list(tmp_path.rglob("error.txt"))


@pytest.mark.parametrize(
    ("arguments", "number", "jobs"),
    [
        ([], signal.SIGINT, 1),  # Ctrl-C ends the `tee` too
        (["-m", "seed=0,1", "parallel=2", "workers=1"], signal.SIGHUP, 2),  # the terminal is closed
    ],
)
def test_a_signal_saves_though_nobody_reads_the_output(tmp_path, start, arguments, number, jobs):
    process = start(*arguments, *ENDLESS, f"output_dir={tmp_path}")
    next(line for line in process.stderr if "Expected time" in line)
    process.stderr.close()
    os.killpg(process.pid, number)
    assert process.wait(60) == 130
    assert [Checkpoint.load(file).step >= 3 for file in tmp_path.rglob("last.pt")] == [True] * jobs
    assert not list(tmp_path.rglob("error.txt"))


STARTS_THREADS = """
import threading, torch
from detectors.heads import ATSSAssigner

torch.rand(300, 300, dtype=torch.float64).inverse()
threading.Thread(target=threading.Event().wait, daemon={daemon}).start()

class Mine(ATSSAssigner):
    pass
"""


def environment(threads, folder):
    plain = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    return plain | ({"OMP_NUM_THREADS": threads} if threads else {}) | {"PYTHONPATH": f"{folder}:{ROOT}"}


@pytest.mark.parametrize("threads", [None, "4"])
@pytest.mark.parametrize("how", ["parallel=auto", "parallel=2", "processes=2", "workers=2"])
def test_sweeps_end_with_any_number_of_threads(tmp_path, start, how, threads):
    """Their assigner's module starts threads on import, one of which never ends."""
    (tmp_path / "mine.py").write_text(STARTS_THREADS.format(daemon=how == "workers=2"))
    mine = ["head/assigner=atss", "head.assigner._target_=mine.Mine"]
    seeds = "seed=0,1" if how == "parallel=2" else "seed=0"  # a lone job has all the cores
    arguments = ["-m", seeds, how, "head=retinanet", *mine, *TINY, "data.limit=4", "recipe.epochs=1"]
    process = start(*arguments, f"output_dir={tmp_path}", env=environment(threads, tmp_path))
    said = process.communicate(timeout=200)[1]
    assert process.returncode == 0, said
    assert len(list(tmp_path.glob("*/metrics.json"))) == seeds.count(",") + 1
    assert not threads or f"{threads} threads" in said


def test_a_server_with_threads_is_not_forked(tmp_path):
    code = "from detectors.cli import forking; print(forking.process_context().get_start_method())"
    ask = {"args": [sys.executable, "-c", code], "env": environment("4", tmp_path), "text": True, "timeout": 100}
    assert subprocess.check_output(**ask).strip() == "forkserver"
    thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    (tmp_path / "sitecustomize.py").write_text(thread)
    assert subprocess.check_output(**ask).strip() == "spawn"


def test_a_sweep_grows_by_running_only_what_is_new(tmp_path, call):
    def sweep(*swept):
        said = call("train", "-m", *swept, *TINY, "data.limit=2", "recipe.epochs=1", "output_dir=out").err
        return said.count("Skipping"), {path.parent.name for path in tmp_path.glob("out/*/metrics.json")}

    first = {"head=fcos", "head=ssd"}
    assert sweep("head=fcos,ssd") == (0, first)
    second = first | {"head=fcos,seed=1"}
    assert sweep("head=fcos", "seed=0,1") == (1, second)
    third = second | {"head=fcos,seed=2", "head=ssd,seed=2"}
    assert sweep("head=fcos,ssd", "seed=2") == (0, third)
    assert sweep("head=ssd", "seed=0,2") == (2, third)
    with pytest.raises(SystemExit, match=r"recipe\.lr=0\.002, not 0\.1"):
        sweep("head=fcos,ssd", "recipe.lr=0.1")
    assert sweep("head=ssd", "recipe.lr=0.002,0.1") == (1, third | {"head=ssd,recipe.lr=0.1,seed=0"})


def test_jobs_that_diverge_or_are_killed_fail_alone(tmp_path, start):
    unclipped = ["recipe.optimizer=sgd", "recipe.clip=null"]
    parent = start(
        "-m", "recipe.lr=10,0.001,0.002", *unclipped, *LONGER, "head=ssd", "parallel=1", f"output_dir={tmp_path}"
    )
    wait_until((tmp_path / "recipe.lr=0.001/config.yaml").exists)
    os.kill(*jobs_of(parent), signal.SIGKILL)
    ending = parent.communicate()[1].rpartition("error: ")[2]
    assert parent.returncode == 1 and ending.startswith("2 of 3 jobs failed")
    assert "diverged" in ending and "SIGKILL" in ending
    assert "SIGKILL" in (tmp_path / "recipe.lr=0.001/error.txt").read_text()
    compared = json.loads(run("compare", tmp_path, "--json").stdout)
    assert (len(compared["groups"]), len(compared["failed"])) == (1, 2)


def test_one_process_two_and_torchrun_train_alike(tmp_path, monkeypatch):
    """7 images in batches of 3, so one process gets a batch of blanks; validation has an odd batch too."""
    same = [*TINY, "data.limit=7", "recipe.batch_size=3", "test.batch_size=3", "recipe.optimizer=sgd"]
    same += ["recipe.precision=float32"]  # in bfloat16, each process rounds its own share of the gradient
    run("train", "-m", "processes=1,2", *same, f"output_dir={tmp_path}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run([*torchrun, ROOT / "train.py", *same, f"output_dir={tmp_path}/torchrun"], check=True)
    one = Checkpoint.load(tmp_path / "processes=1").weights
    for name in ("processes=2", "torchrun"):
        torch.testing.assert_close(Checkpoint.load(tmp_path / name).weights, one, atol=1e-5, rtol=0)
        images = [each["image_id"] for each in json.loads((tmp_path / name / "detections.json").read_text())]
        assert images == [
            each["image_id"] for each in json.loads((tmp_path / "processes=1/detections.json").read_text())
        ]
        assert metrics(tmp_path / name)["processes"] == 2 and len(set(images)) == 7


def test_submitit_runs_a_sweep_and_its_failures_are_listed(tmp_path):
    pytest.importorskip("submitit")
    sweep = ["-m", "head=ssd", "head.prior.min_scale=0.2,1.5", *TINY, f"output_dir={tmp_path}"]
    done = run("train", *sweep, "hydra/launcher=submitit_local", check=False)
    assert done.returncode == 1 and "1 of 2 jobs failed" in done.stderr and "min_scale=1.5 must be below" in done.stderr
    assert metrics(tmp_path / "head.prior.min_scale=0.2")["processes"] == 1 and (tmp_path / ".submitit").is_dir()


def test_a_pre_empted_job_saves_and_is_queued_again(tmp_path, start):
    """Submitit's local executor takes the same signals as on Slurm: SIGTERM, and then SIGUSR2 to requeue."""
    pytest.importorskip("submitit")
    sweep = start("-m", *ENDLESS, "hydra/launcher=submitit_local", f"output_dir={tmp_path}")

    def log():
        return "".join(file.read_text() for file in tmp_path.glob(".submitit/*/*.err"))

    wait_until(lambda: "Expected time" in log())
    family = psutil.Process(sweep.pid).children(recursive=True)
    (task,) = [each for each in family if "submitit.core._submit" in each.cmdline()]
    task.send_signal(signal.SIGTERM)
    wait_until(lambda: "saved after step" in log())
    step = Checkpoint.load(tmp_path / "head=fcos").step
    task.send_signal(signal.SIGUSR2)
    wait_until(lambda: f"Resuming after step {step}." in log())

    wait_until(lambda: log().count("Expected time") == 2)  # now it runs out of time, and gets SIGUSR2 alone
    family = psutil.Process(sweep.pid).children(recursive=True)
    (task,) = [each for each in family if "submitit.core._submit" in each.cmdline()]
    for process in (*task.children(recursive=True), task):  # as Slurm may
        process.send_signal(signal.SIGUSR2)
    wait_until(lambda: log().count("Resuming after step") == 2)
    assert Checkpoint.load(tmp_path / "head=fcos").step > step
    assert not list(tmp_path.rglob("error.txt"))


def test_the_slurm_script_asks_for_a_gpu_a_process_and_passes_its_cpus_on(tmp_path):
    slurm = pytest.importorskip("submitit.slurm.slurm")
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        launcher = hydra.compose("train", ["hydra/launcher=slurm", "processes=4"], True).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    keys = ("gpus_per_node", "cpus_per_task", "signal_delay_s", "setup", "additional_parameters")
    script = slurm._make_sbatch_string("job", tmp_path, **{key: launcher[key] for key in keys})
    assert {"--gpus-per-node=4", "--cpus-per-task=16", "--signal=USR2@120", "--requeue"} <= set(script.split())
    assert script.index("export SRUN_CPUS_PER_TASK") < script.index("srun --unbuffered")
