"""Checks what is about to go out against the bench's limits. A setpoint is refused, never clamped."""

import math

import numpy as np

from analysis.errors import InputError
from analysis.stimulus import MAX_TONES, Stimulus, Tones
from instruments.limits import Limits
from sequences.limit_watch import WINDOW_S
from sequences.procedure import BenchFacts

# A tone at f0 has a sideband at zero hertz.
DC_CLEARANCE_HZ = 5.0
# A quicker fade is a jump in all but name.
SHORTEST_FADE_S = 0.02


def _require(limits: Limits, limit: str, value: float, what: str) -> None:
    allowed = getattr(limits, limit)
    if not value <= allowed * (1 + 1e-9):  # written so that NaN is refused too
        raise InputError(f"{what} of {value:.4g} is past the bench's limits.{limit} = {allowed:g}")


def check_dispatch(limits: Limits, p_pu: float, q_pu: float) -> None:
    _require(limits, "power_pu", abs(p_pu), "an active power")
    _require(limits, "power_pu", abs(q_pu), "a reactive power")
    _require(limits, "current_pu", math.hypot(p_pu, q_pu), "a current")


def _check_tones(facts: BenchFacts, tones: Tones) -> None:
    frequency_hz, f0_hz = tones.frequency_hz, facts.rating.f0_hz
    if not 1 <= len(frequency_hz) <= MAX_TONES:
        raise InputError(f"a stimulus has from 1 to {MAX_TONES} tones, not {len(frequency_hz)}")
    if not frequency_hz.min() > 0:
        raise InputError(f"a tone at {frequency_hz.min():g} Hz is not above zero")
    _require(facts.limits, "bandwidth_hz", frequency_hz.max(), "a tone")
    if frequency_hz.max() + f0_hz >= facts.sample_rate_hz / 2:
        raise InputError(f"{facts.sample_rate_hz:g} samples a second cannot carry {frequency_hz.max():g} Hz")
    for tone_hz in frequency_hz[np.abs(frequency_hz - f0_hz) < DC_CLEARANCE_HZ]:
        raise InputError(f"a tone at {tone_hz:g} Hz, so near {f0_hz:g} Hz, would put DC on the output")


def check_stimulus(facts: BenchFacts, stimulus: Stimulus, before: Stimulus) -> None:
    """For a stimulus that follows `before`, with the device connected."""
    limits, tones = facts.limits, stimulus.tones
    ripple_pu = ripple_hz = 0.0
    if tones:
        _check_tones(facts, tones)
        ripple_pu = tones.peak_pu
        _require(limits, "perturbation_pu", ripple_pu, "a perturbation")
        # Over one window, the angle can at most go from one peak to the other.
        ripple_hz = ripple_pu / (math.pi * WINDOW_S)
    for limit in ("voltage_pu", "peak_voltage_pu"):
        _require(limits, limit, stimulus.voltage_pu + ripple_pu, "a voltage")
    if stimulus.voltage_pu - ripple_pu < limits.least_voltage_pu:
        raise InputError(
            f"a voltage of {stimulus.voltage_pu - ripple_pu:.4g} is under the bench's "
            f"limits.least_voltage_pu = {limits.least_voltage_pu:g}"
        )

    turn_rad = abs(stimulus.angle_rad - before.angle_rad)
    if not 0 <= stimulus.fade_s < math.inf:
        raise InputError(f"a fade cannot last {stimulus.fade_s:g} s")
    if stimulus.fade_s < SHORTEST_FADE_S:
        if tones or before.tones:
            raise InputError(f"a perturbation has to fade in and out over at least {SHORTEST_FADE_S:g} s")
        _require(limits, "phase_jump_deg", math.degrees(turn_rad), "a phase jump")
        change_percent = 100 * abs(stimulus.voltage_pu - before.voltage_pu)
        _require(limits, "magnitude_jump_percent", change_percent, "a magnitude jump")
    else:
        steepest_share = math.sin(math.pi / 2 * min(WINDOW_S / stimulus.fade_s, 1))
        ripple_hz += turn_rad * steepest_share / (2 * math.pi * WINDOW_S)
    _require(limits, "frequency_deviation_hz", ripple_hz, "a frequency deviation")
