"""What a waveform output says that it can play, beyond a Stimulus."""

import math
from dataclasses import dataclass

from analysis.errors import InputError
from analysis.stimuli.playback import Playback
from analysis.stimuli.stages import Playable, stages_of, tones_in
from analysis.stimuli.stimulus import Stimulus


@dataclass(frozen=True)
class Repertoire:
    # Balanced segments at f0, with their tones and fades.
    programs: bool = False
    # A voltage or an angle for each phase, zero sequence included.
    unbalance: bool = False
    # Other frequencies than f0, and ramps.
    frequency: bool = False
    playback: bool = False
    # In one program. Queueing many more would hold up the read loop until the output ran dry.
    most_segments: int = 500
    most_tones: float = math.inf
    # What the user can do about a refusal.
    remedy: str = "A driver says what it can play in its repertoire: see docs/reference/drivers.md"

    def _lacks(self, played: Playable, f0_hz: float) -> str | None:
        """The first thing that it could not play, in words."""
        if isinstance(played, Stimulus):
            return None
        if isinstance(played, Playback):
            return None if self.playback else "a recorded voltage"
        stages = stages_of(played, f0_hz)[:-1]
        tones = sum(len(each.frequency_hz) for each in tones_in(played))
        needs = {
            "a Program": not self.programs,
            "an unbalanced voltage": not (self.unbalance or all(stage.is_balanced for stage in stages)),
            "another frequency": not (self.frequency or all(stage.is_at_f0 for stage in stages)),
            f"{len(stages)} segments in one program, only {self.most_segments:g}": (
                len(stages) > self.most_segments
            ),
            f"{tones} tones in one program, only {self.most_tones:g}": tones > self.most_tones,
        }
        return next((what for what, is_lacking in needs.items() if is_lacking), None)

    def check(self, played: Playable, f0_hz: float) -> None:
        if what := self._lacks(played, f0_hz):
            raise InputError(f"this bench's waveform output cannot play {what}. {self.remedy}")


STIMULI_ONLY = Repertoire()
EVERYTHING = Repertoire(
    programs=True, unbalance=True, frequency=True, playback=True, remedy="Play a Playback for finer detail"
)
