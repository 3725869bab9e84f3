"""The battery inverter against closed forms, and through the events that it is built for."""

import numpy as np
import pytest

from controllers.linear.small_signal import dispatch
from controllers.models.storage import STORAGE
from controllers.time_domain.simulation import ModelConverter

STEP_S = 1 / 12_000
CYCLE = 200


def played(source, p_pu, scr, **parameters):
    """From rest. `source(time_s, turn)` is the source over its voltage at rest. Gives v and i, by cycles."""
    grid_pu = (1 + 6j) / abs(1 + 6j) / scr
    point = dispatch(STORAGE.with_parameters(**parameters), 1.0, p_pu, 0.3 * p_pu * (scr < 2))
    converter = ModelConverter(point.model, STEP_S)
    converter.start_at(point, grid_pu)
    time_s = np.arange(240 * CYCLE) * STEP_S
    turn = np.exp(2j * np.pi * 60 * time_s)
    size_pu = abs(point.voltage_pu - grid_pu * point.current_pu)
    return (each.reshape(-1, CYCLE) for each in converter.advance(size_pu * source(time_s, turn), grid_pu))


def test_its_power_on_a_ramp_is_that_of_its_inertia_and_its_droop():
    def ramp(time_s, turn):
        return turn * np.exp(-1j * np.pi * 0.5 * time_s**2)

    voltage, current = played(ramp, 0.0, 20, droop_pu=1e3)
    assert (voltage * current.conj())[-1].mean().real == pytest.approx(2 * 4 * 0.5 / 60, rel=0.01)
    voltage, current = played(lambda time_s, turn: turn * np.exp(-2j * np.pi * 0.6 * time_s), 0.0, 20)
    assert (voltage * current.conj())[-1].mean().real == pytest.approx(0.6 / 60 / 0.05, rel=0.01)


EVENTS = {
    "dip to zero": lambda time_s, turn: turn * (time_s > 0.32),
    "six cycles at zero": lambda time_s, turn: turn * (time_s > 0.1),
    "fault between two phases": lambda time_s, turn: np.where(time_s > 0.32, turn, turn.real),
    "jump ahead": lambda time_s, turn: turn * np.exp(1j * np.pi / 3),
    "jump back": lambda time_s, turn: turn * np.exp(-1j * np.pi / 3),
}


@pytest.mark.parametrize(
    ("event", "scr"), [(event, scr) for event in EVENTS for scr in (20, 3 if event == "dip to zero" else 1.2)]
)
def test_it_keeps_its_limit_and_its_step_at_full_power(event, scr):
    voltage, current = played(EVENTS[event], 1.0, scr)
    assert abs(current).max() < 1.2 * STORAGE.parameters.current_limit_pu
    assert (voltage * current.conj())[150:].mean(axis=1).real == pytest.approx(1.0, abs=0.02)
    # A slip would leave a whole turn in the voltage's angle.
    time_s = np.arange(voltage.size).reshape(voltage.shape) * STEP_S
    angle_rad = np.unwrap(np.angle((voltage * np.exp(-2j * np.pi * 60 * time_s)).mean(axis=1)))
    assert abs(angle_rad[-1]) < np.pi
