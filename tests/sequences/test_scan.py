"""Scans of the nonlinear model, against its exact linearisation."""

import numpy as np
import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.judging.verdict import BENCH_NOTCH, judge_response
from analysis.signals.recording import Recording
from analysis.stimuli.program import Program
from analysis.stimuli.repertoire import STIMULI_ONLY
from analysis.stimuli.scan_labels import ScanLabels
from analysis.stimuli.stimulus import Stimulus
from controllers.models.droop import DROOP
from harness.configuration.code_file import load_code
from harness.configuration.device_file import load_model
from instruments.limits import Limits
from sequences.kinds.scan.procedure import Scan
from sequences.live.setpoints import check_stimulus
from tests.support.direct_rig import DirectRig
from tests.support.population import population
from tests.support.scan_trials import (
    MAGNITUDE,
    PHASE,
    TOLERANCES,
    Notch,
    covered,
    notched,
    scanned,
    truth_of,
    with_margin,
    wrong_sign,
)
from tests.support.synthetic import errors


def worst_error(response, model=DROOP):
    return errors(response, truth_of(model, response.frequency_hz)).max()


def peak_current_pu(rig):
    return max(abs(each.samples[:, 3:]).max() for each in rig.recordings) / rig.facts.rating.peak_current_a


@pytest.mark.parametrize(
    ("scan", "most_s"),
    [
        (Scan(accuracy_percent=1), 7.8),
        (Scan(mode="fixed"), 11.2),
        (Scan(mode="stepped", tones=6, accuracy_percent=0.4), 30),
        (Scan(accuracy_percent=0.1, max_time_s=20), 20.5),
        (Scan(tones_hz=(2, 3, 4, 5, 7, 10, 14, 20, 30), max_time_s=1), 8),
    ],
)
def test_each_mode_is_accurate_and_keeps_to_its_plan_and_the_limits(scan, most_s):
    rig, _, response = scanned(DROOP, scan=scan)
    assert worst_error(response) < (0.02 if scan.tones_hz else 0.012)
    plan = scan.plan(rig.facts, MAGNITUDE)
    assert rig.bench_time_s <= min(plan.bench_time_s, most_s)
    assert sum(each.duration_s for each in rig.recordings) <= plan.recorded_s + 0.01
    for stimulus in (*plan.stimuli, *rig.stimuli):
        check_stimulus(rig.facts, stimulus, Stimulus())
    assert rig.stimuli[-1].segments[-1].tones is None


def test_an_output_that_plays_no_program_gets_the_experiments_one_by_one():
    whole, by_one = (scanned(DROOP, **options) for options in ({}, {"repertoire": STIMULI_ONLY}))
    assert [type(each) for each in whole[0].stimuli] == [Stimulus, Program]
    assert [type(each) for each in by_one[0].stimuli] == [Stimulus] * 4
    assert by_one[0].bench_time_s - whole[0].bench_time_s == pytest.approx(0.8, abs=1e-3)
    assert max(worst_error(whole[2]), worst_error(by_one[2])) < 0.012


def test_a_sharp_swing_between_the_first_tones_is_measured():
    heavy = load_model("vsm-heavy")
    *_, response = scanned(heavy)
    assert ((response.frequency_hz > 1) & (response.frequency_hz < 3)).any()
    assert worst_error(response, heavy) < 0.02


def test_a_label_of_the_wrong_type_is_named():
    recording = Recording("mine", 1e4, np.zeros((1, 6)), labels={"steady_s": "long", "colour": "red"})
    with pytest.raises(InputError, match="mine: its label steady_s"):
        ScanLabels.of(recording)


def test_a_tighter_accuracy_takes_another_round_and_is_reached():
    _, details, response = scanned(DROOP, scan=Scan(accuracy_percent=0.5))
    assert details["rounds"][1]["for"] == ["accuracy"]
    assert response.accuracy.max() <= 0.005
    assert worst_error(response) < 0.007


def test_a_slow_device_is_given_time_to_settle():
    weak = load_model("gfm-weak")
    _, _, response = scanned(weak, scan=Scan(accuracy_percent=0.8))
    assert worst_error(response, weak) < 0.01


def test_a_busy_line_is_heard_and_avoided():
    _, details, response = scanned(
        DROOP, disturbance=lambda time_s: 0.004 * np.exp(2j * np.pi * 77.6 * time_s)
    )
    assert details["busy_hz"] == pytest.approx([17.6], abs=0.3)
    assert abs(response.frequency_hz - 17.6).min() > 1
    assert worst_error(response) < 0.012


def test_the_amplitude_stays_within_the_benchs_current_limit():
    rig, details, _ = scanned(DROOP, limits=Limits(perturbation_pu=0.1, current_pu=1.25))
    assert 1.15 < peak_current_pu(rig) < 1.25
    assert details["rounds"][0]["peak_pu"] < 0.03


def test_the_amplitude_falls_until_the_device_is_linear():
    limited = DROOP.with_parameters(current_limit_pu=1.05)
    _, details, response = scanned(limited)
    assert details["rounds"][0]["peak_pu"] < 0.012
    assert (response.doubts, worst_error(response) < 0.03) == ((), True)


def test_a_fixed_scan_in_the_current_limit_gives_no_verdict():
    *_, response = scanned(DROOP.with_parameters(current_limit_pu=1.01), scan=Scan(mode="fixed"))
    assert judge_response(response, "ercot", MAGNITUDE).verdict == "inconclusive"


def test_the_regions_hold_the_truth_with_sensor_errors_drawn():
    shares = [
        covered(scanned(model, PHASE, seed=seed, tolerances=TOLERANCES)[2], model, PHASE)
        for seed, model in enumerate(population(10, 1, ["droop"]))
    ]
    assert 0.9 <= np.mean(shares) <= 0.99


def verdict_on_bench(model, requirement, **options):
    *_, response = scanned(model, requirement, tolerances=TOLERANCES, **options)
    return judge_response(response, "moved", requirement, BENCH_NOTCH).verdict


@pytest.mark.parametrize(
    ("margin_db", "allowed"), [(1, {"pass"}), (-1, {"fail"}), (-0.03, {"fail", "inconclusive"})]
)
def test_verdicts_near_the_envelope(margin_db, allowed):
    for seed, (model, check) in enumerate(zip(population(2, 3, ["droop"]), (PHASE, MAGNITUDE), strict=True)):
        assert verdict_on_bench(model, with_margin(model, check, margin_db), seed=seed) in allowed


@pytest.mark.parametrize(("requirement", "notch_hz"), [(PHASE, 12.3), (MAGNITUDE, 13.3)])
def test_a_shallow_notch_of_1_percent_damping_is_found(requirement, notch_hz):
    notch = Notch(notch_hz, 0.01, 0.4)
    moved = with_margin(DROOP, requirement, -0.8, notch)
    assert verdict_on_bench(DROOP, moved) == "pass"
    assert verdict_on_bench(DROOP, moved, wrap=notched(notch)) != "pass"
    assert verdict_on_bench(DROOP, moved, wrap=notched(notch), scan=Scan(mode="fixed")) != "pass"


@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
def test_a_machine_with_a_lightly_damped_swing_passes(requirement):
    assert verdict_on_bench(load_model("vsm-heavy"), requirement) == "pass"


@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
def test_what_is_no_voltage_source_does_not_pass(requirement):
    def verdict(model=DROOP, **options):
        return judge_response(scanned(model, requirement, **options)[2], "ercot", requirement).verdict

    assert verdict(model=load_model("gfl-typical")) == "fail"
    assert verdict(wrap=wrong_sign) == "fail"
    assert verdict(wrap=notched(Notch(8.3))) == "fail"
    assert verdict(wrap=notched(Notch(8.3)), scan=Scan(mode="fixed")) != "pass"


def test_with_no_code_the_scan_goes_as_far_as_the_bench_allows():
    rig = DirectRig(DROOP, limits=Limits(bandwidth_hz=400))
    details = Scan(highest_hz=2000, tones=20, accuracy_percent=5).run(rig, None)
    assert 390 < details["rounds"][0]["tones_hz"][-1] <= 400


def test_the_range_widens_to_the_codes_band():
    facts, narrow = DirectRig(DROOP).facts, Scan(lowest_hz=5, highest_hz=10, tones=10)
    tones_hz = narrow.starting_tones_hz(facts, MAGNITUDE)
    assert (tones_hz[0] <= 2.473, tones_hz[-1] >= 20.79) == (True, True)
    assert narrow.starting_tones_hz(facts, load_code("entsoe").requirements[0])[0] == 5


@pytest.mark.parametrize(
    ("scan", "limits", "cause"),
    [
        (Scan(), Limits(bandwidth_hz=15), "has to reach 20.7"),
        (Scan(tones_hz=(5, 1200)), Limits(), "1200 Hz is past"),
        (Scan(tones_hz=(5, 120)), Limits(), "multiple of f0"),
        (Scan(tones_hz=(1, 3.14159265)), Limits(), "no common period"),
    ],
)
def test_what_the_bench_cannot_do_is_refused_in_the_plan(scan, limits, cause):
    with pytest.raises(InputError, match=cause):
        scan.plan(DirectRig(DROOP, limits=limits).facts, MAGNITUDE)


@pytest.mark.parametrize(
    "keys",
    [
        {"lowest_hz": 200},
        {"tones": 65},
        {"tones_hz": (2, 2)},
        {"tones_hz": (-1,)},
        {"tones_hz": (2, 3), "tones": 10},
        {"periods": 4},
        {"mode": "fixed", "accuracy_percent": 1},
    ],
)
def test_settings_that_make_no_sense_are_refused(keys):
    with pytest.raises(ValidationError):
        Scan(**keys)
