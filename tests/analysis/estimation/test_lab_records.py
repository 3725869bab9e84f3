"""Recordings as labs make them, of simulated devices whose linearisation is the truth."""

from dataclasses import replace

import numpy as np
import pytest

from analysis.estimation import estimate_response
from analysis.judging.verdict import judge_response
from analysis.signals.frames import three_phases
from analysis.signals.phase_sum import PhaseSums
from analysis.signals.recording import SensorTolerances
from controllers.linear.small_signal import linear_response
from harness.configuration.device_file import load_model
from tests.support import lab_records as lab
from tests.support import synthetic
from tests.support.population import draw
from tests.support.scan_trials import PHASE

DROOP = load_model("gfm-strong")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def multisine(rng, duration_s=6, model=DROOP, **options):
    return lab.experiments(model, lab.multisine(lab.ODD_TONES_HZ, 0.007, rng), duration_s, rng=rng, **options)


def estimated(recordings, tones_hz=None, model=DROOP, **options):
    """The response, its worst relative error, and each element's error in sigmas."""
    response = estimate_response(recordings, lab.rating_of(model), tones_hz, **options)
    truth = linear_response(model, response.frequency_hz, p_pu=0.5)
    sigmas = abs(response.jacobian - truth.jacobian) / response.sigma
    return response, synthetic.errors(response, truth).max(), sigmas


@pytest.mark.parametrize("shape", ["ramp", "swing"])
@pytest.mark.parametrize("told", ["nothing", "list", "labels"])
def test_a_grid_that_wanders_is_followed(rng, shape, told):
    recordings = multisine(rng, 8, wandering=(shape, 0.05), distortion_pu=0.01)
    if told == "labels":
        recordings = [replace(each, labels={"tones_hz": lab.ODD_TONES_HZ.tolist()}) for each in recordings]
    response, error, _ = estimated(recordings, lab.ODD_TONES_HZ if told == "list" else None)
    assert response.frequency_hz.tolist() == lab.ODD_TONES_HZ.tolist()
    assert error < 0.015
    assert judge_response(response, "ercot", PHASE).verdict == "pass"


def test_a_frequency_that_walks_at_random_costs_only_accuracy(rng):
    response, _, sigmas = estimated(multisine(rng, 8, wandering=("walk", 0.05)))
    assert (response.doubts, sigmas.max() < 4) == ((), True)
    assert len(response.frequency_hz) >= len(lab.ODD_TONES_HZ) - 1


@pytest.mark.parametrize("number", [0, 44])
def test_a_random_walk_is_not_taken_for_tones_or_for_a_drift(number):
    model, rng = draw("droop", [78, number]), np.random.default_rng([8, number])
    signal = lab.multisine(lab.ODD_TONES_HZ, 0.007, rng)
    options = {"wandering": ("walk", 0.05), "distortion_pu": 0.01}
    response, *_ = estimated(
        lab.experiments(model, signal, rng.uniform(6, 10), rng=rng, **options), model=model
    )
    assert response.doubts == ()
    assert set(lab.ODD_TONES_HZ[1:]) <= set(response.frequency_hz)


@pytest.mark.parametrize("lost_in", [["magnitude"], ["phase", "magnitude"]])
def test_one_lost_tone_is_left_out_and_named(lost_in):
    tones_hz = synthetic.TONES_HZ
    recordings = [synthetic.experiment(way, tones_hz[way in lost_in :]) for way in ("phase", "magnitude")]
    response = estimate_response(recordings, synthetic.RATING, tones_hz)
    assert response.frequency_hz.tolist() == tones_hz[1:].tolist()
    assert "leaves out 1.5 Hz" in response.quality.notes[0]


def test_distortion_counts_when_every_harmonic_is_a_tone(rng):
    signal = lab.multisine(np.arange(1.0, 51), 0.012, rng)
    _, error, sigmas = estimated(lab.experiments(DROOP, signal, 4, rng=rng, noise_pu=1e-4))
    assert error > 0.005
    assert sigmas.max() < 3.5


@pytest.mark.parametrize("swing_hz", [1.9, 2.0, 2.6])
def test_a_swing_that_outlasts_the_record_is_not_taken_for_a_tone(swing_hz):
    def swing(time_s):
        return np.outer([0, 0.03], np.exp(-0.4 * time_s) * np.cos(2 * np.pi * swing_hz * time_s))

    tones_hz = np.arange(1.0, 25)
    recordings = synthetic.both(tones_hz, duration_s=4, amplitude_pu=0.001, noise_pu=3e-4, extra=swing)
    response, truth = estimate_response(recordings, synthetic.RATING), synthetic.ideal_source(tones_hz)
    assert (abs(response.jacobian - truth.jacobian) / response.sigma).max() < 3.5
    assert synthetic.errors(response, truth).max() < 0.25


@pytest.mark.parametrize(
    ("signal", "period_s"), [(lab.square_wave(1), 1), (lab.prbs(7, 250), 0.508), (lab.prbs(9, 400), 1.2775)]
)
def test_square_waves_and_sequences_need_no_list_of_tones(rng, signal, period_s):
    response, _, sigmas = estimated(lab.experiments(DROOP, signal, 4.5, rng=rng))
    assert response.quality.period_s == pytest.approx(period_s, rel=2e-4)
    assert 0.6 < np.sqrt(np.mean(sigmas**2)) < 1.3
    assert judge_response(response, "ercot", PHASE).verdict == "pass"


def test_tones_may_be_picked_from_a_square_wave(rng):
    response, error, _ = estimated(lab.experiments(DROOP, lab.square_wave(1), 4, rng=rng), [3, 9, 25])
    assert (response.frequency_hz.tolist(), error < 0.03) == ([3, 9, 25], True)


def test_a_sweep_above_and_below_the_fundamental(rng):
    tones_hz = [2.0, 7.0, 25.0, 85.0]
    response, error, _ = estimated(lab.sequence_sweep(DROOP, tones_hz, 2, rng=rng))
    assert (response.frequency_hz.tolist(), error < 0.005) == (tones_hz, True)


@pytest.mark.parametrize(
    ("switching_hz", "is_aliased"), [(3150, False), (4321, False), (4000, True), (10_000, True)]
)
def test_switching_ripple_is_no_tone_and_its_alias_counts(rng, switching_hz, is_aliased):
    recordings = multisine(rng, 4, rate_hz=10_000.0, grid_pu=0.001 + 0.005j, switching_hz=switching_hz)
    response, _, sigmas = estimated(recordings)
    assert response.frequency_hz.tolist() == lab.ODD_TONES_HZ.tolist()
    assert sigmas.max() < 3.5
    assert any("aliased" in note for note in response.quality.notes) == is_aliased


def test_a_recorder_s_clock_error_changes_nothing():
    recordings = [replace(each, sample_rate_hz=2500.25) for each in synthetic.both(noise_pu=1e-4)]
    response = estimate_response(recordings, synthetic.RATING)
    assert response.frequency_hz.tolist() == synthetic.TONES_HZ.tolist()
    assert synthetic.errors(response, synthetic.ideal_source(synthetic.TONES_HZ)).max() < 0.003


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ((1, 1.15, 1), "ib reads 15% higher"),
        ((1, 1, 0.9), "ic reads 10% lower"),
        ((1.1, 1.1, 1), "ic reads 9%"),
    ],
)
def test_currents_that_do_not_add_up_widen_the_uncertainty(rng, gains, words):
    response, _, sigmas = estimated(multisine(rng, 4, gains=np.array([1, 1, 1, *gains])))
    assert words in response.quality.notes[0]
    assert sigmas.max() < 2.2


def test_currents_that_add_up_within_their_tolerances_say_nothing(rng):
    recordings = multisine(rng, 4, gains=np.array([1, 1, 1, 1.01, 0.99, 1]))
    response, *_ = estimated(recordings, tolerances=SensorTolerances(current_gain_percent=1))
    assert response.quality.notes == ()


def test_currents_that_are_far_from_adding_up_are_a_doubt(rng):
    response, *_ = estimated(multisine(rng, 4, gains=np.array([1, 1, 1, 0.65, 1, 1])))
    assert any("ia reads 35% lower" in doubt for doubt in response.doubts)


def test_ripple_that_is_aliased_in_among_the_tones_is_left_out(rng):
    response, error, _ = estimated(multisine(rng, 4, grid_pu=0.005j, switching_hz=4100))
    assert (response.frequency_hz.tolist(), error < 0.03) == (lab.ODD_TONES_HZ.tolist(), True)


@pytest.mark.parametrize(("frequency_hz", "duration_s"), [(1, 2), (0.25, 12)])
def test_a_square_wave_may_be_short_or_slow(rng, frequency_hz, duration_s):
    response, _, sigmas = estimated(
        lab.experiments(DROOP, lab.square_wave(frequency_hz), duration_s, rng=rng)
    )
    assert (response.frequency_hz[0], response.doubts) == (frequency_hz, ())
    assert 0.6 < np.sqrt(np.mean(sigmas**2)) < 1.3


def test_a_swing_that_the_wander_drives_is_no_distortion(rng):
    model = load_model("vsm-heavy")
    response, *_ = estimated(multisine(rng, 8, model, wandering=("walk", 0.02)), model=model)
    assert response.doubts == ()


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ((1.1, 1, 1), "va reads 10% higher"),
        ((1, 0.95, 1), "vb reads 5% lower"),
        ((1, 1, 1.15), "vc reads 15%"),
    ],
)
def test_a_bad_voltage_sensor_widens_the_uncertainty(rng, gains, words):
    response, _, sigmas = estimated(multisine(rng, 4, gains=np.array([*gains, 1, 1, 1])))
    assert words in response.quality.notes[0]
    assert sigmas.max() < 2.2


@pytest.mark.parametrize("share", [0.03, 1])
def test_a_star_point_that_is_off_earth_is_no_bad_sensor(rng, share):
    recordings = multisine(rng, 4)
    for each in recordings:
        each.samples[:, :3] -= share * each.samples[:, :1]
    assert PhaseSums.of(recordings[0].samples).voltage.share == 0


@pytest.mark.parametrize("start_s", [0, 12])
def test_a_piece_of_a_long_recording_continues_another_only_if_its_tones_do(rng, start_s):
    signal = lab.multisine(lab.ODD_TONES_HZ, 0.007, rng)
    recordings = lab.experiments(DROOP, lambda t: signal(t) * (t > start_s - 3), 40, rng=rng, rate_hz=1000.0)
    response, error, _ = estimated(recordings)
    assert (response.frequency_hz.tolist(), response.doubts) == (lab.ODD_TONES_HZ.tolist(), ())
    assert error < 0.005


def test_one_line_that_outweighs_all_the_tones_refuses_nothing(rng):
    recordings = multisine(rng, 4)
    for each in recordings:
        turns = 133 * np.arange(len(each.samples)) / each.sample_rate_hz
        each.samples[:, :3] += three_phases(
            0.03 * lab.rating_of(DROOP).peak_voltage_v * np.exp(2j * np.pi * turns)
        )
    response, error, _ = estimated(recordings)
    assert (response.frequency_hz.tolist(), error < 0.01) == (lab.ODD_TONES_HZ.tolist(), True)
