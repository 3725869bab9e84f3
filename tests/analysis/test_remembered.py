"""An analysis is taken from memory only for the very same data."""

from dataclasses import replace

import numpy as np

from analysis.rating import Rating
from analysis.signals.recording import Recording
from analysis.signals.remembered import remembered


def test_any_change_of_the_recording_or_the_rating_is_analysed_afresh():
    analyse = remembered(lambda recording, rating: object())
    recording, rating = Recording("a", 1e4, np.ones((5000, 6))), Rating(f0_hz=50, s_base_va=1, v_base_v=1)
    first = analyse(recording, rating)
    assert analyse(replace(recording, samples=np.ones((5000, 6))), rating) is first
    changes = {"name": "b", "sample_rate_hz": 2e4, "skew_s": (1e-6,) * 6, "labels": {"steady_s": 1}}
    for key, value in changes.items():
        assert analyse(replace(recording, **{key: value}), rating) is not first
    assert analyse(recording, rating.model_copy(update={"f0_hz": 60})) is not first
    recording.samples[2500, 3] += 1e-12
    assert analyse(recording, rating) is not first
