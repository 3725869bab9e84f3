"""One experiment of a scan, stored with the labels from which it can be analysed again."""

from typing import Any

from analysis.signals.recording import Recording
from analysis.stimuli.stimulus import Stimulus, Tones
from sequences.procedure import Rig

FADE_S = 0.1
# The analysis loses this much of each capture to its low-pass filter.
FILTER_S = 0.04
# Allowed for each new stimulus to reach the output.
LATENCY_S = 0.5


def playing(tones: Tones | None) -> Stimulus:
    return Stimulus(tones=tones, fade_s=FADE_S)


def capture_s(settle_s: float, steady_s: float) -> float:
    return settle_s + steady_s + FILTER_S


def _labels(tones: Tones, steady_s: float, series: int) -> dict[str, Any]:
    """Only the captures of the highest series count, and of each only the last `steady_s`."""
    return {"tones_hz": tones.frequency_hz.tolist(), "steady_s": steady_s + FILTER_S, "series": series}


def record_experiment(
    rig: Rig, name: str, tones: Tones, settle_s: float, steady_s: float, series: int = 0
) -> Recording:
    """`settle_s` includes the fade."""
    labels = _labels(tones, steady_s, series)
    return rig.record(name, capture_s(settle_s, steady_s), stimulus=playing(tones), labels=labels)


def record_more(rig: Rig, name: str, tones: Tones, steady_s: float, series: int) -> Recording:
    """Of the tones that are already playing, so with no new transient."""
    return rig.record(name, capture_s(0, steady_s), labels=_labels(tones, steady_s, series))
