"""The test vectors that a target replays before it may use a set. They are also what its timing is of."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from controllers.pll import words as w
from controllers.pll.device_twin import Trial
from controllers.pll.protocol import SAMPLES_PER_REPLAY, Replay

# The story, in updates. It takes the tuner through every path that the set allows.
_UPDATES = 1260
_BURSTS = ((0, 20), (480, 500))  # the second is a relapse, so it teaches
_TONE_AT = 530  # then two blocks measure the grid
_JUMP_AT = 1170  # the voltage swells and turns, which wipes the lesson; the tone changes
_SILENCE_AT, _STOP_AT, _NOISE_AT = 1200, 1215, 1230
_TONE_TURNS, _BURST_TURNS = 0.065, 0.075  # in an update
_COUNTS_PER_UNIT = 2**12  # so that full scale is 8 per unit
_VOLTAGE_PU, _CURRENT_PU, _RIPPLE_PU, _REACTANCE_PU = 0.94, 0.3, 0.02, 0.6


class ReplayedStretch(NamedTuple):
    """One REPLAY, and the count and digest that must come back."""

    settings: Replay
    samples: list[int]
    end: int
    digest: int

    @property
    def arguments(self) -> list[int]:
        return [*self.settings, *self.samples]


def sample_count(words: w.Words) -> int:
    return _UPDATES * int(words[w.UPDATE_SAMPLES])


def _waveforms(words: w.Words) -> Any:
    """Two words a sample."""
    samples = np.arange(sample_count(words))
    update = samples / words[w.UPDATE_SAMPLES]
    grid_turns = words[w.NOMINAL_STEP] / 2**32
    burst_pu = 2 * words[w.DEAD_BAND] / w.PER_UNIT + 0.4 * 2**22 / words[w.ALARM_GAIN]
    bursts = sum((first <= update) & (update < end) for first, end in _BURSTS)
    ripple = _RIPPLE_PU * (update >= _TONE_AT) * np.exp(2j * np.pi * _TONE_TURNS * update)
    ratio = _TONE_TURNS / words[w.UPDATE_SAMPLES] / grid_turns
    ud = _VOLTAGE_PU - _REACTANCE_PU * (1 + ratio) * ripple.imag + 0.2 * (update > _JUMP_AT)
    uq = burst_pu * bursts * np.sin(2 * np.pi * _BURST_TURNS * update)
    turn = np.exp(2j * np.pi * grid_turns * samples + 0.5j * (update > _JUMP_AT))
    vectors = np.column_stack([(ud + 1j * uq) * turn, (_CURRENT_PU + ripple) * turn])
    halves = vectors.view(float) * _COUNTS_PER_UNIT
    noisy = update >= _NOISE_AT
    halves[noisy] = np.random.default_rng(0).integers(-(2**15), 2**15, (noisy.sum(), 4))
    return np.rint(halves).astype("<i2").view("<u4")


def _settings(words: w.Words, first: int) -> Replay:
    per_update = int(words[w.UPDATE_SAMPLES])
    update = first / per_update
    tone_turns = _TONE_TURNS if update < _JUMP_AT else -2 * _TONE_TURNS
    amplitude = min(4 * int(words[w.FADE]), int(words[w.MAX_INJECTION])) if update >= _TONE_AT else 0
    # A gain is 2^46 over the Q16 input of one per unit.
    scales = (2**46 // _COUNTS_PER_UNIT // int(words[gain]) for gain in (w.VOLTAGE_GAIN, w.CURRENT_GAIN))
    return Replay(
        first,
        round(tone_turns / per_update * 2**32),
        amplitude,
        2 * SAMPLES_PER_REPLAY if update < _SILENCE_AT else 0,
        not _STOP_AT <= update < _NOISE_AT,
        *scales,
    )


def segments(words: w.Words, trial: Trial | None = None) -> Iterator[ReplayedStretch]:
    """`trial` is the twin's, for a caller that wants to see it."""
    trial, packed = trial or Trial(words), _waveforms(words)
    for first in range(0, len(packed), SAMPLES_PER_REPLAY):
        settings, samples = (
            _settings(words, first),
            packed[first : first + SAMPLES_PER_REPLAY].ravel().tolist(),
        )
        trial.replay(settings, samples)
        yield ReplayedStretch(settings, samples, trial.replayed, trial.digest)
