"""The exit status means what the manual says, whatever becomes of the terminal and whatever a step does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.benches.lock import locked
from harness.system.processes import python_module
from instruments.errors import BenchFault
from tests.support import lab
from tests.support.served_bench import served_bench, wait_for, write_toml

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal, device or account")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_does_not_change_it(options):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        **python_module("harness", "envelope", "ercot", *options), stdout=writer, stderr=writer
    )
    os.close(writer)
    assert done.returncode == 0


@posix_only
def test_a_result_that_cannot_be_written_gives_2():
    with Path("/dev/full").open("wb") as full:
        assert subprocess.run(**python_module("harness", "envelope", "ercot"), stdout=full).returncode == 2


@posix_only
def test_a_closed_terminal_is_an_abort(cli, tmp_path):
    window, terminal = os.openpty()
    with served_bench(tmp_path, {"heartbeat_s": 10}) as served:
        module = python_module("harness", "run", str(lab.sequence("hold")), "--bench", str(served.file))
        with subprocess.Popen(**module, stdin=terminal, stdout=terminal, stderr=terminal) as runner:
            os.close(terminal)
            wait_for(lambda: os.read(window, 1 << 16) and Path("live").exists(), 200)
            os.close(window)
            runner.send_signal(signal.SIGHUP)
        assert (runner.returncode, served.state().is_off) == (4, True)


def test_a_step_that_is_cancelled_gives_4(cli):
    ended = cli("run", lab.sequence("cancelled"), "--bench", "virtual", "--json")
    assert ended.status == 4
    assert "CancelledError" in ended.json["error"]


def test_a_step_that_ends_the_process_does_not_choose_the_status(cli):
    module = python_module("harness", "run", str(lab.sequence("vanish")), "--bench", "virtual")
    assert subprocess.run(**module).returncode == 4


@posix_only
def test_no_standard_streams_at_all(cli):
    module = python_module("harness", "run", str(lab.sequence("brief")), "--bench", "virtual", "--dry-run")
    assert subprocess.run(**module, preexec_fn=lambda: os.closerange(1, 3)).returncode == 0


def test_a_step_that_prints_at_exit_does_not_spoil_a_schedule(cli):
    job = {"name": "night", "cron": "0 2 * * *", "sequence": str(lab.sequence("chatty")), "bench": "virtual"}
    ended = cli(
        "schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--once", "--json"
    )
    assert (ended.status, ended.json["runs"][0]["outcome"]) == (0, "pass")


@posix_only
def test_a_user_with_no_name_can_lock_a_bench(tmp_path, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with locked([str(tmp_path)], "a run"), pytest.raises(BenchFault, match=f"by {os.getuid()}, process"):
        locked([str(tmp_path)], "another").__enter__()
