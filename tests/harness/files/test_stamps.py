"""Rounded stamps, variable steps and gaps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from harness.files import ChannelOptions, read_recording, resample, stamps
from tests.support.other_tools import source_behind_impedance, write_csv


def clock_of(time_s):
    rows = np.column_stack([time_s, np.arange(len(time_s))])
    return stamps.find_clock(rows, lambda place, cause: InputError(f"row {place:.0f}: {cause}"))


def printed(time_s, digits):
    return (
        time_s.astype("f4").astype(float)
        if digits == "float32"
        else np.char.mod(digits, time_s).astype(float)
    )


RATES_HZ = [1200, 2500, 3840, 7680, 8000, 10_000, 12_800, 15_360, 25_600, 51_200, 1e6 / 130, 30707.244140625]
DIGITS = ["%.3f", "%.4f", "%.5f", "%.6f", "%.9f", "%.5g", "%.6g", "%.4e", "%.17g", "float32"]


@given(st.sampled_from(RATES_HZ), st.sampled_from(DIGITS), st.sampled_from([0, -0.4, 0.123456, 9.5]))
def test_rounding_in_print_is_seen_through(rate_hz, digits, start_s):
    time_s = start_s + np.arange(20_000) / rate_hz
    clock = clock_of(printed(time_s, digits))
    assert clock.even
    if digits in ("%.6f", "%.9f", "%.17g") and rate_hz % 10 == 0:
        assert clock.sample_rate_hz == rate_hz
    drift_s = 20_000 * abs(1 / clock.sample_rate_hz - 1 / rate_hz)
    assert drift_s <= 2 * np.abs(printed(time_s, digits) - time_s).max() + 1e-12


@given(
    st.sampled_from(RATES_HZ[:6]),
    st.sampled_from(DIGITS[1:]),
    st.integers(1000, 6900),
    st.sampled_from([1, 2, 50]),
)
def test_lost_samples_are_found_among_rounded_stamps(rate_hz, digits, row, lost):
    time_s = np.delete(np.arange(8000) / rate_hz, range(row, row + lost))
    with pytest.raises(InputError, match="a gap in time") as refusal:
        clock_of(printed(time_s, digits))
    assert int(str(refusal.value).split()[1][:-1]) == pytest.approx(row, abs=40)


def test_stamps_since_1970_over_many_blocks(monkeypatch):
    monkeypatch.setattr(stamps, "BLOCK_ROWS", 1000)
    time_s = printed(1.7e9 + np.arange(9000) / 7680, "%.6f")
    assert clock_of(time_s).sample_rate_hz == 7680
    for row in (899, 900, 901, 8998):
        with pytest.raises(InputError, match=f"row {row}: a gap"):
            clock_of(np.delete(time_s, row))


RANDOM = np.random.default_rng(7)
STEPS_S = {
    "random": RANDOM.uniform(5e-5, 6e-4, 3000),
    "slight jitter": 4e-4 * RANDOM.uniform(0.97, 1.03, 3000),
    "at the largest step, but for events": np.where(
        RANDOM.random(3000) < 0.04, 10 ** RANDOM.uniform(-14, -4, 3000), 4e-4
    ),
    "repeated stamps at events": np.where(RANDOM.random(3000) < 0.02, 0, RANDOM.uniform(1e-4, 4e-4, 3000)),
    "growing from the start": np.minimum(1e-9 * 2.0 ** np.minimum(np.arange(3000), 30), 4e-4),
    "two rates": np.repeat([1e-4, 5e-4], [2900, 100]),
    "on a grid": 2e-4 * RANDOM.integers(1, 4, 3000),
}


@pytest.mark.parametrize("solver", STEPS_S)
def test_a_variable_step_is_resampled_onto_the_true_waveform(tmp_path, monkeypatch, solver):
    monkeypatch.setattr(resample, "BLOCK_ROWS", 700)
    rows = source_behind_impedance(0.5 + np.cumsum(STEPS_S[solver]), "phase")
    recording = read_recording(write_csv(tmp_path / "a", rows, digits="%.12g"))
    time_s = recording.start_s + np.arange(len(recording.samples)) / recording.sample_rate_hz
    assert rows[-1, 0] - time_s[-1] == pytest.approx(0, abs=1 / recording.sample_rate_hz)
    np.testing.assert_allclose(
        recording.samples[:], source_behind_impedance(time_s, "phase")[:, 1:], atol=0.03
    )


def test_a_jump_at_a_solver_s_repeated_stamp_does_not_ring(tmp_path):
    time_s = 0.5 + np.cumsum(STEPS_S["random"])
    rows = source_behind_impedance(np.insert(time_s, 1500, time_s[1500]), "phase")
    rows[1501:, 1:] *= 0.8
    recording = read_recording(write_csv(tmp_path / "a", rows, digits="%.12g"))
    even_s = recording.start_s + np.arange(len(recording.samples)) / recording.sample_rate_hz
    truth = source_behind_impedance(even_s, "phase")[:, 1:] * np.where(even_s < time_s[1500], 1, 0.8)[:, None]
    np.testing.assert_allclose(recording.samples[:], truth, atol=0.03)


def test_a_gap_in_a_variable_step_is_not_bridged():
    steps_s = STEPS_S["random"].copy()
    steps_s[1500] = 0.004
    with pytest.raises(InputError, match="row 1500: a gap"):
        clock_of(np.cumsum(steps_s))


def test_a_stated_rate_overrules_useless_stamps(tmp_path):
    rows = source_behind_impedance(np.arange(100) / 5000, "phase")
    rows[:, 0] = 12
    path = write_csv(tmp_path / "a", rows)
    with pytest.raises(InputError, match=r"time does not advance.*--sample-rate"):
        read_recording(path)
    assert read_recording(path, ChannelOptions(sample_rate_hz=5000)).duration_s == 0.02
