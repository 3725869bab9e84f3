"""Events under test and a run's own events, in whole runs."""

import sys
from pathlib import Path

import pytest

from harness import BenchCannot, BenchFault, InputError, Program, Segment
from harness import run_events as told
from harness.assessment import writing
from harness.benches.file import load_bench
from harness.configuration import toml_file
from harness.runs.plan import plan_steps
from harness.runs.sequence_file import sequence_from
from harness.storage.journal import read_events
from harness.storage.run_folder import RunFolder
from instruments.limits import EventLimits
from sequences.live.grant import check_plan
from sequences.procedure import BenchFacts, Plan
from tests.support.events import GRANT, TRIPS_IN_A_DIP, dip, run_functions
from tests.support.served_bench import served_bench, virtual_bench_file, write_toml

STEPS = """
from harness import Program, Segment

def ride(rig):
    with rig.event():
        rig.record("dip", 1.0, stimulus=Program([Segment(0.15, voltage_pu=0.0)]))
    rig.check("one", 1, at_least=0)
"""


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)


def ride(rig):
    with rig.event():
        rig.record("dip", 1.0, stimulus=dip(0.0))
    rig.check("one", 1, at_least=0)


def brief(rig):
    rig.wait(0.3)
    rig.check("one", 1, at_least=0)


def test_a_device_that_trips_fails_the_run_and_latches_nothing(cli, tmp_path):
    Path("steps.py").write_text(STEPS, encoding="utf-8")
    step = {"kind": "python", "function": "steps.py:ride", "p_pu": 0.3, "event": {"least_voltage_pu": 0}}
    sequence = write_toml(Path("ride.toml"), {"on_failure": "continue", "steps": [step, step]})
    with served_bench(tmp_path, {"events": GRANT}, protection=TRIPS_IN_A_DIP) as served:
        done = cli("run", sequence, "--bench", served.file, "--out", "run")
        assert (done.status, served.state().is_off) == (1, True)
        assert cli("bench", "safe", "--bench", served.file, "--json").json["latched"] is False
    assert 'on_failure = "restart"' in done.err
    first, second = RunFolder(Path("run")).steps()
    assert (first.status, second.status) == ("done", "not run")
    assert first.device_failure.startswith("the device tripped")
    assert first.recordings()[0].duration_s == 1.0


def test_a_sequence_may_start_the_device_again_and_its_reader_is_told_all(tmp_path):
    def twice(rig):
        ride(rig)
        ride(rig)
        raise RuntimeError("a step cannot go on to another event with no device")

    events = []
    steps = twice, {"function": brief, "p_pu": 0.4}
    run = run_functions(
        tmp_path, *steps, on_failure="restart", on_event=events.append, protection=TRIPS_IN_A_DIP
    )
    assert run.result.verdict == "fail"

    def of(kind):
        return [event for event in events if isinstance(event, kind)]

    assert [(each.name, each.verdict) for each in of(told.StepEnded)] == [
        ("twice", "fail"),
        ("brief", "pass"),
    ]
    assert [each.on for each in of(told.Switched) if each.switch == "contactor"] == [True, False, True]
    assert [each.in_event for each in of(told.LimitsChanged)] == [True, False]
    assert (len(of(told.DeviceDisconnected)), len(of(told.Checked))) == (1, 2)
    assert events[-1] == told.ShutDown(None, ())
    assert 0 < of(told.Progress)[-1].done_s <= of(told.Progress)[-1].total_s
    assert any(each.p_pu == pytest.approx(0.4, abs=0.02) for each in of(told.Measured))


def test_a_device_that_will_not_start_again_ends_the_run_with_no_fault(tmp_path):
    protection = TRIPS_IN_A_DIP | {"latches": True}
    run = run_functions(
        tmp_path, ride, brief, brief, on_failure="restart", protection=protection, start_timeout_s=1
    )
    assert (run.result.verdict, run.folder.faults()) == ("fail", [])
    assert [step.status for step in run.folder.steps()] == ["done", "fault", "not run"]


def test_a_resume_does_not_hide_a_failure_of_the_device(tmp_path):
    attempts = []

    def cut_short(rig):
        attempts.append(rig)
        if len(attempts) == 1:
            ride(rig)
            raise BenchFault("lost")
        brief(rig)

    with pytest.raises(BenchFault, match="lost"):
        run_functions(tmp_path, cut_short, protection=TRIPS_IN_A_DIP)
    assert run_functions(tmp_path, cut_short, protection=TRIPS_IN_A_DIP, resume=True).result.verdict != "pass"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to rename the folder")
@pytest.mark.parametrize("steps_after", [0, 1])
def test_a_folder_that_is_renamed_keeps_its_whole_journal(tmp_path, steps_after):
    def rename(rig):
        (tmp_path / "run").rename(tmp_path / "new name")

    with pytest.raises(BenchFault, match="new name --resume"):
        run_functions(tmp_path, rename, *[brief] * steps_after)
    assert not (tmp_path / "run").exists()
    assert [line["event"] for line in read_events(tmp_path / "new name/journal.jsonl")][-2:] == [
        "fault",
        "shutdown",
    ]
    assert RunFolder(tmp_path / "new name").was_shut_down()


@pytest.mark.parametrize(
    ("grant", "needs", "message"),
    [
        (None, {"least_voltage_pu": 0}, r"needs least_voltage_pu = 0, and the bench allows 0\.5"),
        (GRANT, {"phase_jump_deg": 90}, "needs phase_jump_deg = 90, and the bench allows 60"),
        (GRANT, {"duration_s": 30}, "needs duration_s = 30, and the bench allows 10"),
        (GRANT | {"recovery_s": 2}, {"recovery_s": 3}, "recovery_s"),
        ({"least_voltage_pu": 0}, {"switch_under_load": True}, "switch_under_load"),
    ],
)
def test_what_is_not_granted_is_refused_in_the_plan(tmp_path, grant, needs, message):
    sequence = sequence_from(
        {"steps": [{"kind": "python", "function": ride, "event": needs}]}, tmp_path / "s.toml"
    )
    with pytest.raises(BenchCannot, match=message):
        plan_steps(sequence, load_bench(virtual_bench_file(tmp_path, grant and {"events": grant})))


def test_a_plan_s_stimuli_get_the_wider_limits_only_with_an_event(tmp_path):
    definition = load_bench(virtual_bench_file(tmp_path, {"events": GRANT}))
    bench = definition.build()
    facts = BenchFacts(bench.rating, bench.limits, definition.file.sensors, 1e4, bench.waveform.repertoire)

    def refusal(stimulus, event=EventLimits(), **more):  # noqa: B008
        try:
            check_plan(bench, facts, Plan(1, 1, (stimulus,), event, **more))
        except InputError as error:
            return "cannot" if isinstance(error, BenchCannot) else "mistake"

    assert (refusal(dip(0.0)), refusal(dip(0.0), None)) == (None, "mistake")
    assert refusal(dip(1.5)) == refusal(dip(0.0, 11)) == refusal(dip(0.0), impedances_pu=(1j,)) == "cannot"
    assert refusal(Program([Segment(1e-6)])) == "mistake"


@pytest.mark.parametrize(
    ("grant", "message"), [({"current_pu": 1.2}, "can only be wider"), ({"current_pu": 200}, "current_pu")]
)
def test_a_grant_that_makes_no_sense_is_refused(tmp_path, grant, message):
    with pytest.raises(InputError, match=message):
        load_bench(virtual_bench_file(tmp_path, {"events": grant}))


def test_the_instruments_have_to_carry_what_is_granted(tmp_path):
    path = Path(__file__).parents[2] / "examples/benches/ametek-nidaq.toml"
    table = toml_file.read_table(path)
    table["limits"] = table.get("limits", {}) | {"events": {"peak_current_pu": 8}}
    with pytest.raises(InputError, match="the current limit peaks at"):
        load_bench(write_toml(tmp_path / "bench.toml", table)).build()


TARGET = """
import numpy
from harness import Settings

class Stops:
    settings_type, needs_operator, roles, resources = Settings, False, {"target"}, ()
    def __init__(self, settings, rating, limits): pass
    def connect(self): return "ours"
    def close(self): pass
    def stop_injection(self): pass

class Half(Stops):
    def inject(self, tone_hz, amplitude_a, quiet_s): pass

class Whole(Half):
    telemetry_rate_hz = 10.0
    def is_injecting(self): return True
    def start_telemetry(self): pass
    def read_telemetry(self): return numpy.ones((2, 8))
"""


def test_a_target_is_refused_before_any_connection_unless_it_has_all_that_is_called(cli, tmp_path):
    Path("target.py").write_text(TARGET, encoding="utf-8")
    sweep = {"kind": "impedance-sweep", "tones_hz": [43], "settle_s": 0.2, "record_s": 0.2}
    sequence = write_toml(Path("sweep.toml"), {"steps": [sweep]})
    with served_bench(tmp_path) as served:

        def run(name, *options):
            table = toml_file.read_table(served.file)
            table["instruments"]["dsp"] = {"driver": f"{Path('target.py').resolve()}:{name}"}
            return cli("run", sequence, "--bench", write_toml(served.file, table), *options)

        for name in ("Stops", "Half"):
            refused = run(name)
            assert (refused.status, "is_injecting" in refused.err) == (2, True)
        assert served.state().time_s == 0
        run("Whole", "--out", "run")
    (step,) = RunFolder(Path("run")).steps()
    assert (step.status, len(step.captures), len(step.logs)) == ("done", 2, 1)
