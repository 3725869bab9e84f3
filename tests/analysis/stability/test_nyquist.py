from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.stability.grid import Adjusted, Admittance, LineGrid, MeasuredGrid, fundamental
from analysis.stability.interpolation import Interpolant
from analysis.stability.margins import margins, non_passive_bands, stable_until
from analysis.stability.nyquist import encirclement
from controllers.current_source import GFL
from controllers.droop import DROOP
from controllers.on_grid import OnGrid
from controllers.small_signal import linear_response
from tests.support.random_pairs import random_pairs, sequence_tones_hz, unstable_poles

TONES_HZ = sequence_tones_hz(60)
TOUCHY = GFL.with_parameters(kp_pll=60, ki_pll=9000, kp_power=0.3, ki_power=40)
RESISTOR = LineGrid(60, scr=1, x_over_r=0)


def scan(model, tones_hz=TONES_HZ):
    return Admittance(model.name, tones_hz, linear_response(model, tones_hz).admittance_pu)


def measured(grid, tones_hz):
    return MeasuredGrid(Admittance("grid", tones_hz, np.linalg.inv(grid.impedance(tones_hz)[0])))


def third_order(gain, tones_hz=TONES_HZ):
    """On a unit resistor, gain / (1 + s)^3 on one axis, which turns unstable at a gain of 8."""
    loop = gain / (1 + 1j * tones_hz / 10) ** 3
    return Admittance("lag", tones_hz, loop[:, None, None] * np.diag([1, 0]) + np.diag([0, 1]))


@pytest.fixture(scope="module")
def pairs():
    return list(random_pairs(24, seed=3))


@given(st.floats(2, 900), st.floats(0.002, 0.5))
def test_interpolation_finds_a_resonance_between_the_tones(centre_hz, damping):
    def exact(hz):
        s = 1j * hz / centre_hz
        return (1 / (s**2 + 2 * damping * s + 1))[:, None, None] * np.array([[1, 2], [0, -1]]) + np.eye(2)

    hz = centre_hz * np.array([0.97, 1, 1.02])
    assert Interpolant(TONES_HZ, exact(TONES_HZ)).at(hz)[0] == pytest.approx(exact(hz), rel=1e-3, abs=1e-3)


def test_margins_of_a_textbook_loop():
    device = third_order(4)
    result = encirclement(device, RESISTOR)
    found = margins(device, RESISTOR, result)
    assert result.stable
    assert (found.gain_db.value, found.gain_db.frequency_hz) == pytest.approx((6.02, 17.32), abs=0.02)
    assert (found.phase_deg.value, found.phase_deg.frequency_hz) == pytest.approx((27.14, 12.33), abs=0.05)
    limit = stable_until(device, lambda scale: Adjusted(RESISTOR, scale), np.linspace(1, 3, 8))
    assert (limit.value, limit.beyond) == (pytest.approx(2, abs=0.005), "unstable")
    assert non_passive_bands(device)[0][0] == TONES_HZ[np.searchsorted(TONES_HZ, 10 / 3**0.5)]
    assert encirclement(third_order(9), RESISTOR).unstable_poles == 2


@pytest.mark.parametrize("noise", [0, 0.01])
def test_it_never_contradicts_the_eigenvalues(pairs, noise):
    rng, decided = np.random.default_rng(0), 0
    for pair in pairs:
        line = pair.system.line
        result = encirclement(pair.scan(sequence_tones_hz(line.f0_hz), noise, rng), line)
        if result.stable is not None:
            decided += 1
            assert result.unstable_poles == pair.unstable_poles
    assert decided >= (20 if noise else 22)


@pytest.mark.parametrize("x_over_r", [3, 30, np.inf])
@pytest.mark.parametrize("compensation", [0.02, 0.3, 0.7])
def test_a_pole_on_the_contour_given_or_hidden_in_a_scan(x_over_r, compensation):
    line = LineGrid(60, 2, x_over_r, compensation)
    # One of the grid's tones is right on the pole.
    grids = line, measured(line, np.r_[1:150, 150:2001:25].astype(float)), measured(line, TONES_HZ)
    for model in TOUCHY, GFL.with_parameters(feedforward=1, kic=200):
        expected = unstable_poles(OnGrid(model, 2, x_over_r, compensation).dispatched(1, 0.5, 0))
        device = scan(model)
        results = [encirclement(device, grid) for grid in grids]
        assert [(result.unstable_poles, result.doubts) for result in results] == [(expected, ())] * 3


def test_compensating_a_scanned_line_equals_the_compensated_line():
    line = LineGrid(50, 2, 10, 0.4)
    scanned = measured(replace(line, compensation=0), TONES_HZ)
    assert fundamental(scanned) == pytest.approx(line.series_pu)
    hz = np.array([0.1, 33, 51, 700])
    assert Adjusted(scanned).compensated(0.4, 50).impedance(hz)[0] == pytest.approx(line.impedance(hz)[0])


def test_the_weakest_grid_is_that_of_the_eigenvalues():
    limit = stable_until(scan(TOUCHY), lambda scr: LineGrid(60, scr), np.geomspace(10, 1, 12))
    sides = [unstable_poles(OnGrid(TOUCHY, limit.value * k).dispatched(1, 0.5, 0)) for k in (1, 0.99)]
    assert sides == [0, 2]


def test_a_compliance_scan_is_too_short():
    result = encirclement(scan(DROOP, np.geomspace(1, 100, 30)), LineGrid(60, 3))
    assert result.stable is None
    assert "ends at 100 Hz, with a loop gain of 1.7" in result.doubts[0]
    assert (result.add_tones_hz[0] > 100, result.add_tones_hz[-1]) == (True, 2000)


@pytest.mark.parametrize(
    ("tones_hz", "doubt"),
    [
        (np.geomspace(10, 2000, 40), "starts at 10 Hz"),
        (TONES_HZ[(TONES_HZ < 5) | (TONES_HZ > 100)], "no tone between"),
        (np.geomspace(2, 2000, 11), "too coarse, or too noisy"),
    ],
)
def test_the_tones_that_it_names_settle_the_doubt(tones_hz, doubt):
    line = LineGrid(60, 2)
    first = encirclement(scan(TOUCHY, tones_hz), line)
    assert first.stable is None
    assert any(doubt in text for text in first.doubts)
    second = encirclement(scan(TOUCHY, np.union1d(tones_hz, first.add_tones_hz)), line)
    assert second.stable == (unstable_poles(OnGrid(TOUCHY, 2).dispatched(1, 0.5, 0)) == 0)


def test_a_margin_within_the_uncertainty_decides_nothing():
    device = third_order(7.8)
    assert encirclement(device, RESISTOR).stable
    assert encirclement(replace(device, sigma=0.02 * abs(device.values)), RESISTOR).stable is None


def test_a_doubt_about_the_scan_is_a_doubt_about_the_verdict():
    assert encirclement(replace(third_order(1), doubts=("ia clips",)), RESISTOR).doubts == ("ia clips",)


def test_a_device_that_is_unstable_alone_gets_no_verdict():
    model = DROOP.with_parameters(mp=0.2)
    result = encirclement(scan(model), LineGrid(60, 2))
    assert result.stable is None
    assert "unstable on a stiff source" in result.doubts[0]


def test_too_few_tones_are_refused():
    with pytest.raises(InputError, match="lag has 3 tones"):
        third_order(1, np.array([1.0, 2, 3]))
