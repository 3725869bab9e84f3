"""A user's step passes when its checks hold, and in no other way."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.judging.checks import Measurement
from harness.assessment import writing
from harness.storage.journal import read_events
from sequences.kinds import python
from tests.support.served_bench import start_gridbench, wait_for, write_toml

STEPS = """
import os, threading, time
from concurrent.futures import ThreadPoolExecutor

def refute():
    assert 1 > 2, "one is not above two"

async def later():
    refute()

def soak(rig):
    peak_a = abs(rig.record("soak", 0.1).samples[:][:, 3:]).max()
    assert rig.check("peak <b>", peak_a, at_least=20, at_most=40, unit="A")

def passing(then):
    def step(rig):
        rig.check("holds", 1, at_most=2)
        return then(rig)
    step.__name__ = then.__name__
    return step

@passing
def over(rig):
    rig.check("misses", 3, at_most=2)

@passing
def nan(rig):
    rig.check("nan", float("nan"), at_most=2)

@passing
def in_thread(rig):
    threading.Thread(target=refute).start()

@passing
def in_pool(rig):
    with ThreadPoolExecutor() as pool:
        pool.submit(refute)

@passing
def thread_left(rig):
    threading.Thread(target=lambda: time.sleep(1.5), daemon=True).start()

@passing
def returns_coroutine(rig):
    return {"result": later()}

@passing
def drops_coroutine(rig):
    later()

@passing
def returns_generator(rig):
    return (refute() for _ in range(1))

@passing
def spoils_capture(rig):
    rig.record("spoilt", 0.05).samples.path.write_bytes(b"")

@passing
def deletes_capture(rig):
    rig.record("deleted", 0.05).samples.path.unlink()

@passing
def thread_crashes(rig):
    threading.Thread(target=lambda: 1 / 0).start()

@passing
def swallows(rig):
    try:
        rig.record("cut", 0.05)
    except Exception:
        pass

def fails_once(rig):
    if not rig.check("peak", 1 if os.path.exists("failed") else 3, at_most=2):
        open("failed", "w").close()
        time.sleep(60)

def misspells(rig):
    return {}["typo"]

def wander(rig):
    os.chdir("elsewhere")
    soak(rig)
"""


def sequence_of(*functions):
    Path("steps.py").write_text(STEPS, encoding="utf-8")
    steps = [{"kind": "python", "function": f"steps.py:{name}", "p_pu": 0.5} for name in functions]
    return write_toml(Path("sequence.toml"), {"steps": steps})


@pytest.fixture
def run(cli):
    return lambda *functions: cli(
        "run", sequence_of(*functions), "--bench", "virtual", "--out", "out", "--json"
    )


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow


def test_checks_that_hold_are_a_pass_and_are_journalled_and_shown(run, monkeypatch):
    monkeypatch.setattr(python, "KIND", replace(python.KIND, most_drawn=1))
    done = run("soak", "soak")
    check = done.json["checks"][-1]
    assert (done.status, done.json["verdict"], check["unit"]) == (0, "pass", "A")
    assert check["value"] == pytest.approx(0.5 * 30e3 / 400 * (2 / 3) ** 0.5, rel=0.1)
    (stored,) = read_events(Path("out/journal.jsonl"))[-2]["checks"]
    assert stored == {"name": "peak <b>", "value": check["value"], "at_least": 20, "at_most": 40, "unit": "A"}
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert " peak &lt;b&gt;</td>" in page
    assert (page.count("<img"), page.count("are not drawn")) == (1, 1)


def test_a_schedule_counts_it_as_a_pass(cli):
    job = {"name": "soak", "cron": "0 2 * * *", "sequence": str(sequence_of("soak")), "bench": "virtual"}
    ended = cli(
        "schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--once", "--json"
    )
    assert (ended.status, ended.json["runs"][0]["outcome"]) == (0, "pass")


def test_nothing_else_passes(run, no_report):
    expected = dict.fromkeys(["over", "nan", "in_thread", "in_pool"], "fail")
    unfinished = [
        "thread_left",
        "returns_coroutine",
        "drops_coroutine",
        "returns_generator",
        "spoils_capture",
    ]
    expected |= dict.fromkeys(unfinished, "inconclusive")
    assert run(*expected).status == 1
    steps = json.loads(Path("out/result.json").read_bytes())["steps"]
    assert {step["name"]: step["checks"][-1]["verdict"] for step in steps} == expected


@pytest.mark.parametrize(
    ("function", "cause"),
    [("deletes_capture", "was lost"), ("swallows", "was lost"), ("thread_crashes", "division by zero")],
)
def test_a_lost_capture_or_a_crashed_thread_ends_the_run(cli, run, no_report, monkeypatch, function, cause):
    def disk_is_full(writer, rows):
        raise OSError("no space left")

    if function == "swallows":
        monkeypatch.setattr("harness.storage.capture_file.CaptureWriter.append", disk_is_full)
    ended = run(function)
    assert (ended.status, cause in ended.json["error"]) == (4, True)
    (fault,) = (event for event in read_events(Path("out/journal.jsonl")) if event["event"] == "step fault")
    assert fault["checks"][0]["name"] == "holds"
    assert cli("verify", "out").status == 0


def test_a_step_is_refused_when_python_skips_asserts(cli):
    command = [sys.executable, "-m", "harness", "run", sequence_of("soak"), "--bench", "virtual"]
    refused = subprocess.run(
        command, env=os.environ | {"PYTHONOPTIMIZE": "1"}, capture_output=True, text=True
    )
    assert (refused.returncode, "Unset PYTHONOPTIMIZE" in refused.stderr) == (2, True)


def test_a_step_that_changes_folder_does_not_move_the_run(cli, run, no_report, monkeypatch):
    monkeypatch.setitem(globals(), "STEPS", f"{STEPS}\nos.chdir('elsewhere')")
    Path("elsewhere").mkdir()
    assert run("wander", "wander").json["verdict"] == "pass"
    assert (list(Path("elsewhere").iterdir()), cli("verify", "out").status) == ([], 0)


@pytest.mark.parametrize(
    ("value", "limits", "verdict"),
    [
        (2, (2, 2), "pass"),
        (np.float32(1.5), (1, np.inf), "pass"),
        (np.array([True]), (1, None), "pass"),
        (1.99, (2, None), "fail"),
        (np.inf, (0, None), "fail"),
        (np.ma.masked, (-1, 1), "fail"),
    ],
)
def test_a_value_against_its_limits(value, limits, verdict):
    assert Measurement.given("x", value, *limits, "").judged("step").verdict == verdict


@pytest.mark.parametrize(
    "arguments",
    [
        (1, None, None),
        (1, np.nan, 2),
        (1, 0, np.nan),
        (1, 2, 0),
        (1, None, np.inf),
        ("1", 0, 2),
        (None, 0, 2),
        (1j, 0, 2),
        ([1, 3], 0, 2),
        ([], 0, 2),
        (1, "0", 2),
    ],
)
def test_a_check_that_cannot_be_judged_is_refused(arguments):
    with pytest.raises(InputError, match=r"rig\.check\('x'\)"):
        Measurement.given("x", *arguments, "")


def test_a_failed_check_is_not_lost_by_a_kill_and_a_resume(cli, no_report):
    command = ["run", str(sequence_of("fails_once")), "--bench", "virtual", "--out", "out"]
    with start_gridbench(*command) as runner:
        wait_for(Path("failed").exists, 200)
        runner.kill()
    resumed = cli(*command, "--resume", "--json")
    assert (resumed.status, [check["verdict"] for check in resumed.json["checks"]]) == (
        3,
        ["pass", "inconclusive"],
    )
    assert "3 is over the limit of 2" in resumed.json["checks"][1]["reason"]


def test_an_error_in_a_step_is_recorded_with_its_kind(run, no_report):
    assert run("misspells").status == 4
    assert json.loads(Path("out/result.json").read_bytes())["faults"] == ["KeyError: 'typo'"]
