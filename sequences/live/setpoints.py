"""Checks what is about to go out against the bench's limits. A setpoint is refused, never clamped."""

import math

import numpy as np

from analysis.errors import InputError
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.limits import Limits
from sequences.live.limit_watch import WINDOW_S
from sequences.procedure import LONGEST_CAPTURE_S, BenchFacts

# A tone at f0 has a sideband at zero hertz.
DC_CLEARANCE_HZ = 5.0
# A quicker fade is a jump in all but name.
SHORTEST_FADE_S = 0.02
# A slower change of magnitude is no jump. The default fade can then undo a dip to 0.5 pu.
MAGNITUDE_RAMP_PERCENT_PER_S = 300.0


def _require(limits: Limits, limit: str, value: float, what: str, remedy: str = "") -> None:
    allowed = getattr(limits, limit)
    if not value <= allowed * (1 + 1e-9):  # written so that NaN is refused too
        raise InputError(f"{what} of {value:.4g} is past the bench's limits.{limit} = {allowed:g}{remedy}")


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
    ripple_pu = 0.0
    if tones:
        _check_tones(facts, tones)
        ripple_pu = tones.peak_pu
        _require(limits, "perturbation_pu", ripple_pu, "a perturbation")
    for limit in ("voltage_pu", "peak_voltage_pu"):
        _require(limits, limit, stimulus.voltage_pu + ripple_pu, "a voltage")
    if stimulus.voltage_pu - ripple_pu < limits.least_voltage_pu:
        raise InputError(
            f"a voltage of {stimulus.voltage_pu - ripple_pu:.4g} is under the bench's "
            f"limits.least_voltage_pu = {limits.least_voltage_pu:g}"
        )
    # The earlier tones go on playing while they fade out.
    _check_change(limits, stimulus, before, max(ripple_pu, before.tones.peak_pu if before.tones else 0.0))


def _steepest_share(fade_s: float, span_s: float) -> float:
    """The most of a raised-cosine fade that falls within any span of this length."""
    return math.sin(math.pi / 2 * span_s / max(fade_s, span_s))


def _check_change(limits: Limits, stimulus: Stimulus, before: Stimulus, ripple_pu: float) -> None:
    fade_s, turn_rad = stimulus.fade_s, abs(stimulus.angle_rad - before.angle_rad)
    if not 0 <= fade_s <= LONGEST_CAPTURE_S:
        raise InputError(f"a fade cannot last {fade_s:g} s")
    if fade_s >= SHORTEST_FADE_S:
        # Over one window, a ripple can at most go from one peak to the other.
        slip_rad = 2 * ripple_pu + turn_rad * _steepest_share(fade_s, WINDOW_S)
        _require(
            limits, "frequency_deviation_hz", slip_rad / (2 * math.pi * WINDOW_S), "a frequency deviation"
        )
    elif stimulus.tones or before.tones:
        raise InputError(f"a perturbation has to fade in and out over at least {SHORTEST_FADE_S:g} s")

    # A raised cosine is pi/2 times as steep in its middle as on average.
    angle_ramp_deg_per_s = 360 * limits.frequency_deviation_hz / (math.pi / 2)
    change_percent = 100 * abs(stimulus.voltage_pu - before.voltage_pu)
    remedy = f". What a fade moves within {SHORTEST_FADE_S:g} s counts as a jump" if fade_s else ""
    for limit, what, change, ramp_per_s in (
        ("phase_jump_deg", "a phase jump", math.degrees(turn_rad), angle_ramp_deg_per_s),
        ("magnitude_jump_percent", "a magnitude jump", change_percent, MAGNITUDE_RAMP_PERCENT_PER_S),
    ):
        # Even a bench that allows no jump allows a slow ramp.
        if not change <= ramp_per_s * (fade_s - SHORTEST_FADE_S):
            _require(limits, limit, change * _steepest_share(fade_s, SHORTEST_FADE_S), what, remedy)
