import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from analysis.frequency.rational import best_fits, fit_rational

TONES_HZ = np.geomspace(1, 100, 30)
S = 2j * np.pi * TONES_HZ


@given(real=st.floats(5, 300), decay=st.floats(3, 200), rad_s=st.floats(10, 500))
def test_poles_and_the_step_response_are_recovered(real, decay, rad_s):
    poles = [-real, complex(-decay, rad_s), complex(-decay, -rad_s)]
    numerator, denominator = [1.0, 40.0, 9e4], np.poly(poles)
    values = (np.polyval(numerator, S) / np.polyval(denominator, S))[:, None]
    fit = fit_rational(TONES_HZ, values, 1 / abs(values[:, 0]), 3)
    assert np.poly(fit.poles) == pytest.approx(denominator, rel=1e-5)
    time_s, expected = signal.step((numerator, denominator), T=np.linspace(0, 0.2, 50))
    assert fit.step(time_s[1], len(time_s))[0][:, 0] == pytest.approx(
        expected, abs=1e-5 * abs(expected).max()
    )


@given(seed=st.integers(0, 10_000), order=st.integers(2, 12))
def test_a_fit_of_anything_is_stable(seed, order):
    values = np.random.default_rng(seed).standard_normal((30, 4, 2)) @ [1, 1j] + (50 / (S - 20))[:, None]
    fit = fit_rational(TONES_HZ, values, np.ones(30), order)
    assert len(fit.poles) == order
    assert fit.poles.real.max() < 0


def test_noise_does_not_raise_the_order():
    truth = np.outer(1 / (S + 30), [30, 10, 0, 5]) + np.outer(S / (S**2 + 90 * S + 1e5), [0, 200, 90, 50])
    noise = 0.005 * np.random.default_rng(0).standard_normal((30, 4, 2)) @ [1, 1j]
    assert len(best_fits(TONES_HZ, truth + noise, np.full(30, 0.007))[0].poles) == 3
