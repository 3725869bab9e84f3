"""The test vectors that a target replays before it may use a set. They are also what its timing is of."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from controllers.pll import twin
from controllers.pll import words as w
from controllers.pll.design import SAG_SCALE, STEP_S
from controllers.pll.protocol import SAMPLES_PER_REPLAY, checksum

_PER_UNIT = 16  # volts and amperes travel in Q4
SAMPLES = 8184
_OUTPUTS = ("next_angle", "injection_d", "injection_q", "kp_extra", "ki_extra")


class Segment(NamedTuple):
    """The arguments of one REPLAY, and the count and digest that must come back."""

    arguments: list[int]
    end: int
    digest: int


def replay(state: Any, tone_step: int, amplitude: int, samples: Sequence[int], digest: int) -> int:
    """Runs the twin on packed samples, and returns the digest of all its outputs so far."""
    state["wanted_step"], state["wanted_amplitude"] = tone_step, amplitude
    outputs: list[int] = []
    for inputs in (np.array(samples, "<u4").view("<i2").reshape(-1, 4).astype(int) * 4096).tolist():
        twin.sample(state, *inputs)
        angle, d, q, kp, ki = (int(state[name]) for name in _OUTPUTS)
        outputs += angle, d + 3 * q, kp + 3 * ki
    return checksum(outputs, digest)


def _waveforms(words: w.Words) -> Any:
    """Two gentle oscillations, so that the tuner learns. Then a jump, and full-scale noise."""
    time_s = np.arange(SAMPLES) * STEP_S
    peak_v = SAG_SCALE * 2**32 / words[w.SAG_GAIN]
    ripple_v = 2 * words[w.DEAD_BAND] / w.PER_UQ_VOLT + 0.4 * 2**32 / words[w.ALARM_GAIN]
    bursts = (time_s < 0.02) | ((time_s > 0.48) & (time_s < 0.5))
    turn = np.exp(2j * np.pi * words[w.NOMINAL_STEP] / w.PER_HZ * time_s + 0.5j * (time_s > 0.75))
    v = (0.94 * peak_v + 1j * ripple_v * bursts * np.sin(2 * np.pi * 70 * time_s)) * turn
    halves = np.column_stack([v.real, v.imag, 60 * turn.real, 60 * turn.imag]) * _PER_UNIT
    halves[-400:] = np.random.default_rng(0).integers(-(2**15), 2**15, (400, 4))
    return np.rint(halves).astype("<i2").view("<u4")


def segments(words: w.Words, state: Any = None) -> Iterator[Segment]:
    """`state` is the twin's, for a caller that wants to see it."""
    state, digest = twin.new_state(words) if state is None else state, 0
    packed = _waveforms(words)
    for first in range(0, len(packed), SAMPLES_PER_REPLAY):
        # The tone starts while the tuner learns, which is the longest path. Later it changes.
        tone_hz = 65 if first * STEP_S < 0.7 else -130
        injection = round(tone_hz * w.PER_HZ), int(words[w.MAX_INJECTION]) // 2 * (first * STEP_S > 0.6)
        samples = packed[first : first + SAMPLES_PER_REPLAY].ravel().tolist()
        digest = replay(state, *injection, samples, digest)
        yield Segment([first, *injection, *samples], first + len(samples) // 2, digest)
