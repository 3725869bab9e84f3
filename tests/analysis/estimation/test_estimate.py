"""Against an ideal source behind an impedance, whose response is a closed form."""

from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.estimation import MAX_RECORDINGS, MAX_TONES, estimate_response
from analysis.frequency.response import OperatingPoint
from analysis.signals.recording import SensorTolerances
from tests.support.synthetic import RATING, TONES_HZ, both, errors, experiment, ideal_source

LAB = {"noise_pu": 1e-3, "dirty": True, "grid_hz": 49.93, "transient_pu": 0.05}


def in_sigmas(response):
    """The rms error over the stated uncertainty."""
    error = response.jacobian - ideal_source(response.frequency_hz).jacobian
    return np.sqrt(np.mean(abs(error / response.sigma) ** 2))


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"duration_s": 2},
        {"duration_s": 4.7, "rate_hz": 9765.625},
        {"rate_hz": 800},
        {"grid_hz": 50.41, "dirty": True},
        {"transient_pu": 0.5},
        {"playing_s": (2.6, 9)},
        {"playing_s": (1, 6), "duration_s": 12, "rate_hz": 1000},
        {"skew_s": tuple(np.arange(6) * 6e-5)},
    ],
    ids=str,
)
def test_clean_recordings_give_the_closed_form(options, given):
    response = estimate_response(both(**options), RATING, TONES_HZ if given else None)
    assert response.frequency_hz.tolist() == TONES_HZ.tolist()
    assert errors(response, ideal_source(TONES_HZ)).max() < 2e-4
    assert (response.quality.period_s, response.doubts) == (2, ())
    assert response.quality.grid_frequency_hz == pytest.approx(options.get("grid_hz", 50), abs=1e-4)
    assert vars(response.operating_point) == pytest.approx({"v_pu": 1, "p_pu": 1, "q_pu": 0}, abs=1e-3)


@pytest.mark.parametrize(
    ("tones_hz", "duration_s"),
    [
        (np.arange(1.0, 31), 2),
        (np.geomspace(1, 90, 12), 8),
        (np.array([3, 5, 7, 11, 17, 25, 37, 61, 91]) / 3, 7),
        (np.array([3.0, 17, 91, 467, 1013]), 2),
    ],
    ids=["every harmonic", "no period", "thirds", "near the Nyquist frequency"],
)
def test_other_sets_of_tones_are_found(tones_hz, duration_s):
    response = estimate_response(both(tones_hz, duration_s=duration_s, **LAB), RATING)
    assert response.frequency_hz == pytest.approx(tones_hz, rel=2e-3)
    assert 0.7 < in_sigmas(response) < 1.4


def test_the_regions_hold_the_truth_95_times_in_100():
    responses = [estimate_response(both(seed=seed, **LAB), RATING, TONES_HZ) for seed in range(12)]
    truth = ideal_source(TONES_HZ).jacobian
    assert 0.92 <= np.mean([abs(each.jacobian - truth) <= each.expanded for each in responses]) <= 0.98


def test_a_sweep_of_single_tones_in_any_order():
    tones_hz = [2.0, 3.3, 10.0, 27.0, 130.0]
    recordings = [each for f in tones_hz for each in both([f], amplitude_pu=0.01, duration_s=0.5 + 4 / f)]
    np.random.default_rng(0).shuffle(recordings)
    for given in (tones_hz[::-1], None):
        response = estimate_response(recordings, RATING, given)
        assert response.frequency_hz.tolist() == tones_hz
        assert errors(response, ideal_source(tones_hz)).max() < 1e-3


def test_tones_may_be_given_in_part_or_rounded():
    response = estimate_response(both(np.array([4, 10, 22, 46]) / 3), RATING, [1.33, 7.33])
    assert errors(response, ideal_source([4 / 3, 22 / 3])).max() < 2e-4


def test_any_independent_directions_will_do_and_repeats_add_up():
    recordings = [experiment(way, seed=k, **LAB) for k, way in enumerate([(1, 0.5), (0.3j, 1)] * 4)]
    two, eight = (estimate_response(recordings[:count], RATING, TONES_HZ) for count in (2, 8))
    assert np.median(eight.sigma / two.sigma) == pytest.approx(0.5, rel=0.1)
    assert 0.7 < in_sigmas(eight) < 1.3


def test_a_line_of_the_grids_own_is_neither_a_tone_nor_leaks():
    def interharmonic(time_s):
        return np.outer([0.004, -0.01j], np.exp(2j * np.pi * 17.3 * time_s))

    response = estimate_response(both(extra=interharmonic), RATING)
    assert response.frequency_hz.tolist() == TONES_HZ.tolist()
    assert errors(response, ideal_source(TONES_HZ)).max() < 2e-4


def test_a_long_recording_is_read_in_slices():
    class Watched:
        longest = 0

        def __init__(self, samples):
            self._samples = samples

        def __len__(self):
            return len(self._samples)

        def __getitem__(self, rows):
            Watched.longest = max(Watched.longest, len(self._samples[rows]))
            return self._samples[rows]

    recordings = both(duration_s=70, rate_hz=1000, noise_pu=1e-3)
    response = estimate_response(
        [replace(each, samples=Watched(each.samples)) for each in recordings], RATING
    )
    assert Watched.longest < 20_000
    assert 0.7 < in_sigmas(response) < 1.3


def test_sensor_tolerances_add_to_the_uncertainty():
    tolerances = SensorTolerances(voltage_gain_percent=3, current_gain_percent=3)
    response = estimate_response(both(), RATING, TONES_HZ, tolerances)
    # Three rectangular errors of 3 % average to 1 %. Q/V has the current's gain once, and P/theta both.
    relative = response.sigma / abs(response.jacobian)
    assert relative[:, 1, 0] == pytest.approx(0.01, rel=0.01)
    assert relative[:, 0, 1] == pytest.approx(0.01 * np.sqrt(2), rel=0.01)


def at_power(p_pu):
    return lambda tones_hz: ideal_source(tones_hz, point=OperatingPoint(1, p_pu, 0))


def jump():
    def extra(time_s):
        return np.outer([0.1j, 0.3], time_s > 0.05)

    return experiment("phase", name="step.csv", duration_s=0.4, amplitude_pu=0, extra=extra)


def on_current(change):
    recordings = both(noise_pu=1e-3, extra=lambda time_s: np.outer([0, 1], change(time_s)))
    return [replace(each, labels={"tones_hz": TONES_HZ.tolist()}) for each in recordings]


@pytest.mark.parametrize(
    ("recordings", "doubt"),
    [
        (lambda: [experiment("phase"), experiment("magnitude", device=at_power(0.9))], "P is 0.90 and 1.00"),
        (lambda: on_current(lambda time_s: 0.03 * time_s), "drifts"),
        (lambda: on_current(lambda time_s: 0.03 * np.sin(110 * time_s)), "oscillation"),
        (lambda: on_current(lambda time_s: 0.1 * (abs(time_s - 3.3) < 0.1)), "a disturbance interrupts"),
        (lambda: [experiment("phase"), experiment((0.04, 1))], "too alike"),
        (lambda: [replace(each, full_scale=(400,) * 3 + (204,) * 3) for each in both()], "clipping on ia"),
        (lambda: both(np.arange(1.0, 41), duration_s=1.0, rate_hz=10_000, **LAB), "not settled"),
    ],
)
def test_what_casts_doubt_is_named(recordings, doubt):
    assert doubt in " ".join(estimate_response(recordings(), RATING).doubts)


@pytest.mark.parametrize(
    ("recordings", "tones_hz", "cause"),
    [
        (lambda: both(**LAB)[:1], None, r"^phase\.csv: a single experiment"),
        (lambda: [experiment("phase", seed=seed, **LAB) for seed in (0, 1)], TONES_HZ, "a single experiment"),
        (
            lambda: [experiment("phase"), experiment("magnitude", TONES_HZ[9:])],
            TONES_HZ,
            "experiment at 1.5 Hz",
        ),
        (lambda: both(amplitude_pu=0, **LAB), None, r"^phase\.csv: no excitation"),
        (lambda: [both()[0], both(amplitude_pu=0)[1]], TONES_HZ, r"^magnitude\.csv: no excitation"),
        (lambda: [*both(), jump()], None, r"^step\.csv: no excitation"),
        (both, [1.5, 8.5], "no excitation at 8.5 Hz"),
        (lambda: both([10.0, 100.0]), [10, 100], "100 Hz cannot be told from"),
        (both, [1.5, 2000], "sample rate"),
        (both, [0, 1.5], "outside"),
        (both, [np.nan], "outside"),
        (both, np.arange(1, MAX_TONES + 2) / 2, f"most is {MAX_TONES}"),
        (lambda: both()[:1] * (MAX_RECORDINGS + 1), None, f"most is {MAX_RECORDINGS}"),
        (list, None, "no recording"),
    ],
)
def test_what_cannot_be_solved_is_refused(recordings, tones_hz, cause):
    with pytest.raises(InputError, match=cause):
        estimate_response(recordings(), RATING, tones_hz)
