"""The PLL and its tuners in floating point, in volts and seconds. The firmware is held to this."""

import cmath
import math
from typing import Any, Literal

import numpy as np
from numba import njit

from analysis.arrays import Floats
from controllers.grid_following.equations import srf_pll
from controllers.pll.design import (
    BIAS,
    CALM_UPDATES,
    HIDDEN,
    INPUTS,
    MAX_WEIGHT,
    OUTPUTS,
    RELAPSE_UPDATES,
    SAG_SCALE,
    SAMPLES_PER_UPDATE,
    STEP_S,
    Design,
    Tuning,
)
from controllers.pll.port import Reading

Rule = Literal["default", "simple", "paper"]
DEFAULT, SIMPLE, PAPER = range(3)
UPDATE_S = SAMPLES_PER_UPDATE * STEP_S
FADE_A = 1 / 64  # each sample, so 5 A takes 32 ms
HARMONICS = (2, 6, 12)  # of the grid, as uq shows them: unbalance, 5th and 7th, 11th and 13th
# Past this and the tone's ripple, uq meets only the lowest gains, so that a blow winds nothing up.
SMALL_SIGNAL_V = 16.0
# What a lesson adds to the retreat at which the relapse began, for kp and ki.
MARGIN = (0.25, 0.375)

_NEURONS = (HIDDEN, INPUTS + OUTPUTS)
STATE = np.dtype(
    [(name, "f8") for name in Tuning.model_fields]
    + [
        (name, "f8")
        for name in ("angle", "speed", "kp", "ki", "uq_sum", "residual", "level", "alarm", "reflex")
    ]
    + [(name, "f8") for name in ("phase", "tone_hz", "amplitude_a", "wanted_hz", "wanted_a")]
    + [(name, "f8") for name in ("grid_angle", "ripple_v", "last_a", "allowance", "last_uq", "last_pi")]
    + [(name, "i8") for name in ("rule", "tick", "calm", "teaching", "updates", "offline_turn")]
    + [(name, "f8", (OUTPUTS,)) for name in ("base", "learnt", "target", "sums", "delta")]
    + [(name, "f8", _NEURONS) for name in ("offline", "online", "change")]
    + [(name, "f8", (INPUTS,)) for name in ("inputs", "offline_inputs")]
    + [("hidden_sums", "f8", (HIDDEN,)), ("smooth", "f8", (2,))]
    + [("known", "c16", (1 + len(HARMONICS),))]
)


@njit(cache=True)
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@njit(cache=True)
def cubic(value: float) -> float:
    z = clip(value, -1.0, 1.0)
    return 1.5 * z - 0.5 * z**3


@njit(cache=True)
def cubic_slope(value: float) -> float:
    return 1.5 * (1 - clip(value, -1.0, 1.0) ** 2)


@njit(cache=True)
def _forward(s: Any, weights: Floats, x: Floats) -> None:
    s.sums[0] = s.sums[1] = 0.0
    for j in range(HIDDEN):
        w = weights[j]
        s.hidden_sums[j] = w[0] * x[0] + w[1] * x[1] + w[2] * x[2]
        for p in range(OUTPUTS):
            s.sums[p] += w[INPUTS + p] * cubic(s.hidden_sums[j])


@njit(cache=True)
def _backward(s: Any, rate: float) -> None:
    """The paper's equation 16 on both layers, from the outputs' `delta`."""
    s.updates += 1
    for j in range(HIDDEN):
        w = s.online[j]
        delta = cubic_slope(s.hidden_sums[j]) * (s.delta[0] * w[INPUTS] + s.delta[1] * w[INPUTS + 1])
        for n in range(INPUTS + OUTPUTS):
            descent = delta * s.inputs[n] if n < INPUTS else s.delta[n - INPUTS] * cubic(s.hidden_sums[j])
            s.change[j, n] = rate * descent + s.momentum * s.change[j, n]
            w[n] += s.change[j, n]
            if s.rule == DEFAULT:
                w[n] = clip(w[n], -MAX_WEIGHT, MAX_WEIGHT)


@njit(cache=True)
def _cancel(s: Any, which: int, angle: float, rate: float) -> None:
    """Takes the steady sinusoid that turns with `angle` out of the residual, up to 32 V on each axis."""
    turn = cmath.exp(1j * angle)
    s.residual -= (s.known[which] * turn.conjugate()).real
    known = s.known[which] + rate * s.residual * turn
    s.known[which] = complex(clip(known.real, -32.0, 32.0), clip(known.imag, -32.0, 32.0))


@njit(cache=True)
def _retreat(s: Any) -> None:
    """Each share runs from 0, at the highest gain, to 1, at the lowest."""
    if s.alarm > 0:
        if s.calm >= CALM_UPDATES:
            s.teaching = 2 * CALM_UPDATES <= s.calm < RELAPSE_UPDATES and s.learning_rate > 0
            for p in range(OUTPUTS):
                s.target[p] = min(s.learnt[p] + min((1 - s.learnt[p]) * s.reflex + MARGIN[p], 0.5), 1.0)
        # An instability that the recovery ran into grows gently. A blow from outside teaches nothing.
        if s.alarm >= 1 or s.allowance > 1:
            s.teaching = False
        s.calm = 0
        s.reflex = min(s.reflex + s.alarm / 2, 1.0)
    else:
        s.calm = min(s.calm + 1, RELAPSE_UPDATES)
        if s.calm >= CALM_UPDATES:
            s.reflex = max(s.reflex - UPDATE_S / s.recovery_s, 0.0)
    kp_left, ki_left = ((1 - s.base[0]) * (1 - s.learnt[0]), (1 - s.base[1]) * (1 - s.learnt[1]))
    # A low kp is stable only with a low ki.
    ki_left = min(ki_left, kp_left)
    s.kp = s.kp_min + (s.kp_max - s.kp_min) * kp_left * (1 - s.reflex)
    s.ki = s.ki_min + (s.ki_max - s.ki_min) * ki_left * (1 - s.reflex)


@njit(cache=True)
def _default_tuner(s: Any, ud_v: float, power_w: float) -> None:
    """Works in the same samples as the firmware, which spreads an update over ten."""
    if s.tick == 0:
        s.residual, s.uq_sum = s.uq_sum / SAMPLES_PER_UPDATE, 0.0
        s.grid_angle = (s.grid_angle + (2 * math.pi * s.f0_hz + s.speed) * UPDATE_S) % (2 * math.pi)
        if s.amplitude_a > 0:
            _cancel(s, 0, s.phase, 1 / 8)
        else:
            s.known[0] = 0
        s.ripple_v += (abs(s.known[0].real) + abs(s.known[0].imag) - s.ripple_v) / 128
        s.inputs[0] += (min(abs(power_w) / s.power_scale_w, 1.0) - s.inputs[0]) / 64
        s.inputs[1] += (clip(SAG_SCALE * (1 - ud_v / s.peak_voltage_v), -1.0, 1.0) - s.inputs[1]) / 64
    elif s.tick == 1:
        _cancel(s, 1, HARMONICS[0] * s.grid_angle, 1 / 32)
        _cancel(s, 2, HARMONICS[1] * s.grid_angle, 1 / 32)
    elif s.tick == 2:
        _cancel(s, 3, HARMONICS[2] * s.grid_angle, 1 / 32)
        s.smooth[0] += (s.residual - s.smooth[0]) / 2
        s.smooth[1] += (s.smooth[0] - s.smooth[1]) / 2
        s.level += (abs(s.smooth[1]) - s.level) / 8
        # While a tone fades its canceller lags, so the dead band widens by 2 V for each ampere.
        s.allowance += 2 * abs(s.amplitude_a - s.last_a) - s.allowance / 64
        s.last_a = s.amplitude_a
        # It also mixes with the grid's harmonics, in proportion to its ripple.
        dead_band_v = s.dead_band_v + s.ripple_v / 16
        s.alarm = clip((s.level - dead_band_v - s.allowance) / s.full_alarm_v, 0.0, 1.0)
    elif s.tick == 3:
        _retreat(s)
    elif s.tick == 5:
        _forward(s, s.online, s.inputs)
        for p in range(OUTPUTS):
            s.learnt[p] = max(cubic(s.sums[p]), 0.0)
            s.delta[p] = (s.target[p] - cubic(s.sums[p])) * cubic_slope(s.sums[p])
        if s.teaching and 0 < s.calm < CALM_UPDATES:
            _backward(s, s.learning_rate)
        else:
            for j in range(HIDDEN):
                for p in range(OUTPUTS):
                    s.online[j, INPUTS + p] *= 1 - (1 / 8 if s.alarm >= 1 else 2.0**-18)
    elif s.tick == 6:
        s.offline_turn = (s.offline_turn + 1) % 8
        if s.offline_turn == 0:
            _forward(s, s.offline, s.offline_inputs)
            for p in range(OUTPUTS):
                s.base[p] += (max(cubic(s.sums[p]), 0.0) - s.base[p]) / 8
            s.offline_inputs[0], s.offline_inputs[1] = s.inputs[0], s.inputs[1]


@njit(cache=True)
def _simple_tuner(s: Any, uq_v: float) -> None:
    if abs(uq_v) > 5:
        s.reflex = min(s.reflex + 0.04, 1.0)
    s.kp = s.kp_max - (s.kp_max - s.kp_min) * s.reflex
    s.ki = s.ki_max - (s.ki_max - s.ki_min) * s.reflex


@njit(cache=True)
def _paper_tuner(s: Any, uq_v: float) -> None:
    """Equations 5 to 16 as printed. What they leave open is listed in docs/pll-method.md."""
    error, pi = uq_v / 50, s.kp * uq_v + s.speed
    if abs(uq_v) >= 5:
        s.inputs[0], s.inputs[1], s.inputs[2] = error, 0.0, error
        _forward(s, s.online, s.inputs)
        weight = min(abs(error), 1.0)
        s.kp = s.kp_max - (s.kp_max - 0.1) * weight * (1 + cubic(s.sums[0])) / 2
        s.ki = s.ki_max - (s.ki_max - 1.0) * weight * (1 + cubic(s.sums[1])) / 2
        signed = error * np.sign(uq_v - s.last_uq) * np.sign(pi - s.last_pi)
        s.delta[0] = -signed * (error - s.last_uq / 50) * cubic_slope(s.sums[0]) / 2
        s.delta[1] = -signed * error * cubic_slope(s.sums[1]) / 2
        _backward(s, 0.05)
    s.last_uq, s.last_pi = uq_v, pi


@njit(cache=True)
def step(s: Any, v: complex, i: complex) -> Reading:
    angle = s.angle
    seen = v * cmath.exp(-1j * angle)
    kp, ki = s.kp, s.ki
    if s.rule == DEFAULT and abs(seen.imag) > SMALL_SIGNAL_V + s.ripple_v:
        share = (SMALL_SIGNAL_V + s.ripple_v) / abs(seen.imag)
        kp, ki = s.kp_min + share * (kp - s.kp_min), s.ki_min + share * (ki - s.ki_min)
    following, s.speed = srf_pll(angle, s.speed, seen.imag, kp, ki, s.f0_hz)
    s.angle = following % (2 * math.pi)
    s.uq_sum += seen.imag

    # A tone fades out before the next fades in.
    if s.amplitude_a == 0:
        s.tone_hz, s.phase = s.wanted_hz, 0.0
    goal_a = s.wanted_a if s.tone_hz == s.wanted_hz else 0.0
    s.amplitude_a = clip(goal_a, s.amplitude_a - FADE_A, s.amplitude_a + FADE_A)
    s.phase = (s.phase + 2 * math.pi * s.tone_hz * STEP_S) % (2 * math.pi)

    if s.rule == DEFAULT:
        _default_tuner(s, seen.real, 1.5 * (v * i.conjugate()).real)
    elif s.tick == 0 and s.rule == SIMPLE:
        _simple_tuner(s, seen.imag)
    elif s.tick == 0:
        _paper_tuner(s, seen.imag)
    s.tick = (s.tick + 1) % SAMPLES_PER_UPDATE
    tone_hz = s.tone_hz if s.amplitude_a > 0 else 0.0
    return Reading(angle, s.amplitude_a * cmath.exp(1j * s.phase), tone_hz, seen.imag, s.kp, s.ki)


class FloatPll:
    """A `Pll`. The `simple` and `paper` rules have no offline layer: they start from the highest gains."""

    step = staticmethod(step)

    def __init__(self, design: Design, rule: Rule = "default", seed: int = 0) -> None:
        self.state = state = np.zeros(1, STATE)[0]
        for name, value in design.tuning.model_dump().items():
            state[name] = value
        state["rule"] = {"default": DEFAULT, "simple": SIMPLE, "paper": PAPER}[rule]
        state["offline"], state["online"] = design.offline, design.online
        state["inputs"], state["base"], state["calm"] = (0.25, 1, BIAS), 1, RELAPSE_UPDATES
        state["offline_inputs"] = state["inputs"]
        start = "min" if rule == "default" else "max"
        state["kp"], state["ki"] = state[f"kp_{start}"], state[f"ki_{start}"]
        if rule == "paper":
            state["online"] = np.random.default_rng(seed).uniform(-0.5, 0.5, _NEURONS)

    @property
    def updates(self) -> int:
        return int(self.state["updates"])

    def align(self, angle_rad: float) -> None:
        self.state["angle"], self.state["speed"] = angle_rad, 0

    def inject(self, tone_hz: float, amplitude_a: float) -> None:
        self.state["wanted_hz"], self.state["wanted_a"] = tone_hz, amplitude_a
