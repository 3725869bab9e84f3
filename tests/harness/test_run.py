"""`gridbench run`, from a sequence file to a run folder."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from harness.assessment import writing
from harness.configuration import builtin
from harness.runs.sequence_file import load_sequence
from harness.storage.journal import append_event, read_events
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import QUICK_SCAN, served_bench, virtual_bench_file, write_toml

STEPS = """
import datetime, os, sys
import numpy as np
from harness import Stimulus, Tones

def dip(rig, to_pu):
    print("this must not spoil the JSON")
    volts = rig.record("../dip <b>", 0.2, stimulus=Stimulus(voltage_pu=to_pu, fade_s=0.05)).samples[-1000:]
    return {"rms_v": (volts[:, 0] ** 2).mean() ** 0.5}

def refute(rig):
    assert rig.bench_time_s < 0, "time ran forwards"

def crash(rig):
    1 / 0

def leave(rig):
    sys.exit(0)

def look(rig):
    return datetime.date(2026, 1, 2), os.isatty(1) or os.path.sameopenfile(1, 2)

def overreach(rig):
    rig.play(Stimulus(voltage_pu=1.3))

def swell(rig):
    amplitudes = np.array([0.01 + 0j])
    stimulus = Stimulus(tones=Tones(np.array([10.0]), amplitudes, 0 * amplitudes))
    rig.play(stimulus)
    amplitudes *= 10
    volts = rig.record("swell", 0.6).samples[:][:, :3]
    rig.check("ripple", np.ptp((volts**2).sum(axis=1) ** 0.5) / 2 / 400, at_least=0.008, at_most=0.02)
    rig.play(stimulus)

def generate(rig):
    yield
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    (tmp_path / "steps.py").write_text(STEPS, encoding="utf-8")

    def run_steps(steps, *options, bench="virtual", **keys):
        sequence = write_toml(tmp_path / "sequence.toml", {**keys, "steps": steps})
        return cli("run", sequence, "--bench", bench, "--out", "out", "--json", *options)

    return run_steps


def python(function, **keys):
    return {"kind": "python", "function": f"steps.py:{function}", **keys}


def test_a_dry_run_spells_out_grids_repeats_and_requirements(run, no_network):
    steps = [
        {"kind": "step", "code": "ercot"},
        {"kind": "scan", "p_pu": [0.2, 0.8], "q_pu": [0, 0.1], "repeats": 2},
    ]
    planned = run(steps, "--dry-run").json
    points = [(step["p_pu"], step["q_pu"]) for step in planned["steps"]]
    assert points == [
        *[(0.5, 0)] * 2,
        *[(1, 0)] * 2,
        *[(p, q) for p in (0.2, 0.8) for q in (0, 0.1) for _ in range(2)],
    ]
    assert len({step["name"] for step in planned["steps"]}) == 12
    assert planned["bench_time_s"] == pytest.approx(sum(step["bench_time_s"] for step in planned["steps"]))
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "bench",
    sorted((Path(__file__).parents[2] / "examples/benches").glob("*.toml")),
    ids=lambda path: path.stem,
)
def test_a_dry_run_on_real_instruments_contacts_nothing(cli, no_network, bench):
    planned = cli("run", "aemo", "--bench", bench, "--dry-run")
    assert planned.status == 0, planned.err
    assert "scan aemo P/theta" in planned.out


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"kind": "scna"}, "steps[1].kind"),
        ({"kind": "scan", "repeat": 2}, "steps[1].repeat: unknown key. Did you mean repeats?"),
        ({"kind": "scan", "p_pu": [0.5, 1.5]}, "limits.power_pu"),
        ({"kind": "scan", "amplitude_pu": 0.05}, "perturbation_pu"),
        ({"kind": "scan", "code": "erct"}, "erct"),
        ({"kind": "scan", "code": "aemo", "element": "Q/V"}, "aemo has no requirement for Q/V"),
        ({"kind": "scan", "element": "Q/V"}, "an element needs a code"),
        ({"kind": "scan", "p_pu": [0.1] * 200, "q_pu": [0.1] * 200}, "at most 10000 steps"),
        ({"kind": "step", "phase_deg": -40}, "phase_jump_deg"),
        ({"kind": "step", "phase_deg": -5, "before_s": 5}, "before_s"),
        (
            {"kind": "step", "code": "ercot", "p_pu": 0.5},
            "Q/V: it could never pass, since the dispatch is P = 0.5",
        ),
        (QUICK_SCAN | {"q_pu": [0, 0.2]}, "the code asks for P = 1, Q = 0"),
        (QUICK_SCAN | {"tones_hz": [5, 10, 15]}, "do not cover the code's band"),
        ({"kind": "step", "code": "ercot", "after_s": 0.1}, "after_s has to be longer"),
        (python("look", duration_s=1e300), "duration_s"),
        (python("absent"), "has no function 'absent'"),
        (python("dip", arguments={"to": 1}), "to_pu"),
        (python("generate"), "plain function"),
        ({"kind": "python", "function": "none.py:f"}, "none.py"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_connection(run, no_network, step, message):
    refused = run([step])
    assert refused.status == 2
    assert message in refused.err
    assert refused.err.count("\n") == 1
    assert not Path("out").exists()


def test_a_step_s_keys_are_read_as_in_any_table_and_its_file_is_kept_once(run, tmp_path):
    steps = [python("refute", **{"P-pu": 0.3, "on-failure": "stop"}), python("crash")]
    sequence = load_sequence(write_toml(tmp_path / "two.toml", {"steps": steps}))
    assert (sequence.steps[0].entry.p_pu, sequence.steps[0].on_failure) == (0.3, "stop")
    assert sorted(sequence.inputs) == ["1-steps.py", "sequence.toml"]


def test_a_user_s_step_is_recorded_with_what_was_run(run):
    done = run([python("dip", arguments={"to_pu": 0.95}, p_pu=0.3)])
    assert (done.status, done.json["verdict"]) == (0, None)
    folder = RunFolder(Path("out"))
    (step,) = folder.steps()
    assert step.details["returned"]["rms_v"] == pytest.approx(0.95 * 400 / 3**0.5, rel=0.02)
    assert [path.relative_to("out").as_posix() for path in step.captures] == ["captures/001-dip/01-dip-b.h5"]
    assert step.recordings()[0].name == "../dip <b>"
    assert folder.provenance.virtual
    assert folder.provenance.seeds == {"virtual_bench": 1}
    kept = {path.read_text(encoding="utf-8") for path in Path("out/inputs").iterdir()}
    assert {STEPS, Path("sequence.toml").read_text(encoding="utf-8")} <= kept
    assert run([python("refute")]).status == 2, "a run folder is never overwritten"


def test_a_step_may_return_a_date_and_its_programs_print_to_standard_error(run):
    assert run([python("look")]).status == 0
    assert RunFolder(Path("out")).steps()[0].details["returned"] == ["2026-01-02", True]


def test_a_step_s_file_that_exits_is_refused(run):
    Path("steps.py").write_text("raise SystemExit(0)", encoding="utf-8")
    assert run([python("any")]).status == 2


@pytest.mark.parametrize("limit", [{"voltage_pu": 0.9}, {"current_pu": 0.1}])
def test_limits_that_the_power_up_would_pass_are_refused(run, tmp_path, no_network, limit):
    refused = run([python("refute")], bench=virtual_bench_file(tmp_path, limit))
    assert refused.status == 2
    assert "at power-up" in refused.err


def test_a_signal_does_not_interrupt_bench_safe(cli, monkeypatch):
    monkeypatch.setattr(
        "sequences.live.shutdown.Shutdown.run", lambda self: signal.raise_signal(signal.SIGINT)
    )
    assert cli("bench", "safe", "--bench", "virtual").status == 0


@pytest.mark.parametrize(("on_failure", "second"), [("continue", "done"), ("stop", "not run")])
def test_what_follows_a_failure(run, on_failure, second):
    failed = run([python("refute"), python("dip", arguments={"to_pu": 1})], on_failure=on_failure)
    assert failed.status == 1
    assert failed.json["checks"][0]["reason"].endswith("time ran forwards")
    assert [step["status"] for step in failed.json["steps"]] == ["done", second]


@pytest.mark.parametrize(
    ("function", "cause"),
    [("crash", "division by zero"), ("overreach", "voltage_pu"), ("leave", "called sys.exit")],
)
def test_a_step_that_raises_shuts_the_bench_down(run, function, cause):
    ended = run([python(function)])
    assert ended.status == 4
    assert cause in ended.json["error"]
    assert RunFolder(Path("out")).was_shut_down()
    assert json.loads(Path("out/result.json").read_bytes())["verdict"] == "inconclusive"


def test_amplitudes_that_are_scaled_in_place_are_not_played(run):
    assert "a perturbation of 0.1 is past" in run([python("swell")]).err
    (fault,) = (event for event in read_events(Path("out/journal.jsonl")) if event["event"] == "step fault")
    assert 0.008 < fault["checks"][0]["value"] < 0.02, "what was playing stayed as it was checked"


def test_resume_refuses_a_changed_bench_or_sequence(run, tmp_path):
    steps = [python("crash")]
    run(steps)
    assert "the sequence has changed" in run([python("crash", p_pu=0.1)], "--resume").err
    assert "the bench has changed" in run(steps, "--resume", "--device", "gfm-weak").err
    assert "the bench has changed" in run(steps, "--resume", bench=virtual_bench_file(tmp_path, seed=2)).err
    Path("steps.py").write_text(STEPS.replace("1 / 0", "pass"), encoding="utf-8")
    assert "the sequence has changed" in run(steps, "--resume").err


def test_too_little_disk_is_refused(run, monkeypatch, no_network):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9e6, 8e6, 1e6))
    assert "has 1 MB free" in run([QUICK_SCAN]).err


def test_a_bench_found_on_is_made_safe_first(run, cli, tmp_path):
    with served_bench(tmp_path) as served:
        for command in (["bench", "safe"], ["bench", "check"]):
            plant = served.bench.plant
            plant.relay_closed = plant.contactor_closed = True
            done = cli(*command, "--bench", served.file)
            assert done.status == 0, done.err
            assert served.state().is_off
        assert "found on (source, contactor)" in done.err

        plant.relay_closed = True
        served.bench.scpi["impedance"].server.refusing = True
        refused = cli("bench", "check", "--bench", served.file)
        assert (refused.status, served.state().is_off) == (4, True)
        assert "instruments.impedance" in refused.err


def test_a_line_that_was_cut_short_costs_no_other(tmp_path):
    journal = tmp_path / "journal.jsonl"
    append_event(journal, "first")
    with journal.open("ab") as file:
        file.write(b'{"event": "step do')
    append_event(journal, "third")
    assert [event["event"] for event in read_events(journal)] == ["first", "third"]


@pytest.mark.parametrize("name", ["ercot", "ERCOT "])
def test_an_edited_code_does_not_run_under_the_built_in_s_name_and_both_are_kept(tmp_path, name):
    text = builtin.find("codes", "ercot").read_text(encoding="utf-8")
    edited = text.replace("peak_pu = 0.03", "peak_pu = 0.003").replace('"ercot"', f'"{name}"')
    (tmp_path / "ercot.toml").write_bytes(edited.encode())
    steps = [QUICK_SCAN | {"code": "ercot.toml"}, QUICK_SCAN]
    sequence = load_sequence(write_toml(tmp_path / "two.toml", {"steps": steps}))
    assert [step.entry.code["name"] for step in sequence.steps] == [f"{name} (edited)", "ercot"]
    assert {text.encode(), edited.encode()} <= set(sequence.inputs.values())
