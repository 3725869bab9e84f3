import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.frequency.interpolation import Interpolant

TONES_HZ = np.geomspace(0.5, 1000, 50)
BETWEEN_HZ = np.sqrt(TONES_HZ[1:] * TONES_HZ[:-1])


def resonant(hz, centre_hz=10.0, damping=0.3):
    s = 1j * hz[:, None, None] / centre_hz
    return np.array([[1, 2], [0, -1]]) / (s**2 + 2 * damping * s + 1) + np.eye(2)


def noise(rng, sigma):
    return sigma * (rng.standard_normal((len(TONES_HZ), 2, 2, 2)) @ [1, 1j]) / np.sqrt(2)


@given(st.floats(2, 900), st.floats(0.002, 0.5))
def test_it_finds_a_resonance_between_the_tones(centre_hz, damping):
    hz = centre_hz * np.array([0, 0.97, 1, 1.02])
    model = Interpolant(TONES_HZ, resonant(TONES_HZ, centre_hz, damping))
    assert model.at(hz) == pytest.approx(resonant(hz, centre_hz, damping), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("stated_share", [1, 0.2])
def test_the_covariance_is_that_of_the_errors_even_if_the_noise_is_understated(stated_share):
    rng, sigma, ratios = np.random.default_rng(0), 0.01, []
    covariance = np.tile((stated_share * sigma) ** 2 * np.eye(4, dtype=complex), (len(TONES_HZ), 1, 1))
    for _ in range(30):
        model = Interpolant(TONES_HZ, resonant(TONES_HZ) + noise(rng, sigma), covariance)
        assert len(model.poles) == 2
        squares = (abs(model.at(BETWEEN_HZ) - resonant(BETWEEN_HZ)) ** 2).sum(axis=(1, 2))
        ratios.append(squares / model.doubt(BETWEEN_HZ).covariance.trace(axis1=1, axis2=2).real)
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("damping", [0.002, 0.01])
def test_the_bound_holds_a_mode_that_is_too_faint_to_be_fitted(damping):
    ratio = TONES_HZ[:, None, None] / BETWEEN_HZ[30]
    depth = np.array([[0.1, 0], [0.05j, 0]])
    values = resonant(TONES_HZ) + depth / (1 + 1j * (ratio - 1 / ratio) / (2 * damping))
    model = Interpolant(TONES_HZ, values + noise(np.random.default_rng(0), 0.003))
    at_hz = BETWEEN_HZ[30:31]
    missed = (resonant(at_hz) + depth - model.at(at_hz)).ravel()
    assert np.linalg.norm(missed) > 0.1
    assert (missed.conj() @ np.linalg.solve(model.doubt(at_hz, damping).bound[0], missed)).real < 1


def test_a_few_bad_tones_earn_no_poles():
    rng = np.random.default_rng(0)
    sigma = np.where(np.arange(len(TONES_HZ)) % 20 < 4, 0.01, 1e-4)[:, None, None]
    poles = Interpolant(TONES_HZ, resonant(TONES_HZ) + noise(rng, sigma)).poles
    assert np.poly(poles / (20 * np.pi)) == pytest.approx([1, 0.6, 1], abs=0.005)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
@pytest.mark.parametrize("size", [0, 1e-9, 1e9])
def test_any_number_of_tones_and_any_unit(count, size):
    hz = TONES_HZ[10 : 10 + count]
    model = Interpolant(hz, size * resonant(hz))
    assert np.isfinite(model.at(BETWEEN_HZ)).all()
    assert np.isfinite(model.doubt(BETWEEN_HZ, 0.05).bound).all()


def test_many_resonances_are_all_found():
    hz, centres_hz = np.geomspace(0.5, 2000, 400), np.geomspace(100, 1500, 12)
    values = sum((-1) ** k * (resonant(hz, each, 0.01) - np.eye(2)) for k, each in enumerate(centres_hz))
    values = values * (1 + 0.002 * np.random.default_rng(0).standard_normal(values.shape))
    poles = Interpolant(hz, values).poles
    assert np.sort(abs(poles[poles.imag > 0])) / (2 * np.pi) == pytest.approx(centres_hz, rel=1e-3)
