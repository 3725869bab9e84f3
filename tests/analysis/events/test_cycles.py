"""The one-cycle DFT and its readers, against signals whose answers are known."""

import math

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.events.course import Course
from analysis.events.cycles import one_cycle_dft
from analysis.events.damping import damping_ratio
from analysis.events.slips import pole_slips
from analysis.events.timing import recovery_time, settling_time, time_outside, time_to_reach
from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import EXACT_SENSORS, Recording, SensorTolerances
from analysis.signals.screening import per_unit_scale

RATING = Rating(f0_hz=60, s_base_va=1e5, v_base_v=400)


def recorded(vectors, rate_hz, duration_s, *, skew_s=(0.0,) * 6, noise_pu=0.0, gains=1.0, seed=0):
    """`vectors(t)` gives the space vectors of the voltage and the current."""
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    columns = [three_phases(vectors(time_s + late_s)[k // 3])[:, k % 3] for k, late_s in enumerate(skew_s)]
    samples = np.column_stack(columns) * gains
    samples += noise_pu * np.random.default_rng(seed).standard_normal(samples.shape)
    return Recording("made", rate_hz, samples / per_unit_scale(RATING), skew_s)


def unbalanced(grid_hz, rocof_hz_per_s=0.0):
    def vectors(t):
        turn = np.exp(2j * np.pi * (grid_hz * t + rocof_hz_per_s * t**2 / 2))
        dirt = 0.03 + 0.04 * turn**-5 + 0.03 * turn**7
        return 0.8 * turn + 0.12 / turn + dirt, (0.4 - 0.5j) * turn + 0.3j / turn + dirt * 1j

    return vectors


@pytest.mark.parametrize("rate_hz", [2000, 3333, 10_000, 100_000])
@pytest.mark.parametrize(("grid_hz", "rocof_hz_per_s"), [(60, 0), (57.3, 0), (61.5, -4)])
def test_the_sequences_hold_at_any_rate_and_frequency(rate_hz, grid_hz, rocof_hz_per_s):
    skew_s = tuple(2e-5 * np.arange(6))
    cycles = one_cycle_dft(recorded(unbalanced(grid_hz, rocof_hz_per_s), rate_hz, 0.6, skew_s=skew_s), RATING)
    expected = {"v_positive": 0.8, "v_negative": 0.12, "i_negative": 0.3, "p": 0.32, "q": 0.4}
    for name, value in expected.items():
        assert getattr(cycles, name).value == pytest.approx(value, abs=3e-3), name
    frequency = cycles.frequency.between(0.15, 0.45)
    assert frequency.value == pytest.approx(grid_hz + rocof_hz_per_s * (frequency.time_s - 1 / 60), abs=0.01)


@pytest.mark.parametrize("gain_percent", [0.0, 1.0])
def test_intervals_hold_the_truth(gain_percent):
    bounds = EXACT_SENSORS.model_dump() | dict.fromkeys(
        ["voltage_gain_percent", "current_gain_percent"], gain_percent
    )
    held, widths = [], []
    for seed in range(250):
        gains = 1 + np.random.default_rng([1, seed]).uniform(-1, 1, 6) * gain_percent / 100
        recording = recorded(unbalanced(60), 3000, 0.4, noise_pu=0.005, gains=gains, seed=seed)
        cycles = one_cycle_dft(recording, RATING, SensorTolerances(**bounds), 60)
        for reading, truth in ((cycles.q.until(0.2).mean(), 0.4), (cycles.p.between(0.1).mean(), 0.32)):
            held.append(reading.low <= truth <= reading.high)
            widths.append(reading.uncertainty)
    assert np.mean(held) >= 0.92
    assert max(widths) < 0.006


def test_a_recording_of_two_cycles_is_refused():
    with pytest.raises(InputError, match="too few cycles"):
        one_cycle_dft(recorded(unbalanced(60), 6000, 0.03), RATING)


def course_of(function, duration_s=5.0, noise=1e-4):
    time_s = np.arange(0, duration_s, 1 / 1920)
    value = function(time_s) + noise * np.random.default_rng(0).standard_normal(len(time_s)) / 2
    return Course(time_s, value, np.full_like(time_s, noise), np.zeros((12, len(time_s))), 1 / 60)


def test_the_times_of_an_exponential():
    course = course_of(lambda t: 1 - np.exp(-t / 0.2))
    for reading, truth_s in (
        (time_to_reach(course, 0.9, 0.0), 0.2 * math.log(10)),
        (settling_time(course, 0.05, 0.0), 0.2 * math.log(20)),
        (recovery_time(course, course.between(4.0), 0.05, 0.1), 0.2 * math.log(20) - 0.1),
        (time_outside(course, low=0.5), 0.2 * math.log(2)),
    ):
        assert reading.low <= truth_s <= reading.high < reading.low + 0.01


def test_what_swings_through_its_band_at_the_end_has_not_settled():
    assert settling_time(course_of(lambda t: 0.1 * np.sin(2 * np.pi * t)), 0.05, 0.0).high == math.inf
    never = time_to_reach(course_of(np.zeros_like), 0.5, 1.0)
    assert (never.value, never.low) == (math.inf, pytest.approx(4, abs=0.01))


@pytest.mark.parametrize("ratio", [-0.02, 0.0, 0.03, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("ringing_hz", [0.8, 3, 12])
def test_the_damping_of_a_mode(ratio, ringing_hz):
    rate = 2 * np.pi * ringing_hz * (1j - ratio / math.sqrt(1 - ratio**2))
    reading = damping_ratio(course_of(lambda t: 0.5 + 0.4 * np.exp(rate * t).imag))
    assert reading.low - 1e-4 <= ratio <= reading.high + 1e-4
    assert reading.value == pytest.approx(ratio, abs=0.03)


def test_a_quick_swing_is_not_held_against_a_slow_one():
    def two_modes(t):
        return 0.03 * np.exp(-40 * t) * np.sin(70 * t) + 0.04 * np.exp(-2.6 * t) * np.cos(4 * t)

    assert damping_ratio(course_of(two_modes)).low > 0.4


def test_no_drift_or_larger_mode_hides_a_lightly_damped_one():
    def mode(rng, ratio, lowest_hz, highest_hz):
        rate = 2 * np.pi * rng.uniform(lowest_hz, highest_hz) * (1j * math.sqrt(1 - ratio**2) - ratio)
        return rate, rng.uniform(0.1, 0.4) * np.exp(2j * np.pi * rng.random())

    for seed in range(200):
        rng = np.random.default_rng(seed)
        ratio, drift = rng.uniform(0.1, 0.22), (-rng.uniform(2, 20), rng.uniform(-0.5, 0.5))
        modes = mode(rng, ratio, 5, 15), mode(rng, 0.6, 1, 2), drift
        course = course_of(lambda t, modes=modes: sum(size * np.exp(rate * t) for rate, size in modes).real)
        assert damping_ratio(course).low < ratio + 0.05, seed


def test_a_large_transient_does_not_hide_a_lasting_oscillation():
    course = course_of(lambda t: np.exp(-8 * t) * np.sin(20 * t) + 0.02 * np.sin(30 * t))
    assert damping_ratio(course).high < 0.01
    assert damping_ratio(course_of(lambda t: np.exp(-t) - np.exp(-9 * t))).low == 1


@pytest.mark.parametrize(("grid_pu", "limit_pu"), [(0.02j, 9), (0.02j, 1.1), (0.1 + 0.66j, 1.1), (0.8j, 9)])
@pytest.mark.parametrize(
    ("furthest_deg", "last_deg", "slips"),
    [(110, 20, (0, 0)), (150, 20, (0, 1)), (380, 380, (1, 1)), (740, 740, (2, 2))],
)
def test_slips_of_a_source_behind_a_reactance(grid_pu, limit_pu, furthest_deg, last_deg, slips):
    def vectors(t):
        angle_rad = np.radians(np.interp(t, [0.2, 1.2, 1.6], [20, furthest_deg, last_deg]))
        current = (np.exp(1j * angle_rad) - 1) / (grid_pu + 0.25j)
        current *= np.minimum(1, limit_pu / np.maximum(abs(current), 1e-9))
        turn = np.exp(2j * np.pi * 60 * t)
        return (1 + grid_pu * current) * turn, current * turn

    cycles = one_cycle_dft(recorded(vectors, 3000, 2.0), RATING, grid_hz=60)
    count = pole_slips(cycles, grid_pu, 0.1)
    assert (count.low, count.high) == slips


def slips_of(source_pu, current_pu, angle_deg):
    """Each is a pair of times and values. The current's angle is against the source, which is stiff."""

    def vectors(t):
        turn, angle_rad = np.exp(2j * np.pi * 60 * t), np.radians(np.interp(t, *angle_deg))
        return np.interp(t, *source_pu) * turn, np.interp(t, *current_pu) * np.exp(1j * angle_rad) * turn

    count = pole_slips(one_cycle_dft(recorded(vectors, 3000, 2.0), RATING, grid_hz=60), 0j, 0.1)
    return count.low, count.high


def during(before, value):
    return [0.2, 0.21, 1.2, 1.21], [before, value, value, before]


@pytest.mark.parametrize("limit_pu", [0.7, 1.0, 1.5])
@pytest.mark.parametrize(
    ("source_pu", "angles_deg", "most"),
    [
        (1.0, (180, 105), 1),  # it leans towards a slip, and comes back
        (1.25, (90, 230), 1),  # it drifts round in a swell
        (1.0, (0, 45), 0),
        (1.04, (90, 90), 0),  # it opposes a swell
        (0.7, (-30, -90), 0),  # and a dip
    ],
)
def test_a_current_that_is_stuck_in_its_limit_may_hide_a_slip(limit_pu, source_pu, angles_deg, most):
    first_deg, furthest_deg = angles_deg
    angle_deg = [0.2, 0.21, 0.7, 1.2, 1.21], [0, first_deg, furthest_deg, first_deg, 0]
    assert slips_of(during(1, source_pu), during(0.4, limit_pu), angle_deg) == (0, most)


@pytest.mark.parametrize(("drift_deg", "most"), [(-90, 0), (-330, 1)])
def test_a_small_current_that_drifts_round_in_a_deep_dip_may_be_a_slip(drift_deg, most):
    assert slips_of(during(1, 0.08), during(0.3, 0.3), ([0.2, 1.2], [0, drift_deg])) == (0, most)
