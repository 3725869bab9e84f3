"""The firmware's PLL in Python integers, bit for bit. Formats and reasons are in the C files."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from controllers.pll import words as w
from controllers.pll.design import (
    HIDDEN,
    INPUTS,
    OUTPUTS,
    RELAPSE_UPDATES,
    SETTLING_PASSES,
    Design,
    input_unit,
)
from controllers.pll.fixed import ONE, TURN, clamp, mul, per_unit, phasor, saturate
from controllers.pll.port import PllOutput
from controllers.pll.twin_tuner import SMALL_SIGNAL, tune
from controllers.pll.words import Words

# They stay plain Python for the driver, which has no need of numba.
register_jitable(input_unit)
register_jitable(w.counts)


def _fields(names: str, count: int | None = None, kind: str = "<i4") -> list[Any]:
    return [(name, kind, (count,) if count else ()) for name in names.split()]


# gb_pll_t, field for field.
STATE = np.dtype(
    [
        *_fields("angle", kind="<u4"),
        *_fields("cosine sine injection_d injection_q tone_step amplitude wanted_step wanted_amplitude"),
        *_fields("next_angle tone_phase grid_angle mean_angle updates", kind="<u4"),
        *_fields("tone_cosine tone_sine uq uq_sum speed reach kp_extra ki_extra tick turn"),
        *_fields("residual level allowance ripple alarm"),
        *_fields("smooth", 2),
        *_fields("known", 8),
        *_fields("means swings", 3),
        *_fields("response drive", 2),
        *_fields("angle_swing tone_ratio tone_is_clear block reactance last_found voltage current source"),
        *_fields("last_voltage drift resting_power settling"),
        *_fields("reflex relapse relapses calm blown teaching learning"),
        *_fields("base learnt target room offline_sums sums delta", OUTPUTS),
        *_fields("inputs", INPUTS),
        *_fields("hidden flatness", HIDDEN),
        *_fields("online change", w.WEIGHTS),
        *_fields("set", w.SET_WORDS),
    ]
)


def initialise(s: Any, words: Words) -> None:
    for name in STATE.names or ():
        s[name] = 0
    s["set"], s["online"] = words, words[w.ONLINE :]
    s["calm"], s["base"], s["inputs"] = RELAPSE_UPDATES, ONE, (ONE // 4, ONE, ONE // 4)
    s["reach"], s["source"], s["settling"] = SMALL_SIGNAL, words[w.ASSUMED_SOURCE], SETTLING_PASSES


def new_state(words: Words) -> Any:
    state = np.zeros(1, STATE)[0]
    initialise(state, words)
    return state


@njit  # not cached on disk: numba would miss an edit to the tuner
def sample(s: Any, v_alpha: int, v_beta: int, i_alpha: int, i_beta: int) -> None:
    """gb_pll_step, gb_injection_step and gb_tuner_step, on Q16 inputs."""
    s.angle = s.next_angle
    s.cosine, s.sine = phasor(s.angle)
    s.uq = per_unit(mul(v_beta, s.cosine) - mul(v_alpha, s.sine), s.set[w.VOLTAGE_GAIN])
    small = clamp(s.uq, -s.reach, s.reach)
    s.speed = saturate(s.speed + mul(s.uq, s.set[w.KI_MIN]) + mul(small, s.ki_extra), 26)
    push = mul(s.uq, s.set[w.KP_MIN]) + mul(small, s.kp_extra)
    s.next_angle = (s.angle + s.set[w.NOMINAL_STEP] + (s.speed >> 2) + push * 16) & TURN
    s.uq_sum += s.uq >> 3

    s.tone_phase = (s.tone_phase + s.tone_step) & TURN
    s.tone_cosine, s.tone_sine = phasor(s.tone_phase)
    s.injection_d, s.injection_q = mul(s.amplitude * 4, s.tone_cosine), mul(s.amplitude * 4, s.tone_sine)

    tune(s, v_alpha, v_beta, i_alpha, i_beta)


@njit(cache=True)
def _converted(count: float) -> int:
    """As an analog-to-digital converter would give it: within range, whatever the plant does."""
    most = (1 << 31) - 1
    return round(count) if abs(count) < most else (most if count > 0 else -most)


@njit(cache=True)
def inputs(s: Any, v: complex, i: complex) -> tuple[int, int, int, int]:
    per = w.counts(s.set[:])
    v, i = v * per.per_volt, i * per.per_ampere
    return _converted(v.real), _converted(v.imag), _converted(i.real), _converted(i.imag)


@njit(cache=True)
def reading(s: Any) -> PllOutput:
    per = w.counts(s.set[:])
    return PllOutput(
        s.angle / w.PER_RAD,
        complex(s.injection_d, s.injection_q) / per.per_ampere,
        s.tone_step / per.per_hz if s.amplitude else 0.0,
        s.uq / per.per_uq_volt,
        (s.set[w.KP_MIN] + s.kp_extra) / per.per_kp,
        (s.set[w.KI_MIN] + s.ki_extra) / per.per_ki,
    )


@njit
def step(s: Any, v: complex, i: complex) -> PllOutput:
    sample(s, *inputs(s, v, i))
    return reading(s)


class FixedPll:
    """A `Pll` in fixed point. `core` is its gb_pll_t."""

    step: Any = staticmethod(step)

    def __init__(self, design: Design) -> None:
        self.state = self.core = new_state(w.set_words(design))

    @property
    def updates(self) -> int:
        return int(self.core["updates"])

    def align(self, angle_rad: float) -> None:
        self.core["next_angle"], self.core["speed"] = round(angle_rad * w.PER_RAD) & TURN, 0

    def inject(self, tone_hz: float, amplitude_a: float) -> None:
        per = w.counts(self.core["set"])
        self.core["wanted_step"] = round(tone_hz * per.per_hz)
        self.core["wanted_amplitude"] = round(amplitude_a * per.per_ampere)
