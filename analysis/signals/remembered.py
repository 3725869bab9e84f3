"""A procedure analyses a capture to decide how to go on, and the assessment then analyses it again."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from analysis.rating import Rating
from analysis.signals.recording import Recording

Found = TypeVar("Found")
_MOST_KEPT, _MOST_ROWS = 16, 200_000


def remembered(analyse: Callable[[Recording, Rating], Found]) -> Callable[[Recording, Rating], Found]:
    """Keeps its latest results, by a digest of the samples. So a verdict still rests on what was stored."""
    kept: dict[bytes, Found] = {}

    @functools.wraps(analyse)
    def recall(recording: Recording, rating: Rating) -> Found:
        if len(recording.samples) > _MOST_ROWS:
            return analyse(recording, rating)
        samples = np.asarray(recording.samples[0 : len(recording.samples)])
        about = replace(recording, samples=np.empty(0), extras={}), rating, samples.dtype
        key = hashlib.sha256(repr(about).encode() + samples.tobytes()).digest()
        found = kept[key] = kept.get(key) or analyse(recording, rating)
        for old in list(kept)[:-_MOST_KEPT]:
            kept.pop(old, None)
        return found

    return recall
