"""The lab's files for one trial, and the ways to start them, each in a process of its own."""

import os
import select
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import pytest

from harness.benches import guardian, guardian_process
from harness.cli.main import main
from harness.scheduling import launch
from tests.support.served_bench import write_toml

STEPS = """
import os, pathlib, time, zlib
from harness.storage import capture_file
from harness.assessment import writing

writing.write_report = lambda result, path: None
append = getattr(capture_file.CaptureWriter.append, "plain", capture_file.CaptureWriter.append)

def witnessed(writer, rows):
    first = writer.count
    append(writer, rows)
    with open("commits", "a") as commits:
        commits.write(f"{writer.path} {first} {writer.count} {zlib.crc32(rows.astype('<f4').tobytes())}\\n")

witnessed.plain, capture_file.CaptureWriter.append = append, witnessed

def hold(rig):
    # It goes on until it is released, so that only a fault can end it.
    while rig.record("held", 0.1) and not pathlib.Path("released").exists():
        time.sleep(0.2)
    rig.check("released", 1, at_least=1)

def brief(rig):
    rig.check("begun", 1, at_least=1)
"""
TESTS = "def test_first(bench): bench.run('hold.toml')\ndef test_second(bench): bench.run('brief.toml')\n"
PYTEST = ["-q", "-p", "no:hypothesispytest", "-p", "no:cacheprovider", "--assert=plain", "--bench=bench.toml"]
SPARE_GUARDIANS = 3


def write_lab(folder, bench_table, on_fault):
    write_toml(folder / "bench.toml", bench_table | {"alarm_command": ["touch", "alarm"]})
    (folder / "steps.py").write_text(STEPS, encoding="utf-8")
    (folder / "test_lab.py").write_text(TESTS, encoding="utf-8")
    jobs = []
    for name in ("hold", "brief"):
        write_toml(folder / f"{name}.toml", {"steps": [{"kind": "python", "function": f"steps.py:{name}"}]})
        jobs.append({"name": name, "cron": "0 2 * * *", "sequence": f"{name}.toml", "bench": "bench.toml"})
    write_toml(folder / "schedule.toml", {"time_zone": "UTC", "on_fault": on_fault, "jobs": jobs})


def start(how, folder):
    """Runs in a fork of a process that has imported everything. Only xdist's workers start afresh."""
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    os.setsid()
    log = os.open("said", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if how == "schedule":
        launch.subprocess = ForkingSubprocess
        sys.modules["harness.scheduling.scheduler"].write_index = lambda *_: None
        main(["schedule", "schedule.toml", "--once"])
    if how == "xdist":
        sys.exit(pytest.main([*PYTEST, "-n", "1"]))
    fork_guardians_ahead()
    if how == "pytest":
        sys.exit(pytest.main([*PYTEST, "-p", "no:xdist"]))
    main(
        ["run", "hold.toml", "--bench", "bench.toml"]
        if how == "run"
        else ["bench", how, "--bench", "bench.toml"]
    )


class Forked:
    """As much of Popen as gridbench uses, for a child that is forked to save the time of its imports."""

    def __init__(self, run, stdin, stdout):
        self.returncode, self.pid = None, os.fork()
        if self.pid:
            self._handle = os.pidfd_open(self.pid)
            return
        status = 1
        try:
            os.dup2(stdin, 0)
            os.dup2(stdout, 1)
            os.closerange(3, 1024)
            sys.stdin, sys.stdout = (open(fd, mode, closefd=False) for fd, mode in enumerate("rw"))  # noqa: SIM115
            status = run() or 0
        except SystemExit as stop:
            status = stop.code
        except BaseException:
            traceback.print_exc()
        os._exit(status)

    def kill(self):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, signal.SIGKILL)

    def wait(self, timeout=None):
        if not select.select([self._handle], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired("forked", timeout)
        with suppress(ChildProcessError):
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode


def fork_guardians_ahead():
    """Before there are threads. Each waits for its orders, as a new guardian does."""

    def guard():
        os.setsid()
        if sys.stdin.buffer.peek(1):
            guardian_process.main()

    spares = []
    for _ in range(SPARE_GUARDIANS):
        (orders, to_guardian), (from_guardian, replies) = os.pipe(), os.pipe()
        spare = Forked(guard, orders, replies)
        os.close(orders)
        os.close(replies)
        spare.stdin, spare.stdout = os.fdopen(to_guardian, "wb", 0), os.fdopen(from_guardian, "rb", 0)
        spares.append(spare)
    start_afresh = guardian.start_detached
    guardian.start_detached = lambda **options: spares.pop() if spares else start_afresh(**options)


class ForkingSubprocess:
    DEVNULL, TimeoutExpired = subprocess.DEVNULL, subprocess.TimeoutExpired

    @staticmethod
    def Popen(args, env, cwd, stdin, stdout):  # noqa: N802
        def job():
            os.environ.update(env)
            fork_guardians_ahead()
            main(args[args.index("harness") + 1 :])

        with Path(os.devnull).open("rb") as nothing:
            return Forked(job, nothing.fileno(), stdout.fileno())
