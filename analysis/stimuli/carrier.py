"""The continuous carrier, which turns what is played into samples."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stimuli.playback import Playback
from analysis.stimuli.stages import Playable, Stage, stages_of

# In samples. A stage that is due on a sample must not miss it by a rounding error.
_ROUNDING = 1e-5
_PHASE_LAGS_RAD = 2 * np.pi / 3 * np.arange(3)


class Placed(NamedTuple):
    start: float  # in samples
    stage: Stage


class Timeline:
    """Stages in the order in which they start. Their `turns` count from the start of the stream."""

    def __init__(self, sample_rate_hz: float) -> None:
        self._rate_hz = sample_rate_hz
        self.placed = deque([Placed(0, Stage(voltage_pu=np.zeros(1)))])

    def place(self, start: float, stages: Iterable[Stage], turns: float | None = None) -> None:
        """They take the place of all that has not started by then. Without `turns` the phase runs on."""
        turns = self.turns_at(start) if turns is None else turns
        while len(self.placed) > 1 and self.placed[-1].start > start + _ROUNDING:
            self.placed.pop()
        for stage in stages:
            placed = replace(stage, turns=(turns + stage.turns) % 1)
            self.placed.append(Placed(start + stage.start_s * self._rate_hz, placed))

    def turns_at(self, position: float) -> float:
        """How far programs have moved the carrier's phase by then."""
        start, stage = self.placed[0]
        for later in self.placed:
            if later.start > position + _ROUNDING:
                break
            start, stage = later
        return stage.turns_at(np.array([position - start]) / self._rate_hz).item()

    def forget_before(self, position: float) -> None:
        """Drops the stages that a later one has wholly replaced by then."""
        hidden = 0
        for order, (start, stage) in enumerate(self.placed):
            if start > position:
                break
            if start + stage.fade_s * self._rate_hz <= position:
                hidden = order
        for _ in range(hidden):
            self.placed.popleft()


class Carrier:
    """Makes the source's voltage, block after block. Each stage fades in as the last fades out."""

    def __init__(self, f0_hz: float, sample_rate_hz: float) -> None:
        self._f0_hz, self._rate_hz = f0_hz, sample_rate_hz
        self.timeline = Timeline(sample_rate_hz)
        self.position: float = 0

    def play(self, stimulus: Playable) -> int:
        """Starts it at the next sample to be made, and returns that sample's index.

        A playback waits for up to a cycle, until the carrier is at its first point on the wave.
        """
        start = self.position
        if isinstance(stimulus, Playback):
            turns = start * self._f0_hz / self._rate_hz + self.timeline.turns_at(start)
            start += (stimulus.end_turns()[0] - turns) % 1 * self._rate_hz / self._f0_hz
        self.timeline.place(start, stages_of(stimulus, self._f0_hz))
        return round(start)

    def next(self, count: int, step: float = 1) -> Complexes:
        """The next samples of a balanced voltage, as a space vector per unit, `step` sample times apart."""
        if not all(stage.is_balanced for _, stage in self.timeline.placed):
            raise InputError("a space vector cannot carry an unbalanced voltage: use Carrier.next_phases")
        magnitude_pu, angle_rad, _ = self._advance(count, step)
        return np.asarray(magnitude_pu * np.exp(1j * angle_rad))[:, 0]

    def next_phases(self, count: int, step: float = 1) -> Floats:
        """The next samples per unit, with a column for each phase."""
        magnitude_pu, angle_rad, recorded_pu = self._advance(count, step)
        return np.asarray(magnitude_pu * np.cos(angle_rad - _PHASE_LAGS_RAD) + recorded_pu)

    def _advance(self, count: int, step: float) -> tuple[Floats, Floats, Floats]:
        """Magnitudes, whole angles, and what is heard of a playback. A column stands for all that agree."""
        index = self.position + step * np.arange(count)
        self.position += step * count
        magnitude_pu, angle_rad, recorded_pu = np.zeros((3, count, 1))
        turns = np.zeros(count)
        for start, stage in self.timeline.placed:
            first = int(np.searchsorted(index, start - _ROUNDING))
            if first == count:
                break
            elapsed_s = (index - start) / self._rate_hz
            share = np.zeros((count, 1))
            share[first:, 0] = stage.share(elapsed_s[first:])
            turns[first:] = stage.turns_at(elapsed_s[first:])
            new_magnitude_pu, new_angle_rad, new_recorded_pu = stage.voltage_pu, stage.angle_rad, np.zeros(1)
            if stage.tones:
                change = stage.tones.sampled(elapsed_s[0], step / self._rate_hz, count)
                new_magnitude_pu, new_angle_rad = (
                    new_magnitude_pu + change[:, :1],
                    new_angle_rad + change[:, 1:],
                )
            if playback := stage.playback:
                new_magnitude_pu = np.zeros(1)
                new_recorded_pu = playback.at(np.clip(elapsed_s, 0, playback.duration_s))
            magnitude_pu = magnitude_pu + share * (new_magnitude_pu - magnitude_pu)
            angle_rad = angle_rad + share * (new_angle_rad - angle_rad)
            recorded_pu = recorded_pu + share * (new_recorded_pu - recorded_pu)
        self.timeline.forget_before(self.position - step)
        turns += index * (self._f0_hz / self._rate_hz) % 1
        return magnitude_pu, angle_rad + 2 * math.pi * turns[:, None], recorded_pu
