"""The kinds `dip` and `scr-steps`: their procedures on a plain rig, and a device's failures in whole runs."""

import numpy as np
import pytest

from analysis.events.dip_limits import DipRequirement, ScrStepsRequirement
from controllers.linear.on_grid import OnGrid
from harness import BenchCannot, InputError, linear_response, load_model, run_sequence
from harness.assessment import writing
from harness.benches.file import load_bench
from harness.runs.plan import plan_steps
from harness.runs.sequence_file import sequence_from
from sequences.findings import Findings
from sequences.kinds import dip, scr_steps
from sequences.section import Facts, Limit, Text
from tests.support.event_trials import findings_of, rig_for
from tests.support.fault_rig import FaultRig
from tests.support.served_bench import write_toml

DIP = {"p_pu": 0.5, "voltage_pu": 0.3, "duration_s": 0.15, "cessation_s": 0, "recovery_s": 1.0}
STEPS = {"p_pu": 1.0, "scr": 20, "scr_steps": [3, 1.5, 1.25], "hold_s": 2.0, "damping_ratio": 0.1}


def trial(kind, requirement, device="gfm-storage", **options):
    return findings_of(
        kind.KIND, rig_for(load_model(device), requirement, rig=FaultRig, **options), requirement
    )


def others_than(verdict, checks):
    return {check.element: check.verdict for check in checks if check.verdict != verdict}


@pytest.mark.parametrize(
    "keys",
    [
        {"fault": "two-phase-to-ground", "scr": 3, "negative_current_pu": 0.3, "jump_deg": -10},
        {"voltage_pu": 1.2, "reactive_current_pu": 0.3},
        {"voltage_pu": 0, "then": [{"voltage_pu": 0.9, "duration_s": 0.5, "ramp": True}]},
    ],
)
def test_a_good_device_passes_just_the_limits_that_are_given(keys):
    requirement = DipRequirement(**DIP | keys)
    findings = trial(dip, requirement)
    assert not others_than("pass", findings.checks)
    assert len(findings.checks) == 5 + sum(key.endswith("current_pu") for key in keys)
    assert findings.figures["duration_s"].reading.value == pytest.approx(requirement.ends_s[-1], abs=5e-4)
    parts = list(findings.section([]))
    assert any(isinstance(part, Text) and "fault branch" in part.text for part in parts)
    drawn = [each for panel in findings.plots[0].panels for each in panel.contents if isinstance(each, Limit)]
    assert [each.x for each in drawn] == [pytest.approx(requirement.returns_s[0] + 1.0, abs=0.001)]


def test_a_source_that_does_not_dip_as_far_gives_no_pass():
    class Feeble(FaultRig):
        def _start(self, stimulus):
            super()._start(DipRequirement(**DIP | {"voltage_pu": 0.36}).program(2.0))

    requirement = DipRequirement(**DIP)
    findings = findings_of(dip.KIND, rig_for(load_model("gfm-storage"), requirement, rig=Feeble), requirement)
    assert not others_than("inconclusive", findings.checks)
    assert "0.36 pu in place of 0.30 pu" in findings.doubts[0]


def test_each_impedance_is_confirmed_from_the_data():
    requirement = ScrStepsRequirement(**STEPS)
    good = trial(scr_steps, requirement, switched=lambda asked_pu: asked_pu)
    assert not others_than("pass", good.checks)
    assert [1 / abs(each.found_pu) for each in good.changes] == pytest.approx(STEPS["scr_steps"], rel=0.01)
    stronger = trial(scr_steps, requirement, switched=lambda asked_pu: 0.92 * asked_pu)
    assert not others_than("inconclusive", stronger.checks)
    assert "at SCR 1.25, the impedance was" in stronger.doubts[-1]


def test_an_oscillation_at_a_multiple_of_f0_fails_the_steps_from_where_it_starts():
    rig = rig_for(load_model("gfm-storage"), requirement := ScrStepsRequirement(**STEPS), rig=FaultRig)
    evidence = findings_of(scr_steps.KIND, rig, requirement).evidence
    last = evidence.recordings[-1]
    swing = 0.06 * np.sin(2 * np.pi * 180 * np.arange(len(last.samples)) / last.sample_rate_hz)
    last.samples[:, 3:] *= 1 + swing[:, None]
    findings = scr_steps.KIND.assess(evidence)
    (failed,) = (check for check in findings.checks if check.verdict != "pass")
    assert (failed.element, failed.verdict) == ("quick oscillation left", "fail")
    assert failed.reason.startswith("first at SCR 1.25")
    assert findings.figures["weakest_scr"].reading.value == pytest.approx(1.5, rel=0.05)


def test_the_weakest_grid_stands_beside_what_nyquist_predicts():
    model = load_model("gfl-typical")
    findings = trial(scr_steps, ScrStepsRequirement(p_pu=1.0, scr_steps=(10, 1.2), hold_s=1.0), "gfl-typical")
    scan = Findings()
    scan.response = linear_response(model, np.geomspace(0.1, 3000, 120), p_pu=1.0)
    said = dict(next(part.pairs for part in findings.section([scan]) if isinstance(part, Facts)))
    assert said["Measured"] == "Stable down to SCR 10, and not at 1.2"
    limit_scr = float(said["Nyquist, from the scan"].split("SCR ")[1].split(",")[0])
    for factor, is_stable in ((1.15, True), (0.85, False)):
        matrix = OnGrid(model, factor * limit_scr, 6).dispatched(1, 1.0, 0).linearise().matrix
        assert (np.linalg.eigvals(matrix).real.max() < 0) == is_stable


def run(tmp_path, monkeypatch, kind, keys, device):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)
    write_toml(
        tmp_path / "code.toml", {"name": "own", "source": "a test", "requirements": [{"kind": kind} | keys]}
    )
    sequence = write_toml(tmp_path / "one.toml", {"steps": [{"kind": kind, "code": "code.toml"}]})
    result = run_sequence(sequence, bench="virtual-campaign", device=device, out=tmp_path / "run").result
    assert not result.faults
    return [check for check in result.checks if check.verdict == "fail"]


def test_a_device_that_trips_in_the_dip_fails_just_that_check(tmp_path, monkeypatch):
    protection = {"under_voltage": [{"pu": 0.5, "after_s": 0.05}]}
    device = write_toml(tmp_path / "device.toml", {"model": "storage", "protection": protection})
    (failed,) = run(tmp_path, monkeypatch, "dip", DIP, str(device))
    assert failed.element == "trips"
    assert "was disconnected" in failed.reason


def test_a_device_that_slips_at_scr_1_5_fails_just_that_check(tmp_path, monkeypatch):
    (failed,) = run(tmp_path, monkeypatch, "scr-steps", STEPS, "gfl-typical")
    assert failed.element == "pole slips"
    assert failed.reason.startswith("first at SCR 1.5")


@pytest.mark.parametrize(
    ("bench", "step", "error", "words"),
    [
        ("virtual", {"kind": "dip", "voltage_pu": 0.5, "duration_s": 0.1}, BenchCannot, "limits.events"),
        ("virtual", {"kind": "scr-steps", "scr_steps": [3]}, BenchCannot, "limits.events"),
        ("virtual-campaign", {"kind": "scr-steps", "scr_steps": [4]}, BenchCannot, "no step near"),
        ("virtual-campaign", {"kind": "dip"}, InputError, "needs a code, or voltage_pu"),
        ("virtual-campaign", {"kind": "dip", "voltage_pu": 1.0, "duration_s": 1}, InputError, "move a phase"),
        ("virtual-campaign", {"kind": "dip", "voltage_pu": 50, "duration_s": 1}, InputError, "voltage_pu"),
        ("virtual-campaign", {"kind": "scr-steps", "scr_steps": [2, 3]}, InputError, "lower than"),
    ],
)
def test_what_cannot_be_played_is_refused_before_anything_is_on(tmp_path, bench, step, error, words):
    with pytest.raises(error, match=words):
        plan_steps(sequence_from({"steps": [step]}, tmp_path / "one.toml"), load_bench(bench))
