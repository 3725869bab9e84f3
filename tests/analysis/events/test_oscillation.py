"""The quick oscillation that is left, against waves of a known rms."""

import numpy as np
import pytest

from analysis.events.oscillation import Remainder
from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale

RATING = Rating(f0_hz=60, s_base_va=1e5, v_base_v=400)
EVENT_S = 0.2


def left(change, rate_hz=10_000, in_voltage=False, seed=0):
    """`change(time_s)` is added in the frame of a grid that is off nominal, noisy, and has offsets."""
    time_s = np.arange(round(0.5 * rate_hz)) / rate_hz
    carrier = np.exp(2j * np.pi * 59.7 * time_s)
    vectors = [carrier + 0.01, 0.5 * carrier - 0.02j]
    vectors[not in_voltage] += change(time_s) * carrier
    samples = np.hstack([three_phases(each) for each in vectors])
    samples += 0.002 * np.random.default_rng(seed).standard_normal(samples.shape)
    recording = Recording("made", rate_hz, samples / per_unit_scale(RATING))
    return Remainder.until(recording, RATING, 0.5).oscillation_pu(Remainder.until(recording, RATING, EVENT_S))


@pytest.mark.parametrize("in_voltage", [False, True])
@pytest.mark.parametrize("frequency_hz", [45, 59.7, 90, 179.1, 298.5, 1315])
def test_a_swing_has_its_rms_also_at_multiples_of_the_grids_frequency(frequency_hz, in_voltage):
    reading = left(
        lambda t: 0.06 * np.sin(2 * np.pi * frequency_hz * t) * (t > EVENT_S), in_voltage=in_voltage
    )
    assert reading.value == pytest.approx(0.06 / np.sqrt(2), rel=0.05)
    assert reading.low > 0.03


@pytest.mark.parametrize("rate_hz", [2000, 10_000, 50_000])
def test_unbalance_usual_harmonics_and_a_drift_are_no_oscillation(rate_hz):
    def grown(t):
        lines = np.exp(2j * np.pi * 59.7 * np.outer(t, [-2, -6, 6, -12])) @ [0.03, 0.04, 0.03, 0.01]
        return (lines + 0.3 * t) * (t > EVENT_S)

    for seed in range(20):
        assert left(grown, rate_hz, seed=seed).high < 0.005


@pytest.mark.parametrize(("size_pu", "may_pass", "may_fail"), [(0.025, 1, 0), (0.06, 0, 0), (0.2, 0, 1)])
def test_what_was_there_before_cancels_only_if_it_is_small(size_pu, may_pass, may_fail):
    reading = left(lambda t: size_pu * np.exp(2j * np.pi * 1315 * t), in_voltage=True)
    assert (reading.high < 0.02, reading.low > 0.02) == (may_pass, may_fail)
