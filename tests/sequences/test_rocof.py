"""The frequency ramp test, on devices that are simulated in process."""

import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.judging.ramp_limits import RampRequirement
from controllers.models.virtual_machine import VSM
from harness import Figure, Findings, Program, Reading, Segment, linear_response, load_model
from sequences.kinds.rocof import KIND
from sequences.kinds.rocof.procedure import RampTest
from sequences.section import Table
from tests.support.event_trials import findings_of, rig_for
from tests.support.jump_trials import mains_distortion
from tests.support.population import draw

LIMITS = {"settling_band_pu": 0.01, "droop_tolerance_pu": 0.05, "least_damping": 0.3, "inertia_s": 2.0}
MISO = RampRequirement(rocof_hz_per_s=4, hold_s=2, p_pu=0.5, scr=10, **LIMITS)
ERCOT = RampRequirement(deviations_hz=(-1, 0), hold_s=1.5, p_pu=0, scr=3, energy_inertia_s=2.5)


def found(model, requirement, **options):
    return findings_of(KIND, rig_for(model, requirement, **options), requirement)


def not_passed(findings):
    return {check.element: check.verdict for check in findings.checks if check.verdict != "pass"}


def test_the_storage_inverter_passes_and_shows_its_settings():
    model = load_model("gfm-storage")
    findings = found(model, MISO)
    assert (len(findings.checks), not_passed(findings)) == (4, {})
    assert findings.figures["inertia_s"].reading.value == pytest.approx(model.parameters.inertia_s, rel=0.05)
    assert findings.figures["droop_pu"].reading.value == pytest.approx(model.parameters.droop_pu, rel=0.03)


def test_a_large_swing_is_not_taken_for_a_limit_or_a_dead_band():
    heavy = load_model("vsm-heavy").with_parameters(inertia_s=8, damping_pu=30, rc_pu=0.005)
    profile = RampRequirement(
        rocof_hz_per_s=2, deviations_hz=(-0.8, 0), hold_s=3, p_pu=0.1, scr=10, inertia_s=1
    )
    figures = found(heavy, profile).figures
    assert figures["inertia_s"].reading.value == pytest.approx(8, rel=0.03)
    assert figures["droop_pu"].reading.value == pytest.approx(1 / 30, rel=0.03)


def test_a_machine_s_slow_governor_is_not_taken_for_inertia():
    machine = draw("machine", [1, 18])
    figures = found(machine, ERCOT.model_copy(update={"hold_s": 2.5}), noisy=False).figures
    assert figures["inertia_s"].reading.value == pytest.approx(machine.parameters.inertia_s, rel=0.1)


def test_a_dead_band_is_measured():
    model = load_model("gfm-storage").with_parameters(dead_band_hz=0.1)
    band = found(model, ERCOT).figures["dead_band_hz"].reading
    assert 0.03 < band.low < 0.1 < band.high < 0.2


@pytest.mark.parametrize(
    ("model", "failed"),
    [
        (VSM.with_parameters(inertia_s=0.1, damping_pu=40), "inertia"),
        (load_model("vsm-heavy").with_parameters(inertia_s=3, damping_pu=30), "damping ratio"),
    ],
    ids=["no inertia", "lightly damped"],
)
def test_a_device_that_is_wrong_in_one_way_fails_just_that_check(model, failed):
    assert not_passed(found(model, MISO)) == {failed: "fail"}


def test_too_wide_a_dead_band_is_not_taken_for_a_weaker_droop():
    model = load_model("gfm-storage").with_parameters(dead_band_hz=0.45)
    findings = found(model, MISO)
    assert "distance from the droop value" in not_passed(findings)
    held_back_pu = (0.45 - MISO.dead_band_hz) / (model.parameters.droop_pu * 60)
    assert findings.figures["droop_error_pu"].reading.value == pytest.approx(held_back_pu, rel=0.2)


def test_a_grid_follower_has_neither_inertia_nor_droop():
    findings = found(load_model("gfl-typical"), MISO)
    assert not_passed(findings) == {"inertia": "fail", "distance from the droop value": "fail"}
    assert findings.figures["droop_pu"].reading.low > 1
    assert findings.measured.course.reactance_pu == findings.impedance_pu.imag
    assert not_passed(found(load_model("gfl-typical"), ERCOT)) == {"inertia by the energy": "fail"}


def test_a_declared_droop_is_held_to():
    declared = MISO.model_copy(update={"droop_pu": 0.04})
    assert not_passed(found(load_model("gfm-storage"), declared)) == {"distance from the droop value": "fail"}


def test_a_source_that_ramps_too_slowly_gives_no_pass():
    rig = rig_for(load_model("gfm-storage"), ERCOT)
    play = rig._start
    rig._start = lambda program: play(
        Program(
            [Segment(each.duration_s, rocof_hz_per_s=0.8 * each.rocof_hz_per_s) for each in program.segments]
        )
    )
    (check,) = findings_of(KIND, rig, ERCOT).checks
    assert (check.verdict, "ramp 1 was at -0.8 Hz/s" in check.reason) == ("inconclusive", True)


def test_behind_the_wrong_impedance_no_ramp_is_made():
    with pytest.raises(InputError, match="no ramp was made: the bench has"):
        found(load_model("gfm-storage"), ERCOT, grid_pu=0.02j)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give one or more of"),
        ({"inertia_s": 1, "deviations_hz": [61, 60]}, "count from nominal"),
        ({"inertia_s": 1, "deviations_hz": [1]}, "end with 0"),
        ({"energy_inertia_s": 1, "rocof_hz_per_s": 4}, "needs a ramp of 0.5 s"),
    ],
)
def test_a_requirement_that_cannot_be_judged_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        RampRequirement(p_pu=0, **keys)


def test_a_step_cannot_change_its_code_s_profile():
    with pytest.raises(InputError, match="the code sets hold_s"):
        RampTest(hold_s=1).program(MISO)


def test_the_section_compares_the_ramps_with_a_scan():
    model = VSM.with_parameters(inertia_s=3, damping_pu=50)
    scan = Findings(figures={"inertia_s": Figure("inertia", Reading.around(9, 0.1), "s")})
    scan.response = linear_response(model, [1.0, 10.0], p_pu=0)
    table = [part for part in found(model, ERCOT).section([scan]) if isinstance(part, Table)][-1]
    assert [(row[0], row[-1]) for row in table.rows] == [
        ("Inertia", "differ"),
        ("|P/theta| at 1 Hz", "agree"),
    ]


def test_a_fit_with_many_terms_gives_no_pass_on_inertia_that_it_traded_for_a_delay():
    inner_loops = {"kpv": 1.567, "kiv": 10.7, "kpc": 1.247, "feedforward": 0.683, "mq": 0.043, "tf_s": 0.0316}
    impedances = {"xc_pu": 0.1588, "rc_pu": 0.0168, "rv_pu": 0.0457, "xv_pu": 0.0107}
    model = VSM.with_parameters(inertia_s=0.552, damping_pu=77.0, **inner_loops, **impedances)
    asked = RampRequirement(deviations_hz=(-1, 0), hold_s=2.5, p_pu=0, scr=3, inertia_s=2.5)
    findings = found(model, asked, seed=10193, noisy=True, disturbance=mains_distortion)
    assert "inertia" in not_passed(findings)
    assert findings.figures["inertia_s"].reading.low < 0.552
