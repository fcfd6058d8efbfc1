"""Runs a stage's cases in a worker process, which is replaced when a case fails, crashes or hangs."""

import faulthandler
import json
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

LOG_CHARACTERS = 6000  # kept from the end of a case's output
STACK_DUMP_SECONDS = 0.5  # that a hung worker is given to say where it is

Record = dict[str, Any]


class Case(NamedTuple):
    """One call in the worker. It returns plain values, among them a dictionary `checks` of `check`s if it has any."""

    name: str
    function: str  # as module:name, so that only the worker imports it
    arguments: dict[str, Any]
    seconds: float  # its time limit
    required: bool = False  # whether its failure ends the stage


def check(value: float, at_least: float | None = None, at_most: float | None = None) -> Record:
    """A measured value beside its limits. NaN does not pass."""
    passed = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    limits = {name: limit for name, limit in (("at_least", at_least), ("at_most", at_most)) if limit is not None}
    return {"value": value, **limits, "passed": passed}


def run_stage(cases: list[Case], file: Path, seconds: float) -> bool:
    """Rewrites `file` around each case, so that a kill loses only the one under way. Returns whether all passed."""
    deadline = time.monotonic() + seconds
    records: dict[str, Record] = {case.name: {"status": "not run"} for case in cases}
    print(file, flush=True)
    with TemporaryDirectory() as folder:
        worker = Worker(Path(folder, "log"))
        try:
            for case in cases:
                if (left := deadline - time.monotonic()) <= 0:
                    break
                records[case.name] = {"status": "unfinished"}
                _write(file, records)
                record = records[case.name] = worker.run(case, min(case.seconds, left))
                print(f"  {case.name:<32}{record['seconds']:>6.1f} s  {_summary(record)}", flush=True)
                if case.required and record["status"] != "passed":
                    break
        finally:
            worker.kill()
            _write(file, records)
    if not_run := [name for name, record in records.items() if record["status"] == "not run"]:
        print(f"  not run: {', '.join(not_run)}", flush=True)
    return all(record["status"] == "passed" for record in records.values())


class Worker:
    """A process that starts on demand. Cases share it to save importing PyTorch, but never after an error, which may
    have left CUDA unusable."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.process: multiprocessing.context.SpawnProcess | None = None

    def run(self, case: Case, seconds: float) -> Record:
        start = time.monotonic()
        self.log.write_bytes(b"")
        process = self.process or self._start()
        try:
            self.connection.send(case)
            if self.connection.poll(seconds):
                record = json.loads(self.connection.recv(), parse_constant=str)  # NaN is not JSON
            else:
                record = {"status": "timed out"}
                assert process.pid
                os.kill(process.pid, signal.SIGUSR1)
                time.sleep(STACK_DUMP_SECONDS)
        except (EOFError, ConnectionError):
            process.join(1)
            record = {"status": "crashed", "error": f"exit code {process.exitcode}"}
        if "result" not in record:
            self.kill()
        log = self.log.read_text(encoding="utf-8", errors="replace")[-LOG_CHARACTERS:]
        return record | {"seconds": round(time.monotonic() - start, 1), "log": log.splitlines()}

    def kill(self) -> None:
        """With all that it has started."""
        if self.process and self.process.pid:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()  # it may not have made its group yet
            self.process.join(5)
            self.connection.close()
        self.process = None

    def _start(self) -> "multiprocessing.context.SpawnProcess":
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, self.log))
        self.process.start()
        theirs.close()
        return self.process


def _serve(connection: Connection, log: Path) -> None:
    os.setpgrp()
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    while True:
        case = connection.recv()
        try:
            result = pkgutil.resolve_name(case.function)(**case.arguments)
            passed = all(each["passed"] for each in result.get("checks", {}).values())
            reply = json.dumps({"status": "passed" if passed else "failed", "result": result})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            reply = json.dumps({"status": "failed", "error": f"{type(error).__name__}: {error}"[:LOG_CHARACTERS]})
        sys.stdout.flush()
        connection.send(reply)


def _summary(record: Record) -> str:
    checks = record.get("result", {}).get("checks", {})
    reasons = [f"{name} is {each['value']}" for name, each in checks.items() if not each["passed"]]
    reasons += record.get("error", "").splitlines()[:1]
    return "; ".join([record["status"], *reasons])


def _write(file: Path, records: dict[str, Record]) -> None:
    partial = file.with_name(f"{file.name}.partial")
    partial.write_text(json.dumps(records, indent=1) + "\n", encoding="utf-8")
    partial.replace(file)
