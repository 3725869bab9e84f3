"""What a capture keeps of the program that played during it, so that an assessment knows what was asked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from analysis.errors import InputError
from analysis.signals.recording import Recording
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stages import Timed
from analysis.stimuli.stimulus import Tones

_LABEL = "timed_program"
_VERSION = 1


def _stored(segment: Segment) -> dict[str, Any]:
    values = {field.name: getattr(segment, field.name) for field in fields(segment)}
    return values | {"tones": segment.tones.table().tolist() if segment.tones else None}


def _segment(values: Mapping[str, Any]) -> Segment:
    tones = Tones.from_table(np.array(values["tones"])) if values["tones"] else None
    return Segment(**{**values, "tones": tones})


def played_labels(played: Timed, starts: range) -> dict[str, Any]:
    """`starts` counts from the capture's first sample."""
    stored: dict[str, Any] = {"version": _VERSION, "starts": [starts[0], starts[-1]]}
    if isinstance(played, Program):
        return {_LABEL: stored | {"segments": [_stored(segment) for segment in played.segments]}}
    return {_LABEL: stored | {"playback": played.name, "duration_s": played.duration_s}}


@dataclass(frozen=True)
class Played:
    # None for a recorded voltage.
    program: Program | None
    # The sample of the capture at which it starts: negative if it began before the capture.
    start_sample: int
    # The same, unless the output could not tell the very sample.
    latest_start_sample: int

    @classmethod
    def during(cls, recording: Recording) -> Self | None:
        if (stored := recording.labels.get(_LABEL)) is None:
            return None
        try:
            if stored["version"] > _VERSION:
                raise InputError(f"{recording.name}: its program needs a newer gridbench")
            program = (
                Program([_segment(each) for each in stored["segments"]]) if "segments" in stored else None
            )
            return cls(program, *stored["starts"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{recording.name}: its label {_LABEL} cannot be read") from error
