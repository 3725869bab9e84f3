"""A scan's experiments, stored with the labels from which they can be analysed again."""

from collections.abc import Mapping

from analysis.signals.recording import Recording
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.scan_labels import ScanLabels
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from sequences.procedure import Capture, Rig

FADE_S = 0.1
# The analysis loses this much of each capture to its low-pass filter.
FILTER_S = 0.04
# Allowed for each new stimulus or program to reach the output.
LATENCY_S = 0.5


def playing(tones: Tones | None) -> Stimulus:
    return Stimulus(tones=tones, fade_s=FADE_S)


def _plays_pairs(rig: Rig) -> bool:
    """Whether any pair of experiments fits into one program, with a third segment to fade them out."""
    able = rig.facts.repertoire
    return able.programs and able.most_segments >= 3 and able.most_tones >= 2 * MAX_TONES


def stop_tones(rig: Rig) -> None:
    if not _plays_pairs(rig):
        rig.play(playing(None))


def capture_s(settle_s: float, steady_s: float) -> float:
    return settle_s + steady_s + FILTER_S


def record_experiments(
    rig: Rig, experiments: Mapping[str, Tones], settle_s: float, steady_s: float, series: int = 0
) -> list[Recording]:
    """A pair, by the names of their captures. `settle_s` includes the fade."""
    each_s, captures = capture_s(settle_s, steady_s), []
    for name, tones in experiments.items():
        labels = ScanLabels(tones_hz=tones.frequency_hz.tolist(), steady_s=steady_s + FILTER_S, series=series)
        captures.append(Capture(name, each_s, labels.stored()))
    if _plays_pairs(rig):
        segments = [Segment(each_s, tones=tones, fade_s=FADE_S) for tones in experiments.values()]
        return rig.record_in_turn(captures, Program([*segments, Segment(FADE_S, fade_s=FADE_S)]))
    return [
        rig.record_in_turn([capture], playing(tones))[0]
        for capture, tones in zip(captures, experiments.values(), strict=True)
    ]
