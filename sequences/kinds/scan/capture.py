"""A scan's experiments, stored with the labels from which they can be analysed again."""

from collections.abc import Mapping

from analysis.signals.recording import Recording
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.scan_labels import ScanLabels
from analysis.stimuli.stimulus import Stimulus, Tones
from sequences.procedure import Capture, Rig

FADE_S = 0.1
# The analysis loses this much of each capture to its low-pass filter.
FILTER_S = 0.04
# Allowed for each new stimulus or program to reach the output.
LATENCY_S = 0.5


def playing(tones: Tones | None) -> Stimulus:
    return Stimulus(tones=tones, fade_s=FADE_S)


def capture_s(settle_s: float, steady_s: float) -> float:
    return settle_s + steady_s + FILTER_S


def record_experiments(
    rig: Rig, experiments: Mapping[str, Tones], settle_s: float, steady_s: float, series: int = 0
) -> list[Recording]:
    """By the names of their captures. `settle_s` includes the fade."""
    each_s, captures = capture_s(settle_s, steady_s), []
    for name, tones in experiments.items():
        labels = ScanLabels(tones_hz=tones.frequency_hz.tolist(), steady_s=steady_s + FILTER_S, series=series)
        captures.append(Capture(name, each_s, labels.stored()))
    segments = [Segment(each_s, tones=tones, fade_s=FADE_S) for tones in experiments.values()]
    program = Program([*segments, Segment(FADE_S, fade_s=FADE_S)])
    if not rig.facts.repertoire.lacks(program, rig.facts.rating.f0_hz):
        return rig.record_in_turn(captures, program)
    return [
        rig.record_in_turn([capture], playing(tones))[0]
        for capture, tones in zip(captures, experiments.values(), strict=True)
    ]
