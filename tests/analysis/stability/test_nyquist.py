from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.frequency.sensors import sensor_variants
from analysis.signals.recording import ORDINARY_SENSORS
from analysis.stability.admittance import Admittance, SensorErrors
from analysis.stability.grid import Adjusted, LineGrid, MeasuredGrid, fundamental
from analysis.stability.margins import margins, non_passive_bands, stable_until, weakest_scale
from analysis.stability.nyquist import encirclement
from analysis.stimuli.excitation import choose_tones
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import linear_response
from controllers.models.current_source import GFL
from controllers.models.droop import DROOP
from controllers.models.outer_loops import with_outer_loops
from harness.configuration.device_file import load_model
from tests.support.random_pairs import KINDS, Pair, random_pair, unstable_poles

TONES_HZ = choose_tones(0.25, 2000, 60, 60, limit_hz=2000)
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


def with_noise(device, share):
    sigma = share * np.linalg.norm(device.values, axis=(1, 2), keepdims=True) / 2
    return replace(device, covariance=sigma**2 * np.eye(4, dtype=complex))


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


@pytest.mark.parametrize("kind", KINDS)
def test_it_never_contradicts_the_eigenvalues(kind):
    rng, decided = np.random.default_rng(0), 0
    for number in range(18):
        pair = random_pair(number, seed=3)
        system = pair.system()
        result = encirclement(pair.scan(0.25, kind, rng), system.line)
        decided += result.stable is not None
        assert result.stable in (None, unstable_poles(system) == 0)
    assert decided >= 16


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lowest_hz", [0.25, 1, 2])
def test_an_unstable_swing_below_the_lowest_tone_is_never_called_stable(kind, lowest_hz):
    machine = load_model("synchronous-machine").with_parameters(ka=200)
    pair = Pair(machine, False, 0.9, 0.0, 1.3, 10, 0.0)
    assert unstable_poles(pair.system()) == 2
    device = pair.scan(lowest_hz, kind, np.random.default_rng(0))
    result = encirclement(device, pair.system().line)
    assert result.stable is not True
    if kind == "calculated":
        assert result.unstable_poles == 2
    elif lowest_hz == 2:
        assert "starts at 2 Hz, and its lowest tones do not resolve the slower dynamics" in result.doubts[0]
    limit = weakest_scale(device, pair.system().line, 0.02, 1)
    assert limit is None or unstable_poles(pair.system(limit.value)) == 0


def test_a_loop_too_slow_to_place_narrows_the_band_and_bars_a_grid_that_cannot_carry_the_power():
    def result(scr):
        pair = Pair(with_outer_loops(DROOP, p_loop_s=20, q_loop_s=20), True, 1.0, 0.0, scr, 6, 0.0)
        return encirclement(
            pair.scan(0.1, "bench", np.random.default_rng(0)), pair.system().line
        ), pair.system()

    strong, _ = result(1.5)
    assert (strong.stable, strong.frequency_hz[0]) == (True, pytest.approx(0.05, abs=0.005))
    weak, system = result(0.9)
    assert (weak.stable, unstable_poles(system)) == (None, 1)


def test_a_loop_too_slow_to_show_at_all_bars_such_a_grid_too():
    pair = random_pair(307, seed=2026)
    assert (pair.has_loops, pair.scr < pair.p_pu, unstable_poles(pair.system())) == (True, True, 1)
    for seed in range(8):
        device = pair.scan(2.0, "file", np.random.default_rng(seed))
        assert encirclement(device, pair.system().line).stable is not True


def test_a_short_unstable_stretch_ends_the_search_for_the_weakest_grid():
    """The locus of this loop is left of the origin and above the axis only for a moment."""
    s = 1j * TONES_HZ / 10
    loop = (1 + s / 9.05) ** 2 / (1 + s) ** 3
    device = Admittance("lag", TONES_HZ, loop[:, None, None] * np.diag([1, 0]) + np.diag([0, 1]))
    gains = np.geomspace(1, 1000, 3000)
    closed = [np.polyadd(np.poly([-1] * 3), gain * np.poly([-9.05] * 2) / 9.05**2) for gain in gains]
    unstable = gains[[np.roots(each).real.max() > 0 for each in closed]]
    assert unstable[-1] / unstable[0] < 1.7
    assert 0.95 < weakest_scale(device, RESISTOR, 1, 1000).value / unstable[0] < 1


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
    assert (result.wanted_hz[0] > 100, result.wanted_hz[-1]) == (True, 2000)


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
    first = encirclement(with_noise(scan(TOUCHY, tones_hz), 0.01), line)
    assert first.stable is None
    assert any(doubt in text for text in first.doubts)
    second = encirclement(with_noise(scan(TOUCHY, np.union1d(tones_hz, first.wanted_hz)), 0.01), line)
    assert second.stable == (unstable_poles(OnGrid(TOUCHY, 2).dispatched(1, 0.5, 0)) == 0)


def test_a_margin_within_the_uncertainty_decides_nothing():
    device = third_order(7.8)
    assert encirclement(device, RESISTOR).stable
    assert encirclement(with_noise(device, 0.02), RESISTOR).stable is None


@pytest.mark.parametrize(("gain", "stable"), [(7.0, True), (7.9, None), (8.1, None), (9.0, False)])
def test_a_verdict_has_to_hold_for_the_sensors_errors(gain, stable):
    result = encirclement(replace(third_order(gain), sensors=SensorErrors(gain=0.03)), RESISTOR)
    assert result.stable is stable
    assert all("near 17." in doubt and "sensors' tolerances" in doubt for doubt in result.doubts)


def test_the_sensors_errors_are_read_back_from_a_responses_variants():
    response = linear_response(DROOP, TONES_HZ)
    found = SensorErrors.of(replace(response, variants=tuple(sensor_variants(response, ORDINARY_SENSORS))))
    assert (found.gain, found.lag_rad) == pytest.approx((0.02 * 2**0.5, np.radians(2**0.5)), rel=0.01)


def test_a_doubt_about_the_scan_is_a_doubt_about_the_verdict():
    assert encirclement(replace(third_order(1), doubts=("ia clips",)), RESISTOR).doubts == ("ia clips",)


@pytest.mark.parametrize(("scr", "poles", "stable"), [(2, 0, None), (100, 2, False)])
def test_a_device_that_is_unstable_alone_is_never_called_stable(scr, poles, stable):
    model = DROOP.with_parameters(mp=0.2)
    assert unstable_poles(OnGrid(model, scr).dispatched(1, 0.5, 0)) == poles
    device = scan(model)
    result = encirclement(device, LineGrid(60, scr))
    assert (result.stable, result.unstable_poles) == (stable, poles)
    assert all("unstable on a stiff source" in doubt for doubt in result.doubts)
    own = np.linalg.eigvals(OnGrid(model).dispatched(1, 0.5, 0).linearise().matrix)
    assert device.unstable_modes_hz == pytest.approx([own[own.real > 0].imag.max() / (2 * np.pi)], rel=1e-3)


@pytest.mark.parametrize("scr", [1.5, 3, 30])
def test_the_wrong_sign_of_frequency_gets_no_verdict(scr):
    device = scan(DROOP)
    assert encirclement(replace(device, values=device.values.conj()), LineGrid(60, scr)).stable is None


@pytest.mark.parametrize("number", [4, 6, 15])
def test_a_smooth_error_in_a_noiseless_scan_is_no_instability(number):
    pair = random_pair(number, seed=3)._replace(scr=8, compensation=0.0)
    assert unstable_poles(pair.system()) == 0
    device = pair.scan(0.25, "calculated", np.random.default_rng(0))
    ripple = 1 + 0.01 * np.exp(4j * np.log(device.frequency_hz)) / (1 + device.frequency_hz)
    device = replace(device, values=device.values * ripple[:, None, None])
    assert encirclement(device, pair.system().line).stable is not False


def test_too_few_tones_are_refused():
    with pytest.raises(InputError, match="lag has 3 tones"):
        third_order(1, np.array([1.0, 2, 3]))
