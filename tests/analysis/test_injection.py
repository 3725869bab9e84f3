import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.frequency.injection import grid_impedance, in_grid_frame, oscillation, tone_size
from analysis.frequency.response import OperatingPoint, Response

TONES_HZ = np.array([13.0, 67.0, 217.0])


def response_of(resistance_ohm, inductance_h):
    s, speed = 2j * np.pi * TONES_HZ, 100 * np.pi
    series = (resistance_ohm + s * inductance_h)[:, None, None] * np.eye(2)
    impedance = series + speed * inductance_h * np.array([[0, -1], [1, 0]])
    return Response(50, TONES_HZ, -2 * np.linalg.inv(impedance), OperatingPoint(1, 0.3, 0))


@given(st.floats(0, 2), st.floats(1e-4, 1e-2))
def test_a_resistor_and_an_inductor_are_recovered(resistance_ohm, inductance_h):
    grid = grid_impedance(response_of(resistance_ohm, inductance_h), base_ohm=2)
    assert grid.resistance_ohm.value == pytest.approx(resistance_ohm, abs=1e-9)
    assert grid.inductance_h.value == pytest.approx(inductance_h)
    assert grid.misfit < 1e-9


def test_a_grid_of_another_kind_shows_as_misfit_and_uncertainty():
    response = response_of(0.1, 5e-3)
    response.admittance_pu[2] /= 1.5
    grid = grid_impedance(response, base_ohm=2)
    assert grid.misfit > 0.1
    assert grid.inductance_h.low < 5e-3 < grid.inductance_h.high


@pytest.mark.parametrize("stray_v", [0, 3])
def test_a_stray_oscillation_is_told_from_the_tone_and_the_harmonics(stray_v):
    time_s = np.arange(5000) / 1e4
    parts = {50.2: 300, 115.2: 20, -14.8: 8, -251.0: 9, -50.2: 3, 124.2: stray_v}
    voltage = sum(size * np.exp(2j * np.pi * hz * time_s + 1j) for hz, size in parts.items())
    dq, _, grid_hz = in_grid_frame(voltage, voltage, 1e4)
    assert grid_hz == pytest.approx(50.2, abs=1e-3)
    assert oscillation(dq, 1e4, 65, grid_hz) == pytest.approx(stray_v, abs=0.05)
    assert tone_size(dq, 1e4, 65, grid_hz) == pytest.approx(20, rel=0.02)
