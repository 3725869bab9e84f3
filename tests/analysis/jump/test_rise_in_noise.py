import numpy as np
import pytest

from analysis.jump.trace import Trace

CYCLE_S = 1 / 60
TIME_S = np.arange(-500, 1000) / 10e3


def rise_s(change_pu, noise_pu):
    return Trace(TIME_S, change_pu, noise_pu, CYCLE_S, 2 * CYCLE_S, noise_pu).rise_s().value


def test_noise_neither_lengthens_a_rise_nor_scatters_it_much():
    swing_pu = np.where(TIME_S > 0, (1 - np.cos(2 * np.pi * TIME_S / CYCLE_S)) / 2, 0)
    exact_s = np.arccos(1 - 2 * 0.9) / (2 * np.pi) * CYCLE_S
    noises_pu = np.random.default_rng(1).normal(0, 0.01, (100, len(TIME_S)))
    errors_db = 20 * np.log10([rise_s(swing_pu + noise_pu, 0.035) / exact_s for noise_pu in noises_pu])
    assert abs(errors_db.mean()) < 0.02
    assert errors_db.std() < 0.04


def test_a_sharp_rise_is_not_smoothed():
    assert rise_s(np.clip(TIME_S / 0.0005, 0, 1), 0.001) == pytest.approx(0.00045, rel=0.01)
