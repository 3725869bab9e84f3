"""The default tuner in floating point and per unit. It works in the same samples as the firmware.

It is one file because numba's cache notices only an edit to a function's own file.
"""

import cmath
import math
from typing import Any

from numba import njit

from analysis.arrays import Floats
from controllers.pll.design import (
    BLOCK_UPDATES,
    CALM_UPDATES,
    FADE_PU_S,
    HIDDEN,
    INPUTS,
    LESSON_UPDATES,
    MAX_WEIGHT,
    OUTPUTS,
    RELAPSE_UPDATES,
    SAG_SCALE,
    SETTLING_PASSES,
    TURNS,
)

# Past this and the tone's ripple, uq meets only the lowest gains, so that a blow winds nothing up.
SMALL_SIGNAL_PU = 13 / 256
HARMONICS = (2, 6, 12)  # of the grid, as uq shows them: unbalance, 5th and 7th, 11th and 13th
LARGEST_CANCELLED_PU = 1 / 8
FADE_ALLOWANCE_PU = 2.0**-10  # what each step of a fade adds to the dead band
BLOW = 5 / 16  # an alarm that no gentle growth reaches
MARGIN = (0.25, 0.375)  # the limit's distance below the gains at which an oscillation returned, for kp and ki
KEPT = 1 - 2.0**-14  # of a lesson, in each pass
NO_LESSON, RELAPSED, TEACHING = range(3)

WEAKEST_GRID_PU = 1.75
LOWEST_SOURCE_SQUARED = 23 / 32
SOURCE_RISE_PU, STEADY_PU, AGEING_PU = 2.0**-6, 2.0**-8, 36 * 2.0**-26
CLEARANCE_TURNS = 3 / BLOCK_UPDATES  # in an update: three bins of the window
RESTING_POWER_PU = 2.0**-9
LEAST_DRIVE_PU, AGREEMENT = 0.01, 3 / 256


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
def forward(s: Any, weights: Floats) -> None:
    s.sums[0] = s.sums[1] = 0.0
    for j in range(HIDDEN):
        w = weights[j]
        s.hidden_sums[j] = w[0] * s.inputs[0] + w[1] * s.inputs[1] + w[2] * s.inputs[2]
        for p in range(OUTPUTS):
            s.sums[p] += w[INPUTS + p] * cubic(s.hidden_sums[j])


@njit(cache=True)
def backward(s: Any, rate: float, most: float) -> None:
    """The paper's equation 16 on both layers, from the outputs' `delta`."""
    for j in range(HIDDEN):
        w = s.online[j]
        delta = cubic_slope(s.hidden_sums[j]) * (s.delta[0] * w[INPUTS] + s.delta[1] * w[INPUTS + 1])
        for n in range(INPUTS + OUTPUTS):
            descent = delta * s.inputs[n] if n < INPUTS else s.delta[n - INPUTS] * cubic(s.hidden_sums[j])
            s.change[j, n] = rate * descent + s.momentum * s.change[j, n]
            w[n] = clip(w[n] + s.change[j, n], -most, most)


@njit(cache=True)
def _cancel(s: Any, which: int, angle: float, rate: float) -> None:
    """Takes the steady sinusoid that turns with `angle` out of the residual."""
    turn, most = cmath.exp(1j * angle), LARGEST_CANCELLED_PU
    s.residual -= (s.known[which] * turn.conjugate()).real
    known = s.known[which] + rate * s.residual * turn
    s.known[which] = complex(clip(known.real, -most, most), clip(known.imag, -most, most))


@njit(cache=True)
def _detect(s: Any) -> None:
    s.smooth[0] += (s.residual - s.smooth[0]) / 2
    s.smooth[1] += (s.smooth[0] - s.smooth[1]) / 2
    s.level += (abs(s.smooth[1]) - s.level) / 8
    # The tone mixes with the grid's harmonics, in proportion to its ripple.
    excess_v = (s.level - s.ripple / 16 - s.allowance) * s.peak_voltage_v - s.dead_band_v
    s.alarm = clip(excess_v / s.full_alarm_v, 0.0, 1.0)


@njit(cache=True)
def _retreat(s: Any) -> None:
    """Each retreat runs from 0, at the highest gain, to 1, at the lowest."""
    if s.alarm > 0:
        if s.calm >= CALM_UPDATES:
            s.teaching = 2 * CALM_UPDATES <= s.calm < RELAPSE_UPDATES and s.learning_rate > 0
            s.relapse, s.relapses = s.reflex, min(s.relapses + 1, 2) if s.teaching else 0
        # An instability that the recovery ran into grows gently, or else it comes back again and again.
        # A blow from outside teaches nothing, and nor does the start of a tone.
        if s.allowance > 3 * FADE_ALLOWANCE_PU:
            s.relapses = 0
        s.blown |= s.alarm >= (1 if s.relapses == 2 else BLOW)
        if s.blown or s.relapses == 0:
            s.teaching = NO_LESSON
        s.calm = 0
        s.reflex = min(s.reflex + s.alarm / 2, 1.0)
    else:
        s.calm = min(s.calm + 1, RELAPSE_UPDATES)
        if s.calm >= CALM_UPDATES:
            s.reflex = max(s.reflex - s.update_s / s.recovery_s, 0.0)
    s.kp = s.kp_min + (s.kp_max - s.kp_min) * s.room[0] * (1 - s.reflex)
    s.ki = s.ki_min + (s.ki_max - s.ki_min) * s.room[1] * (1 - s.reflex)


@njit(cache=True)
def _measure(s: Any, angle: float, ud: float, i: complex) -> None:
    for n, value in enumerate((ud, i.real, i.imag)):
        s.swings[n] = value - s.means[n]
        s.means[n] += s.swings[n] / 16
    s.angle_swing = (angle - s.mean_angle + math.pi) % math.tau - math.pi
    s.mean_angle = (s.mean_angle + math.tau * s.f0_hz * s.update_s + s.angle_swing / 16) % math.tau


@njit(cache=True)
def _source_squared(s: Any, reactance: float) -> float:
    return float(s.voltage**2 + (reactance * s.current) ** 2)


@njit(cache=True)
def _alias(s: Any, frequency_hz: float) -> float:
    """In turns an update, from 0 to a half."""
    return float(abs((frequency_hz * s.update_s + 0.5) % 1 - 0.5))


@njit(cache=True)
def _check_the_tone(s: Any) -> None:
    tone = _alias(s, s.tone_hz)
    s.tone_is_clear = CLEARANCE_TURNS < tone < 0.5 - CLEARANCE_TURNS
    for order in HARMONICS:
        s.tone_is_clear &= abs(tone - _alias(s, order * s.f0_hz)) > CLEARANCE_TURNS


@njit(cache=True)
def _listen(s: Any) -> None:
    """At the tone, ud = X (j ratio id - iq - mean(id) angle), which gives X and so the source."""
    if s.calm == 0 or s.amplitude_a == 0 or s.allowance > FADE_ALLOWANCE_PU:
        s.last_found = 0.0
    elif s.block <= BLOCK_UPDATES:
        # A Hann window, scaled so that the sums are amplitudes. It is zero in the block's last update.
        window = 2 * (1 - math.cos(math.tau * s.block / BLOCK_UPDATES)) / BLOCK_UPDATES
        weight = window * cmath.exp(-1j * s.phase)
        s.response += weight * s.swings[0]
        s.drive += weight * complex(
            -s.swings[2] - s.means[1] * s.angle_swing, s.tone_hz / s.f0_hz * s.swings[1]
        )
        s.block += 1
        return
    elif abs(s.drive) < LEAST_DRIVE_PU or not s.tone_is_clear:
        s.last_found = 0.0
    else:
        found = _source_squared(s, clip(math.floor(64 * (s.response / s.drive).real), 0, 127) / 64)
        if abs(found - s.last_found) < AGREEMENT:
            s.source += (found - s.source**2) / 4
        s.last_found = found
    s.block, s.response, s.drive = 0, 0j, 0j


@njit(cache=True)
def _bound_source(s: Any) -> None:
    """The source lies between ud and what the weakest grid would need."""
    highest = _source_squared(s, WEAKEST_GRID_PU)
    if highest < LOWEST_SOURCE_SQUARED:
        s.source = max(s.source, s.assumed_source_pu)
        return
    if s.source < s.assumed_source_pu:
        s.source = s.assumed_source_pu if s.voltage > s.source + SOURCE_RISE_PU else s.source + AGEING_PU
    s.source += max(s.voltage - s.source, 0.0) / 4
    if abs(s.means[0] - s.voltage) < STEADY_PU:
        s.source -= max(s.source**2 - highest, 0.0) / 8


@njit(cache=True)
def _follow_source(s: Any) -> None:
    """With no alarm, no tone and a power at rest, whatever the voltage does is the source's doing."""
    power, change, s.last_voltage = s.voltage * s.current, s.voltage - s.last_voltage, s.voltage
    sag = s.source - s.voltage
    moved = abs(power - s.resting_power) > abs(power) / 64 + RESTING_POWER_PU
    if moved or s.calm < CALM_UPDATES or s.amplitude_a != 0:
        explained = abs(sag) / 8
        s.source -= clip(s.drift, -explained, explained)
        s.drift, s.resting_power, s.settling = 0.0, power, SETTLING_PASSES
    elif s.settling > 0:
        s.settling -= 1
    else:
        followed = change * (1 - 3 * clip(sag, -0.25, 0.25))
        s.drift, s.source = s.drift + followed, s.source + followed


@njit(cache=True)
def _offline_layer(s: Any) -> None:
    turn, s.turn = s.turn, (s.turn + 1) % TURNS
    if turn == HIDDEN:
        forward(s, s.offline)
        for p in range(OUTPUTS):
            change = max(cubic(s.sums[p]), 0.0) - s.base[p]
            s.base[p] += change / (2 if change > 0 else 8)
    elif turn == HIDDEN + 1:
        s.room[0] = (1 - s.base[0]) * (1 - s.learnt[0])
        # A low kp is stable only with a low ki.
        s.room[1] = min((1 - s.base[1]) * (1 - s.learnt[1]), s.room[0])
    elif turn == HIDDEN + 2:
        _check_the_tone(s)
    elif turn == TURNS - 3:
        _follow_source(s)
    elif turn == TURNS - 2:
        _bound_source(s)
    elif turn == TURNS - 1:
        s.inputs[0] = min(abs(s.voltage * s.current) * s.s_base_va / s.power_scale_w, 1.0)
        s.inputs[1] = clip(SAG_SCALE * (s.source - s.voltage), -1.0, 1.0)


@njit(cache=True)
def _plan_lesson(s: Any) -> None:
    if s.teaching == RELAPSED and s.calm > 0:
        s.teaching = TEACHING
        for p in range(OUTPUTS):
            s.target[p] = min(s.learnt[p] + min((1 - s.learnt[p]) * s.relapse + MARGIN[p], 0.5), 1.0)
    if s.calm >= LESSON_UPDATES:
        s.teaching = NO_LESSON
    s.learning, s.kept, s.blown = s.teaching == TEACHING and not s.blown, 0.0 if s.blown else KEPT, False
    s.updates += s.learning


@njit(cache=True)
def _online_layer(s: Any) -> None:
    if s.turn == TURNS - 1:
        _plan_lesson(s)
    elif not s.uses_network and s.turn == 0:
        for p in range(OUTPUTS):
            s.learnt[p] = s.target[p] if s.learning else s.kept * s.learnt[p]
        if s.learning:
            s.teaching = NO_LESSON
    elif s.uses_network and s.turn == HIDDEN:
        forward(s, s.online)
        for p in range(OUTPUTS):
            s.learnt[p] = max(cubic(s.sums[p]), 0.0)
            s.delta[p] = (s.target[p] - cubic(s.sums[p])) * cubic_slope(s.sums[p])
        if s.learning:
            backward(s, s.learning_rate, MAX_WEIGHT)
        else:
            for j in range(HIDDEN):
                for p in range(OUTPUTS):
                    s.online[j, INPUTS + p] *= s.kept


@njit(cache=True)
def fade(s: Any) -> None:
    """A tone fades out before the next fades in."""
    last_a, step_a = s.amplitude_a, FADE_PU_S * s.update_s * s.peak_current_a
    if last_a == 0:
        s.tone_hz = s.wanted_hz
    s.amplitude_a = clip(s.wanted_a if s.tone_hz == s.wanted_hz else 0.0, last_a - step_a, last_a + step_a)
    s.allowance += FADE_ALLOWANCE_PU * (s.amplitude_a != last_a) - s.allowance / 64


@njit(cache=True)
def tune(s: Any, angle: float, v: complex, i: complex) -> None:
    """`v` and `i` are per unit, in the PLL's frame."""
    s.uq_sum += v.imag
    if s.tick == 0:
        s.residual, s.uq_sum = s.uq_sum / s.update_samples, 0.0
        if s.amplitude_a > 0:
            _cancel(s, 0, s.phase, 1 / 8)
        else:
            s.known[0] = 0
        s.ripple += (abs(s.known[0].real) + abs(s.known[0].imag) - s.ripple) / 128
    elif s.tick == 1:
        s.grid_angle = (s.grid_angle + (math.tau * s.f0_hz + s.speed) * s.update_s) % math.tau
        _cancel(s, 1, HARMONICS[0] * s.grid_angle, 1 / 32)
        s.voltage += (s.means[0] - s.voltage) / 32
        s.current += (s.means[1] - s.current) / 32
    elif s.tick == 2:
        _cancel(s, 2, HARMONICS[1] * s.grid_angle, 1 / 32)
        _cancel(s, 3, HARMONICS[2] * s.grid_angle, 1 / 32)
    elif s.tick == 3:
        _detect(s)
    elif s.tick == 4:
        _retreat(s)
    elif s.tick == 5:
        _measure(s, angle, v.real, i)
    elif s.tick == 6:
        _listen(s)
    elif s.tick == 7:
        _online_layer(s)
    elif s.tick == 8:
        _offline_layer(s)
