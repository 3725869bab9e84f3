import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.signals.exponentials import energies, overlaps, project, synthesise
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.excitation import choose_tones, joint_experiments, separate_experiments
from analysis.stimuli.stimulus import Stimulus, Tones, common_period_s

TONES_HZ = choose_tones(1, 100, 30, 60)
TIME_S = np.arange(0, 3, 1e-4)


@given(st.floats(0.2, 5), st.floats(30, 2000), st.integers(5, 64), st.sampled_from([50, 60]))
def test_tones_are_odd_bracket_the_range_and_avoid_the_mains(lowest_hz, highest_hz, count, f0_hz):
    tones_hz = choose_tones(lowest_hz, highest_hz, count, f0_hz)
    assert len(set(tones_hz)) == count
    assert tones_hz[0] == pytest.approx(lowest_hz)
    assert tones_hz[-1] >= highest_hz * (1 - 1e-9)
    assert (np.round(tones_hz * common_period_s(tones_hz)) % 2 == 1).all()
    assert abs(tones_hz - f0_hz).min() > 5
    assert abs(tones_hz[:, None] - f0_hz * np.arange(1, 45)).min() >= 2 - 1e-9


def test_tones_stop_at_the_limit_and_keep_off_busy_lines():
    tones_hz = choose_tones(1, 2000, 40, 50, limit_hz=700, busy_hz=[7.0])
    assert 690 < tones_hz[-1] <= 700
    assert abs(tones_hz - 7).min() >= 1.5


def test_a_range_with_no_room_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        choose_tones(58, 62, 5, 60)


def test_experiments_reach_the_peak_with_a_low_crest_factor():
    pairs = (
        (separate_experiments(TONES_HZ, 0.02), 1.75),
        (joint_experiments(TONES_HZ, np.ones(30), 0.02), 1.4),
    )
    for pair, most in pairs:
        length = np.hypot(*pair[1].at(TIME_S))
        assert 0.0199 < length.max() <= 0.02
        assert length.max() / np.sqrt(np.mean(length**2)) <= most
        directions = np.array([[tones.magnitude_pu, tones.angle_rad] for tones in pair]).transpose(2, 0, 1)
        assert np.linalg.cond(directions) == pytest.approx(1)


def test_tones_with_no_common_period_are_taken_to_line_up():
    tones = Tones(np.array([1, np.pi]), np.array([0.01, -0.005j]), np.zeros(2, complex))
    assert tones.peak_pu == pytest.approx(0.015)


def test_the_carrier_is_continuous_whatever_the_blocks():
    tones, _ = separate_experiments(TONES_HZ, 0.02)

    def played(block):
        carrier, samples = Carrier(60, 10_000), []
        for stimulus in (Stimulus(), Stimulus(tones=tones), Stimulus()):
            carrier.play(stimulus)
            samples += [carrier.next(block) for _ in range(3000 // block)]
        return np.concatenate(samples) * np.exp(-2j * np.pi * 60e-4 * np.arange(9000))

    whole = played(3000)
    assert played(125) == pytest.approx(whole, abs=1e-12)
    assert abs(np.diff(whole)).max() < 1e-3
    assert np.angle(whole[5000:6000]) == pytest.approx(tones.at(TIME_S[2000:3000])[1], abs=1e-12)


@given(st.integers(1, 400), st.integers(0, 100))
def test_sums_of_exponentials_agree_with_the_plain_matrix(count, seed):
    rng = np.random.default_rng(seed)
    rates = np.append(-rng.random(5) * [0, 0, 0.01, 0.1, 1] + 1j * rng.uniform(-3, 3, 5), 0)
    basis, signal = np.exp(np.outer(np.arange(count), rates)), rng.standard_normal((count, 3))
    weights = rng.standard_normal((6, 3, 2)) @ [1, 1j]
    assert synthesise(rates, weights, count) == pytest.approx((basis @ weights).real, abs=1e-9)
    assert project(rates, signal) == pytest.approx(basis.conj().T @ signal, abs=1e-9)
    assert overlaps(rates, rates, count) == pytest.approx(basis.conj().T @ basis, abs=1e-7)
    assert energies(rates, count) == pytest.approx((abs(basis) ** 2).sum(axis=0))
