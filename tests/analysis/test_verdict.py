from dataclasses import replace

import numpy as np
import pytest

from analysis.frequency.response import OperatingPoint, Response
from analysis.frequency.sensors import with_sensor_errors
from analysis.judging.envelope import envelope_of
from analysis.judging.verdict import BENCH_NOTCH, judge_response
from analysis.signals.recording import ORDINARY_SENSORS
from analysis.stimuli.excitation import choose_tones
from controllers.linear.small_signal import linear_response
from controllers.models.droop import DROOP
from harness.configuration.code_file import load_code
from harness.configuration.device_file import load_model
from tests.support.population import FORMING, draw
from tests.support.scan_trials import (
    MAGNITUDE,
    PHASE,
    TOLERANCES,
    Notch,
    as_measured,
    truth_of,
    with_margin,
    with_notch,
)

TONES_HZ = choose_tones(1, 100, 30, 60)
REFERENCE = truth_of(DROOP, TONES_HZ)


def judged(response, requirement=MAGNITUDE):
    return judge_response(response, "ercot", requirement)


@pytest.mark.parametrize(
    ("device", "code", "element", "verdict", "margin_db"),
    [
        ("gfm-strong", "ercot", "Q/V", "pass", 9.7),
        ("gfm-reference", "ercot", "Q/V", "pass", 9.6),
        ("gfm-weak", "ercot", "Q/V", "fail", -9.2),
        ("gfm-strong", "aemo", "P/theta", "pass", 4.3),
        ("gfm-reference", "aemo", "P/theta", "pass", 6.0),
    ],
)
def test_the_reference_margins(device, code, element, verdict, margin_db):
    requirement = load_code(code).requirement(element)
    # The figures are for a source at 1 pu, which behind SCR 3 puts the terminals a little higher.
    v_pu = 1.0137 if requirement.scr else 1.0
    check = judged(linear_response(load_model(device), TONES_HZ, v_pu, requirement.p_pu), requirement)
    assert (check.verdict, check.margin_db) == (verdict, pytest.approx(margin_db, abs=0.15))


@pytest.mark.parametrize(
    ("margin_db", "verdict"), [(1, "pass"), (0.3, "inconclusive"), (-0.3, "inconclusive"), (-1, "fail")]
)
def test_the_margin_has_to_exceed_its_uncertainty(margin_db, verdict):
    gain_error = replace(REFERENCE, admittance_pu=1.03 * REFERENCE.admittance_pu)
    check = judged(replace(REFERENCE, variants=(gain_error,)), with_margin(DROOP, MAGNITUDE, margin_db))
    assert (check.verdict, check.margin_db) == (verdict, pytest.approx(margin_db, abs=0.01))
    assert check.uncertainty_db == pytest.approx(20 * np.log10(1 + 1.96 * 0.03), abs=0.06)


@pytest.mark.parametrize("device", ["gfm-reference", "gfm-weak"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda r: replace(r, doubts=("a.csv: clipping on ia",)), "clipping on ia"),
        (lambda r: replace(r, operating_point=OperatingPoint(1, 0.94, 0)), "P = 0.94"),
        (lambda r: replace(r, operating_point=OperatingPoint(1, 1, 0.06)), "Q = 0.06"),
        (lambda r: replace(r, operating_point=OperatingPoint(0.87, 1, 0)), "voltage base"),
        (lambda r: replace(r, operating_point=OperatingPoint(1, -1, 0)), "into the device"),
        (lambda r: replace(r, frequency_hz=TONES_HZ[4:], admittance_pu=r.admittance_pu[4:]), "do not cover"),
        (
            lambda r: replace(r, frequency_hz=TONES_HZ[:15], admittance_pu=r.admittance_pu[:15]),
            "do not cover",
        ),
    ],
)
def test_an_obstacle_bars_both_pass_and_fail_but_leaves_the_margin(device, change, reason):
    check = judged(change(truth_of(load_model(device), TONES_HZ)))
    assert check.verdict == "inconclusive"
    assert reason in check.reason
    assert abs(check.margin_db) > 5


@pytest.mark.parametrize("tones_hz", [[30.0, 40.0], [10.0], [1.0, 30.0], [2.0, 5.0, 12.0, 25.0]])
def test_a_few_tones_never_pass(tones_hz):
    assert judged(truth_of(DROOP, np.array(tones_hz))).verdict == "inconclusive"


@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
def test_the_wrong_sign_fails_however_large(requirement):
    response = truth_of(DROOP, TONES_HZ, requirement)
    check = judged(replace(response, admittance_pu=-response.admittance_pu), requirement)
    assert check.margin_db > 5
    assert (check.verdict, "phase" in check.reason) == ("fail", True)


@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
@pytest.mark.parametrize("tones_hz", [TONES_HZ, np.arange(1.0, 50, 2)])
def test_a_notch_anywhere_in_the_band_does_not_pass(requirement, tones_hz):
    response = truth_of(DROOP, tones_hz, requirement)
    assert judged(response, requirement).verdict == "pass"
    for notch_hz in (5.3, 5.6, 6, 6.6, 8, 8.3, 11, 14, 18.9):
        assert judged(with_notch(response, Notch(notch_hz)), requirement).verdict != "pass"


@pytest.mark.parametrize("family", FORMING)
@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
def test_a_visible_resonance_does_not_bar_a_clear_verdict_at_ten_tones_a_decade(family, requirement):
    model = draw(family, 5)
    exact = truth_of(model, np.geomspace(1, 100, 21), requirement)
    response = as_measured(exact, 0.003, ORDINARY_SENSORS, np.random.default_rng(0))
    verdicts = [judged(response, with_margin(model, requirement, margin_db)).verdict for margin_db in (3, -3)]
    assert verdicts == ["pass", "fail"]


def test_a_pass_gives_the_sharpest_notch_that_its_tones_rule_out():
    def sharpest(count):
        exact = truth_of(DROOP, np.geomspace(1, 100, count))
        response = as_measured(exact, 0.01, TOLERANCES, np.random.default_rng(0))
        check = judged(response, requirement)
        assert f"rule out a notch with {100 * check.notch_damping:g} % damping" in check.reason
        on_a_bench = judge_response(response, "ercot", requirement, BENCH_NOTCH)
        assert (on_a_bench.verdict == "pass") == (check.notch_damping <= BENCH_NOTCH)
        return check.notch_damping

    requirement = with_margin(DROOP, MAGNITUDE, 3)
    assert sharpest(21) > BENCH_NOTCH > sharpest(121)
    assert judged(REFERENCE, with_margin(DROOP, MAGNITUDE, -3)).notch_damping is None


@pytest.mark.parametrize("requirement", [PHASE, MAGNITUDE])
def test_no_notch_as_wide_as_a_pass_names_can_hide_under_the_envelope(requirement):
    rng, exact = np.random.default_rng(1), truth_of(DROOP, np.geomspace(1, 100, 21), requirement)
    for _ in range(20):
        notch = Notch(rng.uniform(5, 20), rng.choice([0.002, 0.01, 0.05]), rng.uniform(0.1, 0.6))
        response = as_measured(with_notch(exact, notch), 0.003, TOLERANCES, rng)
        check = judged(response, with_margin(DROOP, requirement, -0.3, notch))
        assert check.verdict != "pass" or check.notch_damping > notch.damping


@pytest.mark.parametrize(("share", "verdict"), [(0.4, "pass"), (0.5, "inconclusive"), (0.6, "fail")])
def test_the_wrong_sign_over_half_of_the_band_is_decided_by_its_uncertainty(share, verdict):
    low_hz, high_hz = envelope_of(MAGNITUDE).band_hz
    # An all-pass has turned by 90 degrees at its corner.
    s = 1j * TONES_HZ / (high_hz * (low_hz / high_hz) ** share)
    jacobian = -3 * np.multiply.outer((1 - s) / (1 + s), np.ones((2, 2)))
    exact = Response.from_jacobian(60, TONES_HZ, jacobian, OperatingPoint(1, 1, 0))
    check = judged(with_sensor_errors(exact, ORDINARY_SENSORS))
    assert (check.verdict, "phase" in check.reason) == (verdict, verdict != "pass")
