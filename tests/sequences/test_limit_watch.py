import numpy as np
import pytest

from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import CHANNELS
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.roles import Stream
from sequences.live.limit_watch import LimitWatch

RATING = Rating(f0_hz=60, s_base_va=30e3, v_base_v=400)
SCALE = (RATING.peak_voltage_v,) * 3 + (RATING.peak_current_a,) * 3
STREAM = Stream(1e4, CHANNELS, CHANNELS, SCALE, (10.0,) * 6, (0.0,) * 6)
T = np.arange(15_000) / 1e4
CARRIER = np.exp(2j * np.pi * 60 * T)


def watch(voltage=1.0, current=1.0, extra=0.0, block=1000, **limits):
    samples = np.hstack([three_phases(voltage * CARRIER), three_phases(current * CARRIER)]) + extra
    watching = LimitWatch(RATING, Limits(**limits), STREAM)
    watching.device_connected = True
    for first in range(0, len(samples), block):
        watching.check(samples[first : first + block])
    return first + block >= len(samples)


@pytest.mark.parametrize("block", [137, 1000, 15_000])
@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ({"voltage": 1.16}, r"va reached 1\.160 pu rms, past limits\.voltage_pu"),
        ({"current": 1.41}, r"ia reached 1\.410 pu rms, past limits\.current_pu"),
        ({"voltage": np.where(T < 1, 1, 0.4)}, "least_voltage_pu"),
        ({"voltage": np.exp(-2j * np.pi * 2.1 * T)}, r"frequency is 57\.90 Hz"),
        ({"extra": np.array([0, 0.021, 0, 0, 0, 0])}, r"vb reached 0\.021 pu DC"),
        ({"extra": np.array([0, 0, 0, 0, 0, -0.11])}, r"ic reached 0\.110 pu DC"),
        ({"extra": np.outer(T == 1, [0, 0, 0, 0, 3, 0])}, "ib reached .*peak_current_pu"),
        ({"extra": np.outer(np.where(T == 1, np.nan, 0), np.ones(6))}, "reached nan"),
        ({"current": 0.5 + 0.5 * np.sin(2 * np.pi * 20 * T)}, r"oscillates by 0\.35"),
    ],
)
def test_each_limit_trips_and_names_its_channel(signals, message, block):
    with pytest.raises(BenchFault, match=message):
        watch(**signals, block=block)


def test_values_just_inside_the_limits_do_not_trip():
    assert watch(voltage=1.149, current=1.399)
    assert watch(voltage=np.exp(2j * np.pi * 1.99 * T))


def test_a_multi_sine_does_not_trip_a_tight_frequency_limit():
    # Its instantaneous frequency swings by 1.9 Hz.
    assert watch(voltage=np.exp(0.02j * np.sin(2 * np.pi * 95 * T)), frequency_deviation_hz=0.1)


def test_a_jump_and_its_surge_do_not_trip():
    after = T >= 0.75
    surge = 1.2 * after * np.exp(-np.abs(T - 0.75) / 0.015)
    assert watch(np.exp(-1j * np.radians(15) * after), 0.5 + surge, frequency_deviation_hz=0.1)


def test_each_window_is_reported_with_the_headroom_to_the_nearest_limit():
    reports, slipping = [], CARRIER * np.exp(2j * np.pi * 0.5 * T)
    samples = np.hstack([three_phases(0.9 * slipping), three_phases((1.2 - 0.5j) * slipping)])
    LimitWatch(RATING, Limits(), STREAM, reports.append).check(samples)
    last = reports[-1]
    assert (len(reports), last.bench_time_s, last.nearest_limit) == (15, 1.5, "current_pu")
    figures = last.voltage_pu, last.current_pu, last.p_pu, last.q_pu, last.frequency_hz, last.headroom
    assert figures == pytest.approx((0.9, 1.3, 1.08, 0.45, 60.5, 0.1 / 1.4), abs=0.007)
