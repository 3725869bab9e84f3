"""Programs and playbacks as the carrier makes them, against closed forms."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.recording import Recording, SensorTolerances
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.playback import Playback
from analysis.stimuli.played import Played, played_labels
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.repertoire import EVERYTHING
from analysis.stimuli.stimulus import Stimulus, Tones
from instruments.limits import Limits
from sequences.live.setpoints import check_stimulus
from sequences.procedure import BenchFacts

RATE_HZ, LEAD = 10_000, 123
LAGS_RAD = 2 * np.pi / 3 * np.arange(3)
TONES = Tones([3.0, 11.0], [0.01, 0.002j], [0.004, 0])


def started(played):
    carrier = Carrier(60, RATE_HZ)
    carrier.play(Stimulus(fade_s=0))
    carrier.next(LEAD)
    return carrier, carrier.play(played)


def made(segments, count):
    """The phases from the program's start, their times, and the angle of an undisturbed carrier."""
    time_s = np.arange(count)[:, None] / RATE_HZ
    carrier_rad = 2 * np.pi * 60 * (time_s + LEAD / RATE_HZ) - LAGS_RAD
    return started(Program(segments))[0].next_phases(count), time_s, carrier_rad


def test_a_dip_of_one_phase_has_its_very_samples():
    phases, _, carrier_rad = made([Segment(0.1), Segment(0.2), Segment(0.15, (0.5, 1, 1))], 6000)
    magnitude = np.ones((6000, 3))
    magnitude[3000:4500, 0] = 0.5
    assert phases == pytest.approx(magnitude * np.cos(carrier_rad), abs=1e-9)


def test_a_linear_ramp_of_the_voltage():
    phases, time_s, carrier_rad = made([Segment(0.1, 0.5), Segment(0.3, 0.9, fade_s=0.2, linear=True)], 4000)
    assert phases == pytest.approx(np.interp(time_s, [0.1, 0.3], [0.5, 0.9]) * np.cos(carrier_rad), abs=1e-9)


def test_the_phase_is_the_integral_of_the_frequency_and_runs_on_afterwards():
    segments = [
        Segment(0.25, rocof_hz_per_s=4),
        Segment(0.1, rocof_hz_per_s=0),
        Segment(0.2, frequency_hz=59.5, fade_s=0.2, linear=True),
        Segment(0.2, fade_s=0.1),
    ]
    phases, time_s, carrier_rad = made(segments, 9000)
    slip_hz = np.interp(time_s, [0, 0.25, 0.35, 0.55], [0, 1, 1, -0.5])
    slip_hz *= np.cos(np.pi / 2 * np.clip((time_s - 0.55) / 0.1, 0, 1)) ** 2
    turns = cumulative_trapezoid(slip_hz, dx=1 / RATE_HZ, axis=0, initial=0)
    assert phases == pytest.approx(np.cos(carrier_rad + 2 * np.pi * turns), abs=1e-6)


@pytest.mark.parametrize(("angle_rad", "kept_rad"), [(0.2, 0.2), ((0.3, 0, 0), 0), ((0.1, -0.1, 0.3), 0.1)])
def test_the_angle_that_the_phases_share_stays_after_a_program(angle_rad, kept_rad):
    carrier, _ = started(Program([Segment(0.01, 0.9, angle_rad, frequency_hz=61)]))
    carrier.next_phases(200)
    carrier.play(Stimulus())
    carrier_rad = 2 * np.pi * (60 * (LEAD + 200 + np.arange(3000)) / RATE_HZ + 0.01)
    assert carrier.next(3000) == pytest.approx(np.exp(1j * (carrier_rad + kept_rad)), abs=1e-9)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=8))
def test_the_size_of_the_blocks_does_not_matter(blocks):
    segments = [
        Segment(0.03, (0.7, 1, 1), fade_s=0.01),
        Segment(0.05, tones=TONES, frequency_hz=61, fade_s=0.05),
        Segment(0.04, 0.9, rocof_hz_per_s=-9, fade_s=0.02, linear=True),
    ]
    carrier, _ = started(Program(segments))
    in_blocks = np.vstack([carrier.next_phases(count) for count in blocks])
    assert in_blocks == pytest.approx(made(segments, sum(blocks))[0], abs=1e-9)


def test_a_space_vector_does_not_drop_the_zero_sequence_in_silence():
    with pytest.raises(InputError, match="next_phases"):
        started(Program([Segment(1), Segment(0.1, (0.5, 1, 1))]))[0].next(10)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Segment(0), "cannot last 0 s"),
        (lambda: Segment("0.15"), "duration_s has to be a number"),
        (lambda: Segment(math.inf), "duration_s has to be a number"),
        (lambda: Segment(1, (1, 1)), "one number, or three"),
        (lambda: Segment(1, 0.5j), "one number, or three"),
        (lambda: Segment(1, angle_rad=math.nan), "angle_rad is one number"),
        (lambda: Segment(1, -0.5), "cannot be negative"),
        (lambda: Segment(1, frequency_hz=61, rocof_hz_per_s=1), "not both"),
        (lambda: Segment(1, fade_s=2), "does not fit"),
        (lambda: Segment(1, 0.9, linear=True), "needs fade_s"),
        (lambda: Segment(1, tones=[5]), "have to be Tones"),
        (lambda: Program([]), "one or more Segments"),
        (lambda: Program(Segment(1)), "a list of"),
        (lambda: Program([Stimulus()]), "Segments"),
    ],
)
def test_what_makes_no_sense_is_refused_where_it_is_written(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_stored_program_plays_as_the_one_that_was_stored():
    segments = [Segment(0.01, (0.7, 1, 1), 0.1), Segment(0.05, tones=TONES, rocof_hz_per_s=3, fade_s=0.02)]
    labels = json.loads(json.dumps(played_labels(Program(segments), range(40, 41))))
    played = Played.during(Recording("x", RATE_HZ, np.zeros((1, 6)), labels=labels))
    assert (played.start_sample, played.latest_start_sample) == (40, 40)
    assert np.array_equal(made(played.program.segments, 700)[0], made(segments, 700)[0])


def event_pu(time_s, depth=0.08, hz=60.05, jump_rad=0.0, harmonic=0.02):
    """A smooth dip of one phase, on a distorted grid that is off its frequency."""
    angle_rad = 2 * np.pi * hz * time_s[:, None] + 2.0 - LAGS_RAD + jump_rad * (time_s[:, None] > 0.31)
    dip = 1 - np.outer(np.exp(-(((time_s - 0.3) / 0.05) ** 2)), [depth, 0, 0])
    return dip * np.cos(angle_rad) + harmonic * np.cos(5 * angle_rad)


def playback_of(phases_pu, rate_hz=7680.0, f0_hz=60.0, v_base_v=230e3):
    volts = np.hstack([phases_pu * 230e3 * math.sqrt(2 / 3), 0 * phases_pu])
    return Playback.of(Recording("event", rate_hz, volts), v_base_v=v_base_v, f0_hz=f0_hz)


@pytest.mark.parametrize("rate_hz", [3840.0, 50_000.0])
def test_a_playback_meets_the_carrier_at_both_ends(rate_hz):
    time_s = np.arange(round(0.6 * rate_hz) + 1) / rate_hz
    carrier, start = started(playback_of(event_pu(time_s), rate_hz))
    phases = carrier.next_phases(7000)
    start_s = (2.0 / (2 * np.pi) - 60 * LEAD / RATE_HZ) % 1 / 60
    assert start == LEAD + round(start_s * RATE_HZ)
    since_s = np.arange(7000) / RATE_HZ - start_s
    inside = (since_s >= 0) & (since_s < 0.6)
    assert phases[inside] == pytest.approx(event_pu(since_s[inside]), abs=2e-3)
    nominal_rad = 2 * np.pi * (60 * since_s + 0.05 * 0.6 * (since_s > 0))[:, None] + 2.0 - LAGS_RAD
    assert phases[~inside] == pytest.approx(np.cos(nominal_rad[~inside]), abs=2e-3)


TIME_S = np.arange(4608) / 7680
FACTS = BenchFacts(
    Rating(f0_hz=60, s_base_va=3e4, v_base_v=400), Limits(), SensorTolerances(), 1e4, EVERYTHING
)


@pytest.mark.parametrize(
    ("phases_pu", "options", "message"),
    [
        (event_pu(TIME_S), {"v_base_v": 400}, "recorded peak"),
        (event_pu(TIME_S), {"f0_hz": 50}, "recorded at 50 Hz"),
        (event_pu(TIME_S, depth=0.7), {}, "least_voltage_pu"),
        (event_pu(TIME_S, depth=0.3), {}, "magnitude_jump_percent"),
        (0.85 * event_pu(TIME_S), {}, "magnitude_jump_percent"),
        (event_pu(TIME_S, hz=57), {}, "frequency_deviation_hz"),
        (event_pu(TIME_S, jump_rad=0.3), {}, "phase jump of 17"),
        (event_pu(TIME_S) + 0.03, {}, "recorded DC"),
        (event_pu(TIME_S)[:, [0, 2, 1]], {}, "phase_jump_deg|frequency_deviation_hz"),
        (event_pu(TIME_S) * np.where(TIME_S == 0.25, np.nan, 1)[:, None], {}, "peak of nan"),
        (event_pu(TIME_S[:200]), {}, "from 3 cycles"),
    ],
)
def test_a_playback_keeps_the_limits(phases_pu, options, message):
    check_stimulus(FACTS, playback_of(event_pu(TIME_S, jump_rad=0.2)), Stimulus())
    with pytest.raises(InputError, match=message):
        check_stimulus(FACTS, playback_of(phases_pu, **options), Stimulus())
