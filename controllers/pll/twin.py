"""The firmware's PLL in Python integers, bit for bit. Formats and reasons are in the C files."""

from typing import Any

import numpy as np
from numba import njit

from controllers.pll import words as w
from controllers.pll.design import CALM_UPDATES, HIDDEN, INPUTS, OUTPUTS, RELAPSE_UPDATES, Design
from controllers.pll.port import Reading
from controllers.pll.words import NEURON, Words

ONE = 1 << 30
TURN = 0xFFFFFFFF
FULL_ALARM = (1 << 18) - 1


def _signed(names: str) -> list[tuple[str, str]]:
    return [(name, "<i4") for name in names.split()]


# gb_pll_t, field for field.
STATE = np.dtype(
    [
        ("angle", "<u4"),
        *_signed("cosine sine injection_d injection_q tone_step amplitude wanted_step wanted_amplitude"),
        *[("next_angle", "<u4"), ("tone_phase", "<u4"), ("grid_angle", "<u4")],
        *_signed("tone_cosine tone_sine uq uq_sum speed kp_extra ki_extra residual"),
        ("smooth", "<i4", (2,)),
        *_signed("level allowance ripple"),
        ("known", "<i4", (8,)),
        *_signed("last_amplitude alarm reflex"),
        *[(name, "<i4", (OUTPUTS,)) for name in ("base", "learnt", "target")],
        *_signed("tick calm teaching learning"),
        ("updates", "<u4"),
        *[("inputs", "<i4", (INPUTS,)), ("hidden", "<i4", (HIDDEN,)), ("delta", "<i4", (OUTPUTS,))],
        *[("flatness", "<i4", (HIDDEN,)), ("sums", "<i4", (OUTPUTS,))],
        *[
            ("offline_neuron", "<i4"),
            ("offline_inputs", "<i4", (INPUTS,)),
            ("offline_sums", "<i4", (OUTPUTS,)),
        ],
        *[(name, "<i4", (w.WEIGHTS,)) for name in ("online", "change")],
        ("set", "<i4", (w.SET_WORDS,)),
    ]
)


def initialise(s: Any, words: Words) -> None:
    for name in STATE.names or ():
        s[name] = 0
    s["set"], s["online"] = words, words[w.ONLINE :]
    s["calm"], s["base"], s["inputs"] = RELAPSE_UPDATES, ONE, (ONE // 4, ONE, ONE // 4)
    s["offline_inputs"] = s["inputs"]


def new_state(words: Words) -> Any:
    state = np.zeros(1, STATE)[0]
    initialise(state, words)
    return state


@njit("i8(i8, i8)", cache=True)
def mul(a: int, b: int) -> int:
    return (a * b + (1 << 31)) >> 32


@njit("i8(i8, i8)", cache=True)
def saturate(value: int, bits: int) -> int:
    return max(min(value, (1 << bits) - 1), -(1 << bits))


@njit("i8(i8)", cache=True)
def share(value: int) -> int:
    return max(min(value, ONE - 1), 0)


@njit("i8(i8)", cache=True)
def sine(angle: int) -> int:
    folded = (angle + ONE) & TURN
    x = ((folded ^ TURN if folded >> 31 else folded) - ONE) * 2
    square = mul(x, x)
    return mul(x, 421656001 + mul(square, -693522167 + mul(square, 341167914 + mul(square, -74442005)))) * 8


@njit("UniTuple(i8, 2)(i8)", cache=True)
def cubic(total: int) -> tuple[int, int]:
    """The activation and its flatness."""
    z = saturate(total, 26) * 16
    square = mul(z, z)
    return mul(z, (3 << 28) - square) * 8, (1 << 28) - square


@njit(cache=True)
def _cancel(s: Any, which: int, angle: int) -> None:
    """The first is the tone's, which adapts faster."""
    turn = sine(angle + ONE), sine(angle)
    s.residual -= mul(s.known[2 * which], turn[0]) + mul(s.known[2 * which + 1], turn[1])
    for axis in range(2):
        change = mul(s.residual, turn[axis]) * 2 >> (2 if which else 0)
        s.known[2 * which + axis] = saturate(s.known[2 * which + axis] + change, 25)


@njit(cache=True)
def _measure(s: Any, v_alpha: int, v_beta: int, i_alpha: int, i_beta: int) -> None:
    ud = mul(v_alpha, s.cosine) + mul(v_beta, s.sine)
    power = saturate(mul(abs(mul(v_alpha, i_alpha) + mul(v_beta, i_beta)), s.set[w.POWER_GAIN]), 18) * 4096
    sag = saturate((6 << 18) - mul(ud, s.set[w.SAG_GAIN]), 18) * 4096
    s.inputs[0] += (power - s.inputs[0]) >> 6
    s.inputs[1] += (sag - s.inputs[1]) >> 6
    s.residual, s.uq_sum = mul(s.uq_sum, 1717986918), 0
    s.grid_angle = (s.grid_angle + 10 * (s.set[w.NOMINAL_STEP] + (s.speed >> 4))) & TURN
    if s.amplitude == 0:
        s.known[0] = s.known[1] = 0


@njit(cache=True)
def _detect(s: Any) -> None:
    s.smooth[0] += (s.residual - s.smooth[0]) >> 1
    s.smooth[1] += (s.smooth[0] - s.smooth[1]) >> 1
    s.level += (abs(s.smooth[1]) - s.level) >> 3
    s.allowance += 8 * abs(s.amplitude - s.last_amplitude) - (s.allowance >> 6)
    s.last_amplitude = s.amplitude
    dead_band = s.set[w.DEAD_BAND] + (s.ripple >> 4)
    s.alarm = max(min(mul(s.level - dead_band - s.allowance, s.set[w.ALARM_GAIN]), FULL_ALARM), 0)


@njit(cache=True)
def _retreat(s: Any) -> None:
    kp_left, ki_left = ONE - s.learnt[0], ONE - s.learnt[1]
    if s.alarm > 0:
        if s.calm >= CALM_UPDATES:
            s.teaching = 2 * CALM_UPDATES <= s.calm < RELAPSE_UPDATES and s.set[w.LEARNING_RATE] > 0
            for p in range(OUTPUTS):
                added = mul(ONE - s.learnt[p], s.reflex) * 4 + ((2 + p) << 27)
                s.target[p] = share(s.learnt[p] + min(added, ONE >> 1))
        if s.alarm == FULL_ALARM or s.allowance > 1 << 18:
            s.teaching = 0
        s.calm = 0
        s.reflex = share(s.reflex + s.alarm * 2048)
    else:
        s.calm = min(s.calm + 1, RELAPSE_UPDATES)
        if s.calm >= CALM_UPDATES:
            s.reflex = share(s.reflex - s.set[w.RECOVERY])
    kp_left = mul(kp_left, ONE - s.base[0]) * 4
    ki_left = min(mul(ki_left, ONE - s.base[1]) * 4, kp_left)
    s.kp_extra = mul(mul(kp_left, ONE - s.reflex) * 4, s.set[w.KP_SPAN]) * 4
    s.ki_extra = mul(mul(ki_left, ONE - s.reflex) * 4, s.set[w.KI_SPAN]) * 4
    s.learning = s.teaching != 0 and 0 < s.calm < CALM_UPDATES
    s.updates = (s.updates + s.learning) & TURN


@njit(cache=True)
def _neuron(weights: Words, first: int, inputs: Words, sums: Words) -> tuple[int, int]:
    total = 0
    for n in range(INPUTS):
        total += mul(weights[first + n], inputs[n])
    hidden, flatness = cubic(total)
    for p in range(OUTPUTS):
        sums[p] += mul(weights[first + INPUTS + p], hidden)
    return hidden, flatness


@njit(cache=True)
def _offline_layer(s: Any) -> None:
    j, s.offline_neuron = s.offline_neuron, (s.offline_neuron + 1) & 7
    if j < HIDDEN:
        _neuron(s.set[:], w.OFFLINE + j * NEURON, s.offline_inputs[:], s.offline_sums[:])
        return
    for p in range(OUTPUTS):
        s.base[p] += (share(cubic(s.offline_sums[p])[0]) - s.base[p]) >> 3
        s.offline_sums[p] = 0
    s.offline_inputs[0], s.offline_inputs[1] = s.inputs[0], s.inputs[1]


@njit(cache=True)
def _online_layer(s: Any, first_half: bool) -> None:
    if first_half:
        s.sums[0] = s.sums[1] = 0
    for j in range(4) if first_half else range(4, HIDDEN):
        s.hidden[j], s.flatness[j] = _neuron(s.online[:], j * NEURON, s.inputs[:], s.sums[:])
    for p in range(0 if first_half else OUTPUTS):
        output, flatness = cubic(s.sums[p])
        s.learnt[p] = share(output)
        s.delta[p] = mul(mul((s.target[p] >> 1) - (output >> 1), flatness) * 12, s.set[w.LEARNING_RATE]) * 4


@njit(cache=True)
def _learn(s: Any, j: int) -> None:
    first, out = j * NEURON, j * NEURON + INPUTS
    if not s.learning:
        shift = 3 if s.alarm == FULL_ALARM else 18
        for n in range(out, out + OUTPUTS):
            s.online[n] -= (s.online[n] + (1 << shift - 1)) >> shift
        return
    back = mul(s.delta[0], s.online[out]) + mul(s.delta[1], s.online[out + 1])
    delta = saturate(mul(back, s.flatness[j] * 6), 25) * 64
    for n in range(first, first + NEURON):
        descent = mul(delta, s.inputs[n - first]) if n < out else mul(s.delta[n - out], s.hidden[j])
        s.change[n] = descent + mul(s.set[w.MOMENTUM], s.change[n])
        s.online[n] = saturate(s.online[n] + s.change[n], 30)


@njit(cache=True)
def _tune(s: Any, v_alpha: int, v_beta: int, i_alpha: int, i_beta: int) -> None:
    tick = s.tick
    s.tick = (tick + 1) % 10
    if tick == 0:
        _measure(s, v_alpha, v_beta, i_alpha, i_beta)
        if s.amplitude > 0:
            _cancel(s, 0, s.tone_phase)
        s.ripple += (((abs(s.known[0]) + abs(s.known[1])) >> 2) - s.ripple) >> 7
    elif tick <= 2:
        for which in range(2 * tick - 1, tick + 2):
            _cancel(s, which, (2, 6, 12)[which - 1] * s.grid_angle)
        if tick == 2:
            _detect(s)
    elif tick == 3:
        _retreat(s)
    elif tick <= 5:
        _online_layer(s, tick == 4)
    else:
        if tick == 6:
            _offline_layer(s)
        for j in range(max(2 * tick - 13, 0), 2 * tick - 11):
            _learn(s, j)


@njit(cache=True)
def sample(s: Any, v_alpha: int, v_beta: int, i_alpha: int, i_beta: int) -> None:
    """gb_pll_step, gb_injection_step and gb_tuner_step, on Q16 inputs."""
    v_alpha, v_beta = saturate(v_alpha, 26) * 16, saturate(v_beta, 26) * 16
    s.angle = s.next_angle
    s.cosine, s.sine = sine(s.angle + ONE), sine(s.angle)
    s.uq = mul(v_beta, s.cosine) - mul(v_alpha, s.sine)
    reach = (1 << 22) + s.ripple
    small = max(min(s.uq, reach), -reach)
    s.speed = saturate(s.speed + mul(s.uq, s.set[w.KI_MIN]) + mul(small, s.ki_extra), 28)
    push = mul(s.uq, s.set[w.KP_MIN]) + mul(small, s.kp_extra)
    s.next_angle = (s.angle + s.set[w.NOMINAL_STEP] + (s.speed >> 4) + push * 4) & TURN
    s.uq_sum += s.uq >> 2

    if s.amplitude == 0:
        s.tone_step, s.tone_phase = s.wanted_step, 0
    goal = s.wanted_amplitude if s.tone_step == s.wanted_step else 0
    s.amplitude = max(min(goal, s.amplitude + 1024), s.amplitude - 1024)
    s.tone_phase = (s.tone_phase + s.tone_step) & TURN
    s.tone_cosine, s.tone_sine = sine(s.tone_phase + ONE), sine(s.tone_phase)
    s.injection_d, s.injection_q = mul(s.amplitude * 4, s.tone_cosine), mul(s.amplitude * 4, s.tone_sine)

    _tune(s, v_alpha, v_beta, saturate(i_alpha, 26) * 16, saturate(i_beta, 26) * 16)


@njit(cache=True)
def q16(value: float) -> int:
    """As an analog-to-digital converter would give it: within range, whatever the plant does."""
    return round(value * 65536) if abs(value) < 2048 else (1 << 27 if value > 0 else -(1 << 27))


@njit(cache=True)
def reading(s: Any) -> Reading:
    return Reading(
        s.angle / w.PER_RAD,
        complex(s.injection_d, s.injection_q) / w.PER_AMPERE,
        s.tone_step / w.PER_HZ if s.amplitude else 0.0,
        s.uq / w.PER_UQ_VOLT,
        (s.set[w.KP_MIN] + s.kp_extra) / w.PER_KP,
        (s.set[w.KI_MIN] + s.ki_extra) / w.PER_KI,
    )


@njit(cache=True)
def step(s: Any, v: complex, i: complex) -> Reading:
    sample(s, q16(v.real), q16(v.imag), q16(i.real), q16(i.imag))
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
        self.core["wanted_step"] = round(tone_hz * w.PER_HZ)
        self.core["wanted_amplitude"] = round(amplitude_a * w.PER_AMPERE)
