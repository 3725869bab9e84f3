"""The PLL and its tuners in floating point. The firmware is held to this."""

import cmath
import math
from typing import Any, Literal

import numpy as np
from numba import njit

from controllers.grid_following.equations import srf_pll
from controllers.pll.design import (
    BIAS,
    HIDDEN,
    INPUTS,
    OUTPUTS,
    PARTS,
    RELAPSE_UPDATES,
    SETTLING_PASSES,
    Design,
    Tuning,
)
from controllers.pll.float_tuner import (
    HARMONICS,
    KEPT,
    SMALL_SIGNAL_PU,
    backward,
    cubic,
    cubic_slope,
    fade,
    forward,
    tune,
)
from controllers.pll.port import PllOutput

Rule = Literal["default", "simple", "paper"]
DEFAULT, SIMPLE, PAPER = range(3)
# The simple rule and the paper's are stated in the volts of the paper's converter.
_PAPER_PEAK_V = Tuning().peak_voltage_v
_SETTINGS = [*(name for name in Tuning.model_fields if name != "memory"), "peak_current_a", "update_s"]


def _fields(names: str, kind: str, *shape: int) -> list[Any]:
    return [(name, kind, shape) for name in names.split()]


STATE = np.dtype(
    [
        *_fields(" ".join(_SETTINGS), "f8"),
        *_fields("angle speed kp ki phase tone_hz amplitude_a wanted_hz wanted_a last_uq last_pi", "f8"),
        *_fields("uq_sum residual level alarm grid_angle ripple allowance reflex relapse kept", "f8"),
        *_fields(
            "angle_swing mean_angle last_found voltage current source last_voltage drift resting_power", "f8"
        ),
        *_fields(
            "rule update_samples uses_network tick turn block calm blown teaching learning updates", "i8"
        ),
        *_fields("relapses settling tone_is_clear", "i8"),
        *_fields("base learnt target room sums delta smooth", "f8", OUTPUTS),
        *_fields("offline online change", "f8", HIDDEN, INPUTS + OUTPUTS),
        *_fields("inputs means swings", "f8", INPUTS),
        *_fields("hidden_sums", "f8", HIDDEN),
        *_fields("response drive", "c16"),
        *_fields("known", "c16", 1 + len(HARMONICS)),
    ]
)


@njit(cache=True)
def _simple_tuner(s: Any, uq_v: float) -> None:
    if abs(uq_v) > 5:
        s.reflex = min(s.reflex + 0.04, 1.0)
    s.kp = s.kp_max - (s.kp_max - s.kp_min) * s.reflex
    s.ki = s.ki_max - (s.ki_max - s.ki_min) * s.reflex


@njit(cache=True)
def _paper_tuner(s: Any, uq_v: float) -> None:
    """Equations 5 to 16 as printed. What they leave open is listed in docs/methods/pll-method.md."""
    volts = s.peak_voltage_v / _PAPER_PEAK_V
    error, pi = uq_v / 50, s.kp * volts * uq_v + s.speed
    if abs(uq_v) >= 5:
        s.inputs[0], s.inputs[1], s.inputs[2] = error, 0.0, error
        forward(s, s.online)
        weight = min(abs(error), 1.0)
        s.kp = s.kp_max - (s.kp_max - 0.1 / volts) * weight * (1 + cubic(s.sums[0])) / 2
        s.ki = s.ki_max - (s.ki_max - 1.0 / volts) * weight * (1 + cubic(s.sums[1])) / 2
        signed = error * np.sign(uq_v - s.last_uq) * np.sign(pi - s.last_pi)
        s.delta[0] = -signed * (error - s.last_uq / 50) * cubic_slope(s.sums[0]) / 2
        s.delta[1] = -signed * error * cubic_slope(s.sums[1]) / 2
        backward(s, 0.05, math.inf)
        s.updates += 1
    s.last_uq, s.last_pi = uq_v, pi


@njit  # not cached on disk: numba would miss an edit to the tuner
def step(s: Any, v: complex, i: complex) -> PllOutput:
    angle, step_s, back = s.angle, 1 / s.sample_hz, cmath.exp(-1j * s.angle)
    seen, reach_v = v * back, (SMALL_SIGNAL_PU + s.ripple) * s.peak_voltage_v
    kp, ki = s.kp, s.ki
    if s.rule == DEFAULT and abs(seen.imag) > reach_v:
        share = reach_v / abs(seen.imag)
        kp, ki = s.kp_min + share * (kp - s.kp_min), s.ki_min + share * (ki - s.ki_min)
    following, s.speed = srf_pll(angle, s.speed, seen.imag, kp, ki, s.f0_hz, step_s)
    s.angle = following % math.tau
    s.phase = (s.phase + math.tau * s.tone_hz * step_s) % math.tau
    injection_a = s.amplitude_a * cmath.exp(1j * s.phase)

    if s.rule == DEFAULT:
        tune(s, angle, seen / s.peak_voltage_v, i * back / s.peak_current_a)
    elif s.tick == 0 and s.rule == SIMPLE:
        _simple_tuner(s, seen.imag * _PAPER_PEAK_V / s.peak_voltage_v)
    elif s.tick == 0:
        _paper_tuner(s, seen.imag * _PAPER_PEAK_V / s.peak_voltage_v)
    if s.tick == PARTS - 1:
        fade(s)
    s.tick = (s.tick + 1) % s.update_samples
    return PllOutput(angle, injection_a, s.tone_hz if s.amplitude_a > 0 else 0.0, seen.imag, s.kp, s.ki)


class FloatPll:
    """A `Pll`. The `simple` and `paper` rules have no offline layer: they start from the highest gains."""

    step = staticmethod(step)

    def __init__(self, design: Design, rule: Rule = "default", seed: int = 0) -> None:
        self.state = state = np.zeros(1, STATE)[0]
        for name in (*_SETTINGS, "update_samples"):
            state[name] = getattr(design.tuning, name)
        state["rule"] = {"default": DEFAULT, "simple": SIMPLE, "paper": PAPER}[rule]
        state["offline"], state["online"] = design.offline, design.online
        state["inputs"], state["base"], state["calm"] = (0.25, 1, BIAS), 1, RELAPSE_UPDATES
        state["uses_network"], state["kept"] = design.tuning.memory == "network", KEPT
        state["source"], state["settling"] = design.tuning.assumed_source_pu, SETTLING_PASSES
        start = "min" if rule == "default" else "max"
        state["kp"], state["ki"] = state[f"kp_{start}"], state[f"ki_{start}"]
        if rule == "paper":
            state["online"] = np.random.default_rng(seed).uniform(-0.5, 0.5, (HIDDEN, INPUTS + OUTPUTS))

    @property
    def updates(self) -> int:
        return int(self.state["updates"])

    def align(self, angle_rad: float) -> None:
        self.state["angle"], self.state["speed"] = angle_rad, 0

    def inject(self, tone_hz: float, amplitude_a: float) -> None:
        self.state["wanted_hz"], self.state["wanted_a"] = tone_hz, amplitude_a
