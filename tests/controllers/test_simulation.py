"""The compiled integrator, against closed forms and against the linearisation."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from controllers.linear.small_signal import dispatch, linear_response
from controllers.model import Model
from controllers.models.droop import DROOP
from controllers.time_domain.simulation import ModelConverter

GRID_PU = 0.05 + 0.3j


class Parameters(NamedTuple):
    f0_hz: float = 50
    rc_pu: float = 0.03
    xc_pu: float = 0.2
    p_ref_pu: float = 0
    v_ref_pu: float = 1.1
    lag_s: float = 1e-3


def lag(value, target, lag_s):
    return (target - value) / lag_s


def lagging_source(x, i, p, dx):
    dx[0] = lag(x[0], p.v_ref_pu, p.lag_s)
    return complex(x[0], 0)


SOURCE = Model("source", ("e",), Parameters(), lagging_source, lambda v, p: [abs(v)])


def carrier(count, step_s, f0_hz, angle_rad=0.0):
    return np.exp(1j * (2 * np.pi * f0_hz * step_s * np.arange(count) + angle_rad))


def test_a_voltage_step_behind_an_impedance_follows_the_closed_form():
    step_s = 1e-4
    converter = ModelConverter(SOURCE.with_parameters(lag_s=1e-6), step_s)  # stiff, so it needs substeps
    source = carrier(500, step_s, 50, 0.7)
    converter.synchronise(source[0])
    voltage, current = converter.advance(source, GRID_PU)

    total_pu = 0.03 + 0.2j + GRID_PU
    decay = np.exp(-2 * np.pi * 50 * total_pu / total_pu.imag * (step_s * np.arange(1, 501) - 1e-6))
    expected = 0.1 / total_pu * (1 - decay)
    assert current / source == pytest.approx(expected, abs=1e-6)
    across_grid = GRID_PU * expected + 0.1 * decay * GRID_PU.imag / total_pu.imag
    assert voltage / source == pytest.approx(1 + across_grid, abs=1e-6)


def test_an_open_circuit_carries_no_current_and_shows_the_inner_voltage():
    converter = ModelConverter(SOURCE, 1e-4)
    converter.advance(carrier(100, 1e-4, 50), GRID_PU)
    converter.set_references(0, 0.9)
    voltage, current = converter.advance(np.zeros(600, complex), None)
    assert abs(current[-1]) < 1e-12
    assert abs(voltage[-1]) == pytest.approx(0.9)


@pytest.mark.parametrize(("step_s", "tone_hz"), [(1e-4, 10), (1e-4, 500), (25e-6, 2000)])
def test_a_tone_gives_the_linearised_admittance(step_s, tone_hz):
    converter = ModelConverter(dispatch(DROOP).model, step_s)
    count = round(2 / step_s)
    frame, tone = carrier(count, step_s, 60), carrier(count, step_s, tone_hz)
    converter.synchronise(1)
    current = converter.advance(frame * (1 + 1e-4 * tone.real), 0j)[1] / frame

    last = slice(-round(0.1 / step_s), None)
    measured = [-2e4 * np.mean((part / tone)[last]) for part in (current.real, current.imag)]
    expected = linear_response(DROOP, tone_hz).admittance_pu[0, :, 0]
    assert np.linalg.norm(measured - expected) < 1e-3 * np.linalg.norm(expected)


def test_the_current_limit_holds_through_a_deep_sag():
    converter = ModelConverter(DROOP, 1e-4)
    converter.synchronise(1)
    current = converter.advance(0.3 * carrier(2000, 1e-4, 60), 0j)[1]
    assert np.abs(current[-1000:]) == pytest.approx(1.5, abs=0.05)


@given(st.lists(st.integers(0, 300), max_size=6))
def test_the_size_of_the_blocks_makes_no_difference(cuts):
    source = carrier(300, 1e-4, 60) * (1 + 0.02 * np.sin(np.arange(300) / 7))

    def run(blocks):
        converter = ModelConverter(DROOP, 1e-4)
        converter.synchronise(source[0])
        return np.hstack([converter.advance(block, GRID_PU) for block in blocks])

    assert run(np.split(source, sorted(cuts))) == pytest.approx(run([source]), abs=1e-10)


def test_equations_that_cannot_be_compiled_are_refused_with_their_line():
    def equations(x, i, p, dx):
        dx[0] = -float(np.format_float_positional(x[0]))
        return 1 + 0j

    with pytest.raises(InputError, match=r"cannot compile.*format_float.*test_simulation.py, line \d+"):
        ModelConverter(Model("odd", ("e",), Parameters(), equations, SOURCE.initial), 1e-4)


def test_an_import_inside_the_equations_is_refused():
    def equations(x, i, p, dx):
        import math

        dx[0] = -math.sin(x[0])
        return 1 + 0j

    with pytest.raises(InputError, match=r"cannot compile.*IMPORT_NAME"):
        ModelConverter(Model("odd", ("e",), Parameters(), equations, SOURCE.initial), 1e-4)


def test_a_mode_that_is_far_too_fast_is_refused():
    with pytest.raises(InputError, match="too fast"):
        ModelConverter(SOURCE.with_parameters(lag_s=1e-9), 1e-4)
