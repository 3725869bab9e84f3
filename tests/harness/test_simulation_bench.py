"""The bench `simulation`: its accuracy, its failures, its jobs and its maps."""

import json
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import harness
from analysis.signals.frames import space_vector
from harness.storage.run_folder import RunFolder
from instruments.virtual.ideal import IdealSource
from tests.support.served_bench import start_gridbench, write_toml

OWN_KIND = Path(__file__).parents[2] / "examples" / "own_kind"
JUMP = {"kind": "step", "code": "miso", "requirement": "P/theta"}
STEPS = """
import os, psutil
from harness import Program, Segment

def listen(rig):
    rig.check("samples", len(rig.record("quiet", 0.05).samples), at_least=500)

def refuse(rig):
    assert False, "as it was meant to"

def break_if_told(rig, flag):
    if os.path.exists(flag):
        raise KeyError("told to")
    listen(rig)

class Odd(Exception):
    def __init__(self, first, second):
        super().__init__(f"odd {first} and {second}")

def odd(rig):
    raise Odd(1, 2)

def die(rig):
    psutil.Process().kill()

def switch(rig):
    with rig.event():
        rig.record("z", 0.2, stimulus=Program([Segment(0.2)]), before_s=0.1, impedances_pu={0.0537: 0.3j})

def dip(rig):
    with rig.event():
        rig.record("dip", 0.5, stimulus=Program([Segment(0.3, voltage_pu=0.0)]))
"""
# A voltage behind a reactance, with a droop of frequency and of voltage. A droop below zero is unstable.
MODEL = """
import cmath
from typing import NamedTuple
from harness import Model

class Design(NamedTuple):
    f0_hz: float = 60.0
    rc_pu: float = 0.05
    xc_pu: float = 0.3
    p_ref_pu: float = 0.0
    v_ref_pu: float = 1.0
    droop: float = 0.02
    most_pu: float = 2.0

def equations(x, i, p, dx):
    e = p.v_ref_pu * cmath.exp(1j * x[0])
    dx[0] = 377 * p.droop * (min(p.p_ref_pu, p.most_pu) - (e * i.conjugate()).real)
    return e

MODEL = Model("plain", ("angle",), Design(), equations, lambda v, p: [cmath.phase(v)])
"""


def own(name, **keys):
    return {"kind": "python", "function": f"steps.py:{name}", "p_pu": 0.5, **keys}


@pytest.fixture
def run(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS, encoding="utf-8")
    (tmp_path / "plain.py").write_text(MODEL, encoding="utf-8")

    def run(*steps, out="run", design=None, keys=None, **options):
        sequence = write_toml(tmp_path / "sequence.toml", {**(keys or {}), "steps": steps})
        device = write_toml(tmp_path / "device.toml", {"model": "plain.py", "parameters": design or {}})
        options = {"bench": "simulation", "device": str(device), "out": tmp_path / out} | options
        return harness.run_sequence(sequence, **options)

    return run


def verdicts(run):
    return [step.verdict for step in run.result.steps]


def repeatable(run):
    """All but the time at which it was made."""
    result = json.loads((run.folder.path / "result.json").read_bytes())
    del result["digest"], result["checksum"], result["record"], result["provenance"]["started"]
    samples = [each.samples[:].tobytes() for step in run.folder.steps() for each in step.recordings()]
    report = [line for line in run.report.read_text(encoding="utf-8").splitlines() if "<img" in line]
    return result, samples, report


def test_a_scan_finds_the_linearisation_within_intervals_that_have_a_width(run, tmp_path):
    done = run({"kind": "scan", "p_pu": 0.5, "tones": 8})
    (measured,) = done.result.responses.values()
    point, model = measured.operating_point, harness.load_model(tmp_path / "plain.py")
    truth = harness.linear_response(model, measured.frequency_hz, point.v_pu, point.p_pu, point.q_pu).jacobian
    size = abs(truth).max(axis=(1, 2), keepdims=True)
    assert (abs(measured.jacobian - truth) / size).max() < 2e-3
    assert (abs(measured.jacobian - truth) < measured.expanded).all()
    assert (measured.expanded / size).min() > 1e-4


def test_a_run_is_marked_verifies_and_needs_no_socket_or_thread_of_the_bench(cli, tmp_path, monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda thread: (started.append(thread.name), start(thread))
    )
    monkeypatch.setattr(socket.socket, "__init__", lambda *_, **__: pytest.fail("a socket was made"))
    sequence = write_toml(tmp_path / "jump.toml", {"steps": [JUMP]})
    outcome = cli("run", sequence, "--bench", "simulation", "--device", "gfm-strong", "--out", "run")
    result = json.loads((tmp_path / "run" / "result.json").read_bytes())
    assert (outcome.status, result["virtual"], set(result["tolerances"].values())) == (0, True, {0})
    assert result["provenance"]["simulated"]["device"] == "the model gfm-strong"
    for shown in (outcome.out, (tmp_path / "run" / "report.html").read_text(encoding="utf-8")):
        assert "SIMULATED, on an ideal bench. The device is the model gfm-strong." in shown
    assert not [name for name in started if name.split()[-1] in ("pump", "aside", "shutdown", "watch")]
    assert all(check["high"] - check["low"] > 1e-3 * check["value"] for check in result["checks"])
    assert cli("verify", "run").status == 0


def test_a_timed_switch_falls_on_its_sample(run):
    (recording,) = run(own("switch", event={"switch_under_load": True})).folder.steps()[0].recordings()
    voltage = abs(space_vector(recording.samples[:][:, :3]))
    turned = np.angle(space_vector(recording.samples[:][:, :3]))
    slips = abs(np.diff(np.unwrap(turned)) - 2 * np.pi * 60 / 1e4) + abs(np.diff(voltage)) / voltage[0]
    assert np.argmax(slips > 1e-3) + 1 == 1000 + 537


def test_the_sensors_fold_no_steps_of_a_bridge_onto_the_fundamental():
    source = IdealSource(harness.Rating(f0_hz=50, s_base_va=1, v_base_v=1), 10_000, 4)
    # Held for one sample, at its value in the middle of that time.
    held = np.repeat(np.cos(2 * np.pi * 50 * (np.arange(400) + 3 / 8) / 1e4), 4)
    blocks = [source._sampled(np.tile(part, (6, 1))) for part in np.split(held, [12, 800])]
    true = np.cos(2 * np.pi * 50 * np.arange(400) / 1e4)
    assert abs(np.vstack(blocks)[1:, 0] - true[1:]).max() < 3e-4 < 0.01 < abs(held[::4] - true).max()


@pytest.mark.parametrize(
    ("design", "step", "verdict", "cause"),
    [
        ({"droop": -0.02}, JUMP, "fail", "out of control before the test began"),
        ({"most_pu": 0.2}, JUMP, "inconclusive", "the dispatch cannot be trimmed"),
        ({"xc_pu": 0.1, "rc_pu": 0.02}, own("dip", event={}), "fail", "out of control in the event"),
    ],
)
def test_what_a_device_does_costs_its_step_and_not_the_run(run, design, step, verdict, cause):
    done = run(step, own("listen", p_pu=0.1), design=design)
    first, last = done.result.steps[0], done.result.steps[-1]
    assert (first.verdict, done.result.faults, last.record.status) == (verdict, (), "done")
    assert cause in first.checks[0].reason
    assert not done.folder.changes()


def test_jobs_give_the_same_bits_as_one_by_one(run):
    sag = {"kind": f"{OWN_KIND / 'support.py'}:SUPPORT", "code": str(OWN_KIND / "utility.toml")}
    steps = sag, JUMP, own("listen"), own("refuse", on_failure="stop"), own("listen")
    alone, together = run(*steps), run(*steps, out="together", jobs=2)
    assert repeatable(alone) == repeatable(together)
    assert [step.status for step in together.folder.steps()[-2:]] == ["done", "not run"]
    # The findings read the captures where they are now.
    traces = [each.result.steps[2].findings.traces["change_pu"] for each in (alone, together)]
    assert np.array_equal(*traces)
    assert not together.folder.changes()


@pytest.mark.parametrize("jobs", [None, 2])
def test_a_mistake_in_a_step_ends_the_run_which_then_resumes(run, tmp_path, jobs):
    (flag := tmp_path / "flag").touch()
    steps = own("listen"), own("break_if_told", arguments={"flag": str(flag)}), own("listen")
    with pytest.raises(KeyError, match="told to"):
        run(*steps, jobs=jobs)
    assert [step.status for step in RunFolder(tmp_path / "run").steps()] == ["done", "fault", "not run"]
    flag.unlink()
    resumed = run(*steps, jobs=jobs, resume=True)
    assert (verdicts(resumed), resumed.folder.changes()) == (["pass"] * 3, [])
    assert repeatable(resumed)[1] == repeatable(run(*steps, out="whole"))[1]


@pytest.mark.parametrize(
    ("name", "told"), [("odd", "Odd: odd 1 and 2"), ("die", "a worker's process was killed")]
)
def test_the_command_says_what_ended_a_worker_and_leaves_no_scratch_files(
    run, tmp_path, monkeypatch, name, told
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    file = write_toml(tmp_path / "ended.toml", {"steps": [own(name), JUMP]})
    command = start_gridbench("run", file, "--bench", "simulation", "--jobs", 2, "--out", tmp_path / "run")
    assert f"error: {told}" in command.communicate()[1]
    assert command.returncode == 4
    assert sys.platform != "linux" or not list(scratch.iterdir())


def test_the_command_gives_the_same_bits_with_jobs_whatever_the_threads(tmp_path, monkeypatch):
    """A scan's sums are large enough for a BLAS to share them out."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    file = write_toml(tmp_path / "two.toml", {"steps": [{"kind": "scan", "highest_hz": 300.0}, JUMP]})
    results = []
    for jobs in 1, 2:
        out = tmp_path / f"run-{jobs}"
        command = start_gridbench("run", file, "--bench", "simulation", "--jobs", jobs, "--out", out)
        assert "Report:" in command.communicate()[0]
        results.append(json.loads((out / "result.json").read_bytes())["steps"])
    assert results[0] == results[1]


def test_a_device_with_a_dsp_measures_the_grid_through_it(tmp_path):
    rating = {"f0_hz": 50.0, "s_base_va": 1e5, "v_base_v": 381.05}
    grid = {"device": "gfl-paper", "source_impedance_pu": [0.0, 1.0818], "perturbation_pu": 0.025}
    bench = write_toml(tmp_path / "bench.toml", {"rating": rating, "simulation": grid})
    sweep = {"kind": "impedance-sweep", "p_pu": 0.3, "tones_hz": [20.0, 75.0, 130.0]}
    sequence = write_toml(tmp_path / "sweep.toml", {"steps": [sweep]})
    (step,) = harness.run_sequence(sequence, bench=bench, out=tmp_path / "run").result.steps
    # 1.0818 pu of 1.452 ohm at 50 Hz.
    assert step.findings.figures["inductance_h"].reading.value == pytest.approx(5e-3, rel=0.01)


def test_a_map_shows_where_a_sequence_passes(run):
    # Behind SCR 3 a jump of 10 degrees gives about 0.175 / (0.33 + xc) pu, and the code asks for 0.2.
    done = run(JUMP, keys={"parameters": {"xc_pu": [1.5, 0.1], "droop": [-0.02, 0.02]}})
    found = json.loads((done.folder.path / "result.json").read_bytes())["map"]
    assert found["parameters"] == {"xc_pu": [0.1, 1.5], "droop": [-0.02, 0.02]}
    assert [point["verdict"] for point in found["points"]] == ["fail", "pass", "inconclusive", "fail"]
    assert "peak" in found["points"][3]["failed"]["step miso P/theta"]
    report = done.report.read_text(encoding="utf-8")
    assert "passes at 1 of 4 points" in report
    assert (report.count("<img"), len(report) < 30_000) == (1, True)


def test_a_map_can_name_another_sequence(cli, tmp_path):
    file = write_toml(tmp_path / "map.toml", {"sequence": "miso", "parameters": {"xc_pu": [0.1, 0.2]}})
    plain, mapped = (
        cli("run", each, "--bench", "simulation", "--dry-run", "--json") for each in ("miso", file)
    )
    names = [step["name"] for step in plain.json["steps"]]
    assert [step["name"] for step in mapped.json["steps"]] == [
        f"{name} [xc_pu = {value}]" for value in (0.1, 0.2) for name in names
    ]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"bench": "virtual-controller", "jobs": 2}, "for the bench simulation alone"),
        ({}, {"jobs": 0}, "jobs is 1 or more"),
        ({"parameters": {"xc_pu": [0.1]}}, {"bench": "virtual-controller"}, "only the bench simulation"),
        ({"parameters": {"drop": [0.1]}}, {}, "drop"),
        ({"parameters": {"xc_pu": [0.1, 0]}}, {}, "above zero"),
        ({"parameters": {"p_ref_pu": [0.1]}}, {}, "a step's dispatch"),
        ({"parameters": {"xc_pu": []}}, {}, "xc_pu"),
        ({"parameters": {key: [*range(1, 102)] for key in ("xc_pu", "rc_pu")}}, {}, "too many"),
    ],
)
def test_what_cannot_be_done_is_refused_before_a_folder_is_made(run, tmp_path, keys, options, message):
    with pytest.raises(harness.InputError, match=message):
        run(JUMP, keys=keys, **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", [["check"], ["safe"], ["conform"], ["serve", "--write", "served.toml"]])
def test_the_commands_for_instruments_say_that_it_has_none(cli, command):
    outcome = cli("bench", *command, "--bench", "simulation")
    assert (outcome.status, "has no instruments" in outcome.err) == (2, True)
