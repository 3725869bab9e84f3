"""Checks the current sensors by the change that a little power makes. Unbalance and offsets cancel in it."""

import math

import numpy as np

from analysis.signals.frames import PHASE_AXES
from instruments.errors import BenchFault
from sequences.live.sensitivity import PowerAnswer
from sequences.live.session import Phasors
from sequences.live.steering import LONGEST_DELAY_S, NotReached, Steering, largest
from sequences.live.wiring import common_phasor

FIRST_CURRENT_PU = 0.2
# How far the measured power may be from what the device was told, before a sensor is blamed.
POWER_AGREEMENT = 0.15
# The first move's share. The rest is one move if that swings no more than this, and otherwise several.
FIRST_SHARE = 0.25
USUAL_PEAK = 1.7
MOST_MOVES = 6
UNASKED_POWER_PU = 0.05
MOST_UNASKED_POWER_PU = 0.25
# Under a small filter capacitor's current, and over the unbalance of a transformer's magnetising current.
LEAST_REVERSED_CURRENT_PU = 0.015
# Negative over positive sequence. A load on one phase gives 1, and one reversed sensor gives 2.
REVERSED_RATIO = 3.0


def check_phase_order(stopped: Phasors) -> None:
    """By the current of the stopped device's filter, if it draws any.

    A swap before the amplifier and one of the voltage sensors hide each other, but not from the device.
    """
    negative_pu = abs(np.mean(stopped.currents * PHASE_AXES.conj()))
    if negative_pu > max(LEAST_REVERSED_CURRENT_PU, REVERSED_RATIO * abs(stopped.current)):
        raise BenchFault(
            "the stopped device's currents have the opposite phase order to the voltages, so it was not "
            "started. Either two current sensors are swapped, or two of the amplifier's inputs and two "
            "voltage sensors are. Trace each phase from the waveform output to the device's terminal"
        )


def check_current_sensors(steering: Steering, power_pu: float) -> PowerAnswer:
    """Leaves the device at `power_pu`, and returns what it showed of itself on the way."""
    steering.start_time_out()
    steering.look_afresh()
    try:
        _await_no_load(steering, power_pu)
        before, before_pu = steering.measured, steering.power
        peak = _load(steering, power_pu)
        _check_phases(before, steering.measured, power_pu)
        q_per_p = (steering.power - before_pu).imag / power_pu
        share = (steering.power - before_pu).real / power_pu
        if abs(share - 1) > POWER_AGREEMENT:
            _check_scale(_patient_share(steering, power_pu))
    except NotReached as error:
        raise BenchFault(
            f"the current sensors cannot be checked, because the device gives no steady power: {error}"
        ) from error
    return PowerAnswer(q_per_p, peak)


def _await_no_load(steering: Steering, power_pu: float) -> None:
    def is_unloaded() -> bool:
        if abs(steering.power.real) > UNASKED_POWER_PU:
            return steering.elapsed_s > LONGEST_DELAY_S and steering.is_at_rest()
        return max(steering.unsettled.real, abs(steering.rise.real)) < POWER_AGREEMENT * power_pu / 2

    has_repeated = False

    def repeat_once() -> None:
        nonlocal has_repeated
        if abs(steering.power.real) > UNASKED_POWER_PU and not has_repeated:
            has_repeated = True
            steering.repeat()

    steering.watch_until(is_unloaded, repeat_once)
    if abs(steering.power.real) > MOST_UNASKED_POWER_PU:
        raise BenchFault(
            f"the device gives {steering.power.real:.2f} pu with a power reference of zero: "
            "check that it takes its references from the bench"
        )


def _load(steering: Steering, power_pu: float) -> complex:
    """A small move first, which shows how far the device swings. Returns its peaks, for each unit of P."""
    before_pu, first_pu = steering.power, FIRST_SHARE * power_pu

    def has_followed() -> bool:
        lag_pu = abs((steering.power - before_pu).real - steering.references.real)
        return max(lag_pu, largest(steering.unsettled)) < 2 / 3 * first_pu or steering.is_at_rest()

    def is_sure_to_agree() -> bool:
        miss_pu = abs((steering.power - before_pu).real - power_pu)
        to_come_pu = max(steering.unsettled.real, abs(steering.rise.real) / 2)
        return miss_pu + to_come_pu < POWER_AGREEMENT * power_pu

    steering.move_to(steering.no_load + first_pu)
    steering.watch_until(has_followed)
    peak = steering.peak_response / first_pu
    moves = min(math.ceil(abs(peak) / USUAL_PEAK), MOST_MOVES) or 1
    for p_pu in np.linspace(first_pu, power_pu, moves + 1)[1:-1]:
        steering.move_to(steering.no_load + float(p_pu))
        steering.watch_until(has_followed)
    steering.move_to(steering.no_load + power_pu)
    steering.watch_until(lambda: is_sure_to_agree() or steering.is_at_rest())
    return peak


def _patient_share(steering: Steering, power_pu: float) -> float:
    """Between two true rests, both reached from below, so that no creep and no dead band is to blame."""
    steering.watch_until(steering.is_at_rest)
    full_pu = steering.power.real
    for p_pu in (0.0, power_pu / 2):
        steering.move_to(steering.no_load + p_pu)
        steering.watch_until(steering.is_at_rest)
    return (full_pu - steering.power.real) / (power_pu / 2)


def _check_phases(before: Phasors, after: Phasors, power_pu: float) -> None:
    change = (after.currents - before.currents) * np.exp(-1j * np.angle(after.voltage))
    if np.abs(change).max() < power_pu / 10:
        raise BenchFault(
            f"ia, ib and ic show no current after the device was asked for {power_pu:g} pu: "
            "check the sensors, and that the device takes its references from the bench"
        )
    common_phasor(change, ("ia", "ib", "ic"))


def _check_scale(share: float) -> None:
    if abs(share + 1) < POWER_AGREEMENT:
        raise BenchFault("ia, ib and ic are all reversed: current counts as positive out of the device")
    if abs(share - 1) > POWER_AGREEMENT:
        raise BenchFault(
            f"ia, ib and ic show {share:.2f} times the power that the device was asked for: "
            "check their scale, their order and the rating"
        )
