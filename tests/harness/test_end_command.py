"""A scheduled job's baseline, record and end command."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from analysis.errors import InputError
from harness.scheduling.end_command import EndCommands, JobEnd, program_of
from tests.support.routine import HOSTILE, own_sequence, read, run_with
from tests.support.served_bench import wait_for, write_toml

ECHO = "import json, os, sys; json.dump([sys.argv[1:], os.environ['GRIDBENCH_JOB']], open('sent', 'w'))"
HANG = """
import pathlib, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
pathlib.Path("pid").write_text(str(child.pid))
time.sleep(100)
"""


def test_a_night_with_a_regression_sends_word(cli):
    run_with(cli, "good", {"a": 10})
    job = {
        "name": HOSTILE,
        "cron": "0 2 * * *",
        "sequence": str(own_sequence({"a": 5})),
        "bench": "simulation",
    }
    job |= {"baseline": "good", "record": {"firmware": HOSTILE}}
    job["end_command"] = [sys.executable, "-c", ECHO, "{job}", "is {outcome}", "{result}", "{summary}"]
    ended = cli("schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--once")
    assert ended.status == 1, ended.err
    (name, outcome, result, summary), variable = json.loads(read("sent"))
    assert (name, variable, outcome) == (HOSTILE, HOSTILE, "is regression")
    assert "a was 10 A, and is 5 A" in summary
    assert json.loads(read(result))["record"]["firmware"] == HOSTILE
    assert ">regression<" in read("runs/index.html")
    assert not Path("x").exists()

    job["baseline"] = "gone"
    refused = cli("schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--dry-run")
    assert (refused.status, "the baseline gone cannot be compared" in refused.err) == (2, True)


def test_one_that_hangs_or_fails_holds_nothing_up(tmp_path):
    said = []
    commands, ending = (
        EndCommands(tmp_path, tmp_path, said.append),
        JobEnd("job", "missed", "", tmp_path, None),
    )
    commands.start([sys.executable, "-c", HANG], 4, ending)
    assert said == []
    commands.start([sys.executable, "-c", "print('no mail'); exit(7)"], 60, ending)
    commands.start(["no-such-program"], 60, ending)
    commands.close()
    assert all(words in " ".join(said) for words in ("ended after 4 s", "status 7", "did not start"))
    assert "no mail" in read(tmp_path, "end-command.log")

    def child_has_ended():
        try:
            return psutil.Process(int(read(tmp_path, "pid"))).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(child_has_ended, 10)


def test_what_cannot_be_run_safely_is_refused(tmp_path):
    (tmp_path / "send.bat").touch(0o755)
    for command, message in [
        (["send.bat", "{summary}"], "batch file"),
        ([sys.executable, "{reprot}"], "Did you mean report"),
        (["python send.py"], "item of its own"),
    ]:
        with pytest.raises(InputError, match=message):
            program_of(command, tmp_path)
