import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.judging.jump_limits import JumpMethod
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.transient import moving_average
from analysis.signals.recording import SensorTolerances
from harness.configuration.code_file import load_code
from tests.support.jumps import SCR3_PU, first_order, ideal_source, prescribed, ratio_of, recorded
from tests.support.lab_records import switching_ripple
from tests.support.other_tools import RATING

ERCOT_P, ERCOT_Q = load_code("ercot").requirements[::2]
ENTSOE_P, ENTSOE_Q = load_code("entsoe").requirements
AT_TERMINALS = ERCOT_P.model_copy(update={"scr": None})
UNFILTERED = JumpMethod(window_s=0)
GOOD = first_order(0.3)


def measure(recording, method=AT_TERMINALS, impedance_pu=0j, jump=None, **tolerances):
    return MeasuredJump(
        find_transient(recording, RATING), method, impedance_pu, jump, SensorTolerances(**tolerances)
    )


def judge(recording, requirement=AT_TERMINALS, *arguments, **options):
    return measure(recording, requirement, *arguments, **options).check("code", requirement)


@given(
    size=st.floats(2, 20) | st.floats(-20, -2),
    is_phase=st.booleans(),
    before_s=st.floats(0.022, 0.2),
    rate_hz=st.sampled_from([2000.0, 7680.0, 10_000.0, 50_000.0]),
    grid_hz=st.floats(59.5, 60.5),
)
def test_any_jump_is_found_and_read(size, is_phase, before_s, rate_hz, grid_hz):
    jump = {"phase_deg": size} if is_phase else {"phase_deg": 0, "magnitude_percent": size}
    change = first_order(-math.copysign(0.2, size) * (1 if is_phase else 1j))
    step = measure(recorded(prescribed(change, **jump), before_s, 0.15, rate_hz, grid_hz), UNFILTERED)
    figures = step.outcome().figures
    assert step.jump.kind == ("phase" if is_phase else "magnitude")
    assert step.jump.size == pytest.approx(size, rel=0.002)
    assert step.transient.jump_at_s == pytest.approx(before_s, abs=max(1 / rate_hz, 5e-5))
    assert figures["peak_pu"].value == pytest.approx(0.2, rel=0.002)
    assert figures["rise_s"].value == pytest.approx(0.003 * math.log(10), abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_intervals_hold_the_truth_through_noise_offsets_unbalance_and_harmonics(seed):
    vectors = prescribed(first_order(0.06j), 1.0, 0, -3)
    recording = recorded(vectors, grid_hz=59.93, noise_pu=0.001, ripple_pu=0.01, seed=seed)
    figures = measure(recording, UNFILTERED).outcome().figures
    assert figures["peak_pu"].low < 0.06 < figures["peak_pu"].high < 0.07
    assert figures["rise_s"].low < 0.003 * math.log(10) < figures["rise_s"].high
    assert judge(recording, ERCOT_Q).verdict == "pass"


def test_hold_decay_and_settling_of_closed_forms():
    ringing = recorded(prescribed(lambda t: 0.3 * np.sin(np.pi * t / 0.04) * np.exp(-20 * t)))
    assert measure(ringing, UNFILTERED).outcome().figures["hold_s"].value == pytest.approx(0.04, abs=2e-4)
    decaying = recorded(prescribed(first_order(0.3, 0.001, 0.016)))
    assert measure(decaying, UNFILTERED).outcome().figures["decay_s"].value == pytest.approx(0.016, rel=0.01)
    settling = measure(recorded(prescribed(first_order(0.1j, 0.015), 0.5, 0, -5)), UNFILTERED).outcome()
    assert settling.figures["settling_s"].value == pytest.approx(0.015 * math.log(20), abs=3e-4)


@given(samples=st.floats(0, 30), at=st.integers(1, 60))
def test_the_filter_is_causal_and_keeps_the_area(samples, at):
    filtered = moving_average(np.eye(100, dtype=complex)[at], samples)
    assert not filtered[:at].any()
    assert filtered.sum() == pytest.approx(1)
    assert filtered.real.max() == pytest.approx(1 / max(1, samples))


def test_a_longer_window_lowers_the_peak_and_delays_the_rise():
    study = measure(recorded(prescribed(first_order(0.35, 0.005, 0.08)))).window_study()
    assert study[-1].method.window_s == pytest.approx(1 / 60)
    assert np.all(np.diff([each.figures["peak_pu"].value for each in study]) < 0)
    assert np.all(np.diff([each.figures["rise_s"].value for each in study]) > 0)
    assert (study[0].verdict, study[-1].verdict) == ("pass", "fail")


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        (GOOD, "pass", "within the limits"),
        (first_order(0.15), "fail", "peak 0.150 pu"),
        (first_order(0.4, 0.02), "fail", "rise"),
        (first_order(-0.3), "fail", "peak"),
        (lambda t: 0.4 * np.sin(np.pi * t / 0.03) * np.exp(-20 * t), "fail", "hold 30.2 ms"),
        (lambda t: GOOD(t) - 0.6 * np.exp(-t / 0.002) * np.sin(t / 0.001), "fail", "hold"),
        (lambda t: GOOD(t) + 1e-3 * np.exp(20 * t) * np.sin(200 * t), "inconclusive", "does not die away"),
    ],
)
def test_verdicts(change, verdict, words):
    check = judge(recorded(prescribed(change)))
    assert (check.verdict, check.domain) == (verdict, "time")
    assert words in check.reason


def test_a_margin_within_the_uncertainty_is_no_pass():
    vectors = prescribed(first_order(0.202))
    clean = judge(recorded(vectors))
    assert (clean.verdict, clean.margin_db) == ("pass", pytest.approx(20 * math.log10(1.01), abs=0.005))
    unsure = judge(recorded(vectors), current_gain_percent=2)
    assert unsure.verdict == "inconclusive"
    assert 0 < unsure.margin_db < unsure.uncertainty_db


def test_noise_that_lifts_the_peak_over_its_limit_makes_no_pass():
    for seed in range(30):
        check = judge(recorded(prescribed(first_order(0.199)), noise_pu=0.004, seed=seed))
        assert (check.verdict, check.margin_db > 0) == ("inconclusive", True)


def test_the_other_reading_of_the_rise_is_told_and_can_be_chosen():
    recording = recorded(prescribed(first_order(0.6, 0.015)))
    assert "of the required peak, it is 5.5 ms, which gives pass" in judge(recording).reason
    assert judge(recording, AT_TERMINALS.model_copy(update={"rise_to": "required"})).verdict == "pass"


@pytest.mark.parametrize(
    ("phase_deg", "peak_pu", "verdict"),
    [
        (-20, 0.3, "fail"),
        (-20, 0.6, "pass"),
        (-5, 0.15, "pass"),
        (-5, 0.103, "inconclusive"),
        (-1, 0.1, "inconclusive"),
    ],
)
def test_the_limit_scales_with_the_jump(phase_deg, peak_pu, verdict):
    assert judge(recorded(prescribed(first_order(peak_pu), phase_deg=phase_deg))).verdict == verdict


@pytest.mark.parametrize(
    ("vectors", "options", "words"),
    [
        (prescribed(GOOD), {"impedance_pu": None}, "give that impedance"),
        (prescribed(GOOD), {"impedance_pu": 0.1j}, "not the code's"),
        (prescribed(GOOD, p_pu=0.3), {}, "the dispatch was P = 0.30"),
        (prescribed(GOOD), {"jump": -5}, "the data show a jump of -10 degrees"),
        (prescribed(GOOD, magnitude_percent=-8), {}, "jump together"),
        (ideal_source(0.15 + 0.1j), {"jump": -10}, "between the source and the sensors"),
    ],
)
def test_a_step_that_is_not_the_codes_is_inconclusive(vectors, options, words):
    check = judge(recorded(vectors), **options)
    assert check.verdict == "inconclusive"
    assert words in check.reason
    assert check.margin_db is not None


def test_a_record_that_ends_before_the_hold_time_does_not_pass():
    assert judge(recorded(prescribed(GOOD), after_s=0.04)).verdict == "inconclusive"


def test_a_clipped_current_does_not_pass():
    recording = recorded(prescribed(first_order(0.5, 0.002, 0.1)))
    most = np.repeat([1e4, 0.8 * RATING.peak_current_a], 3)
    clipped = replace(recording, samples=np.clip(recording.samples, -most, most))
    for each in clipped, replace(clipped, full_scale=tuple(most)):
        check = judge(each)
        assert (check.verdict, "clipping on i" in check.reason) == ("inconclusive", True)


@pytest.mark.parametrize("declared", [None, -10])
def test_the_source_is_found_from_the_terminals(declared):
    step = measure(recorded(ideal_source(0.15 + 0.1j), noise_pu=0.0005), ERCOT_P, SCR3_PU, declared)
    assert step.source.impedance_pu == pytest.approx(SCR3_PU, abs=0.01)
    assert step.jump.size == pytest.approx(-10, abs=0.2)
    assert not step.recorded_at_source
    assert step.check("ercot", ERCOT_P).verdict == "pass"


def test_terminals_that_jump_as_cleanly_as_a_source_are_told_by_the_declared_jump():
    step = measure(recorded(ideal_source(0.6 * SCR3_PU)), ERCOT_P, SCR3_PU, -10)
    assert (step.recorded_at_source, step.doubts) == (False, ())
    at_source = measure(recorded(prescribed(GOOD)), ERCOT_P, SCR3_PU, -10)
    assert at_source.terminals.operating_point.q_pu == pytest.approx(0.25 * SCR3_PU.imag, abs=1e-3)


def test_a_jump_back_ends_the_record():
    def vectors(time_s):
        return np.where(time_s < 0.12, prescribed(GOOD)(time_s), [[1], [0.5]])

    step = measure(recorded(vectors))
    assert step.transient.time_s[-1] == pytest.approx(0.12, abs=0.003)
    assert step.check("code", AT_TERMINALS).verdict == "pass"


def test_switching_on_and_off_is_not_the_jump():
    def vectors(time_s):
        return np.array(prescribed(first_order(0.1j), 1.0, 0, -3)(time_s)) * (abs(time_s) < 0.2)

    assert judge(recorded(vectors, before_s=0.3), ERCOT_Q).verdict == "pass"


def test_a_simulation_s_start_up_is_not_the_jump():
    def vectors(time_s):
        return np.array(prescribed(first_order(0.1j), 1.0, 0, -3)(time_s)) * np.clip(6 + 20 * time_s, 0, 1)

    assert find_transient(recorded(vectors, before_s=0.3), RATING).jump_at_s == pytest.approx(0.3, abs=2e-4)


@pytest.mark.parametrize("size", [-3, 3])
def test_harmonics_that_work_against_the_jump_do_not_hide_it(size):
    for turn in np.arange(8) / 8:

        def vectors(time_s, turn=turn):
            voltage, current = prescribed(GOOD, 1.0, 0, size)(time_s)
            return voltage + 0.02 * np.exp(2j * np.pi * (turn - 360 * time_s)), current

        assert find_transient(recorded(vectors), RATING).jump_at_s == pytest.approx(0.15, abs=2e-4)


@pytest.mark.parametrize(
    "after",
    [lambda t: 0.6 * (abs(t - 0.005) < 3e-4), lambda t: 0.08 * np.sin(650 * t) * (t > 0.002)],
    ids=["a taller glitch", "ringing to the end"],
)
def test_what_follows_the_jump_does_not_move_or_hide_it(after):
    def vectors(time_s):
        voltage, current = prescribed(GOOD)(time_s)
        return voltage + after(time_s), current

    assert find_transient(recorded(vectors), RATING).jump_at_s == pytest.approx(0.15, abs=2e-4)


@pytest.mark.parametrize(
    ("peak_pu", "verdict", "words"),
    [
        (0.18, "fail", "goes the other way"),
        (0.25, "inconclusive", "needs a larger margin"),
        (0.4, "pass", "goes the other way"),
        (0.6, "inconclusive", "a current limit may act"),
    ],
)
def test_a_jump_the_other_way_fails_as_it_is_and_passes_only_with_room(peak_pu, verdict, words):
    check = judge(recorded(prescribed(first_order(-peak_pu), phase_deg=10)))
    assert (check.verdict, words in check.reason) == (verdict, True)


def test_switching_ripple_behind_an_impedance_leaves_a_clear_pass_standing():
    def vectors(time_s):
        voltage, current = prescribed(first_order(0.35, 0.003, 0.08), 0.485 - 0.08j)(time_s)
        return voltage, current + 0.05 * np.exp(2j * np.pi * 4940 * time_s)

    assert judge(recorded(vectors, rate_hz=50_000.0), ERCOT_P, SCR3_PU).verdict == "pass"


def test_a_slow_source_is_timed_from_where_it_starts():
    def vectors(time_s):
        voltage = np.exp(-1j * math.radians(10) * np.clip(time_s / 0.004, 0, 1))
        return voltage, np.conj((0.5 + GOOD(np.maximum(time_s, 0))) / voltage)

    rise = measure(recorded(vectors), UNFILTERED).outcome().figures["rise_s"]
    assert rise.low < 0.003 * math.log(10) < rise.high


def test_skewed_channels_read_as_aligned_ones():
    vectors = prescribed(GOOD)
    fine, skew_s = recorded(vectors, rate_hz=60_000.0), tuple(np.arange(6) / 60_000)
    columns = [fine.samples[k::10, k] for k in range(6)]
    skewed = replace(fine, sample_rate_hz=6000.0, samples=np.column_stack(columns), skew_s=skew_s)
    assert measure(skewed).terminals.operating_point.q_pu == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("recording", "words"),
    [
        (recorded(prescribed(first_order(0), phase_deg=0), noise_pu=0.002), "no jump"),
        (recorded(prescribed(GOOD), before_s=0.008), "too early"),
        (recorded(prescribed(GOOD), after_s=0.01), "less than two cycles"),
        (recorded(prescribed(GOOD), rate_hz=600.0), "1000 samples a second"),
        (recorded(prescribed(GOOD), grid_hz=50), "rated frequency"),
        (recorded(prescribed(GOOD), grid_hz=-60), "swapped"),
    ],
)
def test_unusable_recordings_are_refused(recording, words):
    with pytest.raises(InputError, match=words):
        find_transient(recording, RATING)


def test_entsoe_s_peak_is_a_share_of_eq_1a_with_the_fitted_reactance():
    outcome = measure(recorded(ideal_source(0.08 + 0.25j, 0j, -5), noise_pu=0.0005), ENTSOE_P).outcome()
    assert outcome.reactance_pu.low < 0.25 < outcome.reactance_pu.high < 0.27
    assert outcome.criteria[0].minimum == pytest.approx(0.5 * math.sin(math.radians(5)) / 0.25, rel=0.02)
    # A fixed voltage never gives the power back.
    assert [each.verdict for each in outcome.criteria] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("decay_s", "droop_pu", "verdict"),
    [(0.016, None, "pass"), (0.009, None, "fail"), (0.033, None, "fail"), (0.033, 0.02, "pass")],
)
def test_entsoe_s_decay_is_the_table_s_or_that_of_eq_1b(decay_s, droop_pu, verdict):
    requirement = ENTSOE_P.model_copy(update={"effective_reactance_pu": 0.25, "droop_pu": droop_pu})
    recording = recorded(prescribed(first_order(0.35, 0.001, decay_s), phase_deg=-5))
    assert judge(recording, requirement).verdict == verdict


def test_entsoe_s_reactive_current_settles():
    assert judge(recorded(ideal_source(0.08 + 0.25j, 0j, 0, -5)), ENTSOE_Q).verdict == "pass"
    assert "settling" in judge(recorded(ideal_source(0.015 + 0.25j, 0j, 0, -5)), ENTSOE_Q).reason


def on_source_side(vectors):
    """The same event as `ideal_source()`, with the voltage recorded at the source."""
    return lambda time_s: ((1 - 0.5 * SCR3_PU) * np.where(time_s >= 0, ratio_of(-10), 1), vectors(time_s)[1])


@pytest.mark.parametrize("device_pu", [0.05 + 0.2j, 0.15 + 0.1j, 0.02 + 0.4j])
def test_a_jump_recorded_at_the_source_holds_the_terminals_figures(device_pu):
    vectors = ideal_source(device_pu)
    truth = measure(recorded(vectors, rate_hz=20_000.0), ERCOT_P, SCR3_PU, -10).outcome().figures
    step = measure(recorded(on_source_side(vectors), rate_hz=20_000.0), ERCOT_P, SCR3_PU)
    assert step.recorded_at_source
    for name in ("peak_pu", "rise_s"):
        assert step.outcome().figures[name].low <= truth[name].value <= step.outcome().figures[name].high


def with_switching(vectors, switching_hz, share=0.6):
    """An L filter: this share of the bridge's ripple stands at the terminals."""

    def rippled(time_s):
        voltage, current = vectors(time_s)
        turn = np.exp(2j * np.pi * 60 * time_s)
        return voltage + share * switching_ripple(1.02 * turn, time_s + 1e-5, switching_hz) / turn, current

    return rippled


@pytest.mark.parametrize(
    ("switching_hz", "rate_hz"), [(4000, 20_000.0), (3150, 20_000.0), (7500, 20_000.0), (2500, 200_000.0)]
)
def test_a_jump_is_read_through_switching_ripple(switching_hz, rate_hz):
    vectors = ideal_source(0.15 + 0.15j)
    truth = measure(recorded(vectors, rate_hz=20_000.0), ERCOT_P, SCR3_PU, -10).outcome().figures
    step = measure(recorded(with_switching(vectors, switching_hz), rate_hz=rate_hz), ERCOT_P, SCR3_PU, -10)
    assert step.transient.jump_at_s == pytest.approx(0.15, abs=3e-4)
    assert step.check("ercot", ERCOT_P).verdict == "pass"
    for name in ("peak_pu", "rise_s"):
        assert step.outcome().figures[name].low <= truth[name].value <= step.outcome().figures[name].high


@pytest.mark.parametrize(
    ("jump", "words"), [(None, "ripple hides the size"), (-5, "does not fit a jump of -5")]
)
def test_ripple_does_not_let_an_unknown_or_wrong_jump_pass(jump, words):
    recording = recorded(with_switching(ideal_source(0.15 + 0.15j), 3150), rate_hz=20_000.0)
    check = judge(recording, ERCOT_P, SCR3_PU, jump)
    assert (check.verdict, words in check.reason) == ("inconclusive", True)


def test_a_current_sensor_that_reads_high_makes_no_pass():
    recording = recorded(prescribed(first_order(0.195)))
    check = judge(replace(recording, samples=recording.samples * [1, 1, 1, 1.15, 1, 1]))
    assert (check.verdict, "ia reads 15% higher" in check.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        (first_order(0.002), "fail", "peak"),
        (first_order(0.3, 0.02), "fail", "rise"),
        (first_order(0.35, 0.001, 0.016), "inconclusive", "no effective reactance"),
    ],
)
def test_with_no_reactance_entsoe_can_fail_and_cannot_pass(change, verdict, words, monkeypatch):
    monkeypatch.setattr("analysis.jump.outcome.fit_reactance", lambda terminals: None)
    check = judge(recorded(prescribed(change, phase_deg=-5)), ENTSOE_P)
    assert (check.verdict, words in check.reason) == (verdict, True)
