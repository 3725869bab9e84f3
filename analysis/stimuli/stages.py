"""The one form in which all that is played gets checked, sent and synthesised: a list of stages.

Phase k is  magnitude_k cos(2 pi (f0 t + turns - k / 3) + angle_k),  where `turns` is the integral of the
slip, which is the frequency less f0.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from analysis.arrays import Floats
from analysis.stimuli.playback import Playback
from analysis.stimuli.program import PerPhase, Program, Segment
from analysis.stimuli.stimulus import Stimulus, Tones

Timed = Program | Playback
Playable = Stimulus | Timed


def _columns(values: PerPhase) -> Floats:
    """One value if the phases agree, since a balanced voltage takes a third of the work."""
    each = np.atleast_1d(np.array(values, float))
    return each[:1] if (each == each[0]).all() else each


@dataclass(frozen=True, eq=False)
class Stage:
    """It lasts until the next. `start_s` and `turns` count from the start of the first."""

    start_s: float = 0.0
    turns: float = 0.0
    voltage_pu: Floats = field(default_factory=lambda: np.ones(1))
    angle_rad: Floats = field(default_factory=lambda: np.zeros(1))
    tones: Tones | None = None
    fade_s: float = 0.0
    linear: bool = False
    # slip(t) = slip_hz + share(t) slip_change_hz + rocof_hz_per_s t
    slip_hz: float = 0.0
    slip_change_hz: float = 0.0
    rocof_hz_per_s: float = 0.0
    # In place of all the above, but for `turns`.
    playback: Playback | None = None

    @property
    def is_balanced(self) -> bool:
        return len(self.voltage_pu) == len(self.angle_rad) == 1 and not self.playback

    @property
    def is_at_f0(self) -> bool:
        return not (self.slip_hz or self.slip_change_hz or self.rocof_hz_per_s)

    def share(self, time_s: Floats) -> Floats:
        """How far it has faded in."""
        progress = np.clip(time_s / self.fade_s, 0, 1) if self.fade_s else np.ones_like(time_s)
        return progress if self.linear else (1 - np.cos(np.pi * progress)) / 2

    def slip_at(self, time_s: Floats) -> Floats:
        return self.slip_hz + self.share(time_s) * self.slip_change_hz + self.rocof_hz_per_s * time_s

    def turns_at(self, time_s: Floats) -> Floats:
        fading_s = np.minimum(time_s, self.fade_s)
        share_integral_s = time_s - fading_s
        if self.linear:
            share_integral_s += fading_s**2 / (2 * self.fade_s)
        elif self.fade_s:
            share_integral_s += (fading_s - self.fade_s / np.pi * np.sin(np.pi * fading_s / self.fade_s)) / 2
        steady = (self.slip_hz + self.rocof_hz_per_s * time_s / 2) * time_s
        return self.turns + steady + self.slip_change_hz * share_integral_s


def _stage(state: Stimulus | Segment) -> Stage:
    voltage_pu, angle_rad = _columns(state.voltage_pu), _columns(state.angle_rad)
    return Stage(voltage_pu=voltage_pu, angle_rad=angle_rad, tones=state.tones, fade_s=state.fade_s)


def kept_angle_rad(last: Stage) -> float:
    """What stays of a program's last angles: all that the phases share, and nothing of one phase's own."""
    return float(np.median(last.angle_rad))


def _program_stages(program: Program, f0_hz: float) -> list[Stage]:
    stages = []
    start_s = turns = slip_hz = 0.0
    for segment in program.segments:
        stage = replace(_stage(segment), start_s=start_s, turns=turns, linear=segment.linear, slip_hz=slip_hz)
        if segment.rocof_hz_per_s is not None:
            stage = replace(stage, rocof_hz_per_s=segment.rocof_hz_per_s)
        else:
            wanted_hz = 0.0 if segment.frequency_hz is None else segment.frequency_hz - f0_hz
            from_hz = slip_hz if segment.fade_s else wanted_hz
            stage = replace(stage, slip_hz=from_hz, slip_change_hz=wanted_hz - from_hz)
        stages.append(stage)
        end_s = np.array([segment.duration_s])
        start_s += segment.duration_s
        turns, slip_hz = stage.turns_at(end_s).item(), stage.slip_at(end_s).item()
    return [*stages, Stage(start_s, turns + kept_angle_rad(stages[-1]) / (2 * np.pi))]


def stages_of(played: Playable, f0_hz: float) -> list[Stage]:
    """The last stage of a program or a playback is the nominal voltage that follows it."""
    if isinstance(played, Program):
        return _program_stages(played, f0_hz)
    if isinstance(played, Playback):
        first_turns, last_turns = played.end_turns()
        return [Stage(playback=played), Stage(played.duration_s, last_turns - first_turns)]
    return [_stage(played)]


def tones_in(played: Playable) -> list[Tones]:
    if isinstance(played, Playback):
        return []
    return [
        state.tones for state in (played.segments if isinstance(played, Program) else [played]) if state.tones
    ]
