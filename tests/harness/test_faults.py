"""The fault matrix: each fault strikes in the second scan of a run, on stand-ins that outlive the runner."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness.assessment import assess_run, writing
from harness.benches.owner import OWNER_PID
from harness.storage.journal import read_events
from harness.storage.run_folder import RunFolder
from sequences.live.supervisor import Supervisor
from tests.support.served_bench import (
    QUICK_SCAN,
    committed_samples,
    served_bench,
    start_gridbench,
    wait_for,
    write_toml,
)

OFF_WITHIN_S = 2.0
posix_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")


class Trial:
    def __init__(self, served, folder, cli):
        self.served, self.out, self.cli = served, folder / "run", cli
        steps = [QUICK_SCAN | {"element": "P/theta"}, QUICK_SCAN]
        sequence = write_toml(folder / "two-scans.toml", {"steps": steps})
        self.arguments = ["run", sequence, "--bench", served.file, "--out", self.out, "--json"]

    def mid_scan(self, action):
        """Acts, with the plant standing still, once the second scan has committed half a second."""
        bench = self.served.bench

        def look():
            if list(self.out.glob("captures/002-*/*.h5")):
                bench.plant.call_at(bench.plant.time_s + 1.0, action)
            else:
                bench.plant.call_at(bench.plant.time_s + 0.1, look)

        bench.call_at(0.1, look)

    def in_another_process(self, strike):
        """Returns the ended runner, what it and its guardian said, and when it was struck."""
        struck_s = []
        with start_gridbench(*self.arguments) as runner:
            self.mid_scan(lambda: (struck_s.append(time.monotonic()), strike(psutil.Process(runner.pid))))
            try:
                said = runner.communicate(timeout=120)[1]
            finally:
                runner.kill()
        assert struck_s, said
        return runner, said, struck_s[0]

    def assert_off_since(self, since_s):
        state = self.served.state()
        assert state.is_off, state
        assert state.relay_opened_monotonic_s - since_s < OFF_WITHIN_S

    def assert_data_is_whole_and_resumes(self, *, latched):
        damaged = sorted(self.out.glob("captures/002-*/*.h5"))
        assert damaged
        for path in self.out.glob("captures/001-*/*.h5"):
            samples, capacity = committed_samples(path)
            assert len(samples) == capacity
        before = [committed_samples(path)[0].tobytes() for path in damaged]
        assert [check.verdict for check in assess_run(RunFolder(self.out)).checks] == ["pass", "inconclusive"]
        assert self.cli("verify", self.out).status == 0

        self.served.bench.clear_faults()
        if latched:
            refused = self.cli(*self.arguments, "--resume")
            assert refused.status == 4
            assert "gridbench bench clear" in refused.err
            assert self.cli("bench", "clear", "--bench", self.served.file).status == 0
        resumed = self.cli(*self.arguments, "--resume")
        assert resumed.status == 0, resumed.err
        # As in test_an_undisturbed_run.
        assert [check["verdict"] for check in resumed.json["checks"]] == ["pass", "pass"]
        assert len(list(self.out.glob("captures/001-*"))) == 1
        assert [committed_samples(path)[0].tobytes() for path in damaged] == before
        assert self.served.state().is_off
        assert RunFolder(self.out).faults() == []
        assert self.cli("verify", self.out).status == 0


@pytest.fixture
def trial(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    with contextlib.ExitStack() as stack:
        yield lambda **virtual: Trial(
            stack.enter_context(served_bench(tmp_path, timeout_s=0.5, **virtual)), tmp_path, cli
        )


@pytest.fixture
def detections_s(monkeypatch):
    times_s, trip = [], Supervisor.trip
    monkeypatch.setattr(Supervisor, "trip", lambda *given: (times_s.append(time.monotonic()), trip(*given)))
    return times_s


def test_an_undisturbed_run(trial):
    run = trial()
    done = run.cli(*run.arguments)
    assert done.status == 0, done.err
    assert [check["verdict"] for check in done.json["checks"]] == ["pass", "pass"]
    assert done.json["virtual"]
    assert run.served.state().is_off


@pytest.mark.parametrize(
    ("fault", "cause", "kind"),
    [
        ("scpi_drop", "failed on", "power"),
        ("scpi_late", "no reply in time", "power"),
        ("input_overflow", "-200279", "power"),
        ("output_underflow", "-200290", "power"),
        ("trip", "tripped", "power"),
        ("over_current", "current_pu", "power"),
        ("unstable_device", "oscillation_pu|current_pu", "power"),
        ("rt_box_restart", "restarted|output is off", "controller"),
    ],
)
def test_a_fault_on_the_bench(trial, detections_s, fault, cause, kind):
    run = trial(kind=kind)
    run.mid_scan(lambda: run.served.bench.inject(fault))
    ended = run.cli(*run.arguments)
    assert ended.status == 4
    assert any(word in ended.json["error"] for word in cause.split("|")), ended.err
    assert "LIVE" not in ended.err
    run.assert_off_since(detections_s[0])
    if fault == "trip":
        assert run.cli("bench", "clear", "--bench", run.served.file).status == 0
        refused = run.cli(*run.arguments, "--resume")
        assert (refused.status, run.served.state().relay_closed) == (4, False)
        assert "clear it by hand" in refused.err
        assert run.served.state().trips
    run.assert_data_is_whole_and_resumes(latched=fault in ("over_current", "unstable_device"))


def test_a_daq_that_stops_answering(trial, detections_s):
    run = trial()
    run.mid_scan(lambda: run.served.bench.inject("daq_hang"))
    ended = run.cli(*run.arguments)
    state = run.served.state()
    assert (state.relay_closed, state.device_running, state.contactor_closed) == (False, False, False)
    assert state.relay_opened_monotonic_s - detections_s[0] < OFF_WITHIN_S
    assert ended.status == 4
    assert "THE BENCH MAY STILL BE LIVE" in ended.json["error"]
    assert "the voltage may not be gone" in ended.json["error"]
    run.assert_data_is_whole_and_resumes(latched=True)


def test_a_source_that_cannot_be_reached(trial):
    run = trial()
    run.mid_scan(lambda: run.served.bench.inject("scpi_down"))
    ended = run.cli(*run.arguments)
    assert ended.status == 4
    assert "THE BENCH MAY STILL BE LIVE. Switch it off by hand: the source may be on" in ended.json["error"]
    state = run.served.state()
    assert (state.device_running, state.contactor_closed, state.output_level) == (False, False, 0)
    assert "Shutdown was not confirmed" in json.loads((run.out / "result.json").read_bytes())["faults"][-1]
    run.assert_data_is_whole_and_resumes(latched=True)


def press_ctrl_c_twice(runner):
    runner.send_signal(signal.SIGINT)
    time.sleep(0.02)
    runner.send_signal(signal.SIGINT)


@posix_signals
@pytest.mark.parametrize(
    "strike",
    [lambda runner: runner.send_signal(signal.SIGINT), press_ctrl_c_twice, psutil.Process.terminate],
    ids=["ctrl-c", "ctrl-c twice", "sigterm"],
)
def test_a_signal(trial, strike):
    run = trial()
    runner, said, struck_s = run.in_another_process(strike)
    assert runner.returncode == 4, said
    assert read_events(run.out / "journal.jsonl")[-1]["by"] == "runner"
    run.assert_off_since(struck_s)
    run.assert_data_is_whole_and_resumes(latched=False)


@pytest.mark.parametrize("fate", ["died", "hung"])
def test_the_guardian_takes_over(trial, fate):
    # The least forgiving stand-ins: no watchdog, and one connection, which a frozen runner keeps.
    run = trial(one_connection=True, watchdog=False)
    _, said, struck_s = run.in_another_process(
        psutil.Process.kill if fate == "died" else psutil.Process.suspend
    )
    assert f"the runner {fate}" in said
    assert "The bench is off" in said
    last = read_events(run.out / "journal.jsonl")[-1]
    assert (last["by"], last["problems"]) == ("guardian", [])
    heartbeat_s = 1.5 if fate == "hung" else 0
    run.assert_off_since(struck_s + heartbeat_s)
    run.assert_data_is_whole_and_resumes(latched=False)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on another process's files")
def test_a_full_disk(trial):
    run = trial()
    runner, said, struck_s = run.in_another_process(lambda runner: runner.rlimit(psutil.RLIMIT_FSIZE, (0, 0)))
    assert runner.returncode == 4, said
    assert "cannot write" in said
    assert "Traceback" not in said
    run.assert_off_since(struck_s)
    run.assert_data_is_whole_and_resumes(latched=False)


def test_losing_the_guardian_ends_the_run(trial):
    run = trial()

    def kill_guardian():
        (guardian,) = (
            child for child in psutil.Process(os.getpid()).children() if "guardian" in child.cmdline()[-1]
        )
        guardian.kill()
        time.sleep(0.3)  # for the next heartbeat

    run.mid_scan(kill_guardian)
    ended = run.cli(*run.arguments)
    assert (ended.status, ended.json["error"]) == (4, "the guardian has gone")
    wait_for(lambda: run.served.state().is_off)


def test_a_run_ends_with_the_schedule_or_pytest_that_started_it(trial, monkeypatch):
    run = trial()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        monkeypatch.setenv(OWNER_PID, str(owner.pid))
        run.mid_scan(lambda: (owner.kill(), time.sleep(0.3)))
        assert run.cli(*run.arguments).status == 4
    assert RunFolder(run.out).faults() == ["the process that started the run has ended"]
    assert run.served.state().is_off
