"""Timed programs through the drivers, as the voltage sensors see them."""

import contextlib

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.signals.frames import PHASE_AXES, space_vector
from analysis.signals.recording import deskewed
from analysis.stimuli.playback import Playback
from analysis.stimuli.played import Played
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stimulus import Stimulus
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from sequences.live.session import NOMINAL
from tests.support.live_bench import live_session
from tests.support.virtual_drivers import IDEAL

PEAK_V, RATE_HZ = 326.6, 10_000
DIP = Program([Segment(0.15, voltage_pu=(0.5, 1.0, 1.0)), Segment(0.2)])
WIDE = {"magnitude_jump_percent": 60, "least_voltage_pu": 0.3}
BOTH_BENCHES = pytest.mark.parametrize("kind", ["power", "controller"])


@contextlib.contextmanager
def source_on(folder, **settings):
    """With the contactor open, so that the sensors show the source itself."""
    with live_session(folder, limits=WIDE, **settings) as (session, _):
        check_at_low_voltage(session)
        session.play_unchecked(NOMINAL)
        yield session


def volts_pu(recording):
    return deskewed(recording)[:, :3] / PEAK_V


@BOTH_BENCHES
def test_a_dip_of_one_phase_lasts_150_ms_to_the_sample(tmp_path, kind):
    with source_on(tmp_path, kind=kind, **IDEAL) as session:
        recording = session.record("dip", 0.4, stimulus=DIP, before_s=0.2)
    volts = volts_pu(recording)
    # Phases b and c tell what phase a would have been.
    nominal, lost = -volts[:, 1] - volts[:, 2], -volts.sum(axis=1)
    assert lost[2050:3450] == pytest.approx(0.5 * nominal[2050:3450], abs=1e-3)
    misfit = [
        np.sum((lost - 0.5 * nominal * ((np.arange(6000) >= first) & (np.arange(6000) < end))) ** 2)
        for first in range(1990, 2010)
        for end in range(3490, 3510)
    ]
    first, end = np.add(divmod(int(np.argmin(misfit)), 20), (1990, 3490))
    played = Played.during(recording)
    assert (end - first, played.start_sample, played.latest_start_sample) == (1500, 2000, 2000)
    assert abs(first - 2000) <= 1
    assert played.program.segments[0].voltage_pu == (0.5, 1.0, 1.0)


@BOTH_BENCHES
def test_a_ramp_of_4_hz_a_second_is_within_1_mhz(tmp_path, kind):
    ramp = Program([Segment(0.45, rocof_hz_per_s=4), Segment(0.9, rocof_hz_per_s=-4)])
    with source_on(tmp_path, kind=kind) as session:
        session.finish_fade()
        before = session.measure().voltage
        recording = session.record("ramp", 1.4, stimulus=ramp, before_s=0.1)
        assert session.measure().voltage == pytest.approx(before, abs=1e-3)
    time_s = (np.arange(len(recording.samples)) - Played.during(recording).start_sample) / RATE_HZ
    angle_rad = np.unwrap(np.angle(space_vector(volts_pu(recording))))
    for start_s, stop_s, start_hz, rocof in ((0, 0.45, 60, 4), (0.45, 1.35, 61.8, -4)):
        inside = (time_s > start_s + 0.002) & (time_s < stop_s - 0.002)
        turns = np.polynomial.Polynomial.fit(time_s[inside], angle_rad[inside] / (2 * np.pi), 2)
        asked_hz = start_hz + rocof * (time_s[inside] - start_s)
        assert abs(turns.deriv()(time_s[inside]) - asked_hz).max() < 1e-3


def test_a_three_wire_device_draws_negative_sequence_and_no_zero_sequence(tmp_path):
    with live_session(tmp_path, **IDEAL) as (session, _):
        check_at_low_voltage(session)
        connect_device(session)
        session.play(Program([Segment(0.6, voltage_pu=(0.91, 1.0, 1.0))]))
        session.wait(0.3)
        seen = session.measure()
    assert abs(seen.voltages.mean()) == pytest.approx(0.03, abs=5e-4)
    assert abs(np.mean(seen.voltages / PHASE_AXES)) == pytest.approx(0.03, abs=0.005)
    assert abs(np.mean(seen.currents / PHASE_AXES)) > 0.05
    assert abs(seen.currents.mean()) < 5e-4


def dip_by_captures(rig, dip):
    rig.record("dip", 0.15, stimulus=dip)
    rig.record("after", 0.1, stimulus=Stimulus(fade_s=0))


def dip_by_waiting(rig, dip):
    rig.play(dip)
    rig.wait(0.15)
    rig.play(Stimulus(fade_s=0))


@BOTH_BENCHES
@pytest.mark.parametrize("step", [dip_by_captures, dip_by_waiting])
def test_a_dip_of_two_stimuli_is_refused_with_a_pointer_to_program(tmp_path, step, kind):
    with source_on(tmp_path, kind=kind) as session:
        step(session, Stimulus(0.5, fade_s=0, may_overrun=True))
        with pytest.raises(InputError, match=r"to last 0.15 s and would last 0\.[3-6].*one Program"):
            step(session, Stimulus(0.5, fade_s=0))


def test_a_program_is_played_to_its_end_before_the_next(tmp_path):
    with source_on(tmp_path) as session:
        first = session.record("start", 0.1, stimulus=Program([Segment(0.3), Segment(0.5, 0.9)]))
        rest = session.record("rest", 0.1)
        second = session.record("next", 0.1, stimulus=DIP)
    assert rest.start_s + Played.during(rest).start_sample / RATE_HZ == pytest.approx(first.start_s)
    assert second.start_s >= first.start_s + 0.8


def test_a_model_of_format_1_refuses_a_program_and_plays_a_stimulus(tmp_path):
    with source_on(tmp_path, kind="controller", rt_box_model_format=1) as session:
        with pytest.raises(InputError, match=r"cannot play a Program.*model_format = 2"):
            session.play(DIP)
        session.play(Stimulus(0.9, fade_s=0))
        assert abs(session.measure().voltage) == pytest.approx(0.9, abs=0.02)


def test_a_capture_is_played_again(tmp_path):
    with source_on(tmp_path, **IDEAL) as session:
        dip = session.record("dip", 0.3, stimulus=DIP, before_s=0.1033)
        playback = Playback.of(dip, v_base_v=400, f0_hz=60)
        again = session.record("again", dip.duration_s, stimulus=playback)
    miss_pu = (volts_pu(again) - volts_pu(dip))[20:-20].ravel()
    slope_pu = np.gradient(volts_pu(dip), axis=0)[20:-20].ravel()
    late_samples = -miss_pu @ slope_pu / (slope_pu @ slope_pu)
    assert abs(late_samples) < 1
    # The playback's filter rounds the dip's two edges.
    assert np.percentile(abs(miss_pu + late_samples * slope_pu), 99) < 0.003
    assert Played.during(again).program is None


def test_an_output_s_own_clock_is_followed_through_ramps_and_unbalance(tmp_path):
    program = Program(
        [
            Segment(0.5, rocof_hz_per_s=-0.5),
            Segment(1.0, rocof_hz_per_s=0),
            Segment(0.7, rocof_hz_per_s=0.3),
            Segment(1.0, (0.92, 1, 1)),
            Segment(0.5, angle_rad=0.05, fade_s=0.3),
        ]
    )
    with live_session(tmp_path, output_clock_error_ppm=300, input_delay_samples=40) as (session, _):
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.0, 0.0548 + 0.3288j)
        before_pu = session.grid_impedance_pu()
        session.play(program)
        session.wait(program.duration_s + 1)
        assert session.timing.clock_error_ppm == pytest.approx(300, abs=0.5)
        assert session.grid_impedance_pu() == pytest.approx(before_pu, abs=0.004)
