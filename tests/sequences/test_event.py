import contextlib

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stimulus import Stimulus
from harness.storage.recorder import FolderRecorder
from instruments.errors import BenchFault, DeviceFailed, NotGranted, Tripped
from instruments.limits import EventLimits
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from sequences.live.rig import LiveRig
from tests.support.events import GRANT, TRIPS_IN_A_DIP, dip

SCR_3_PU = 0.0548 + 0.3288j
PEAK_V, PEAK_A = 400 * np.sqrt(2 / 3), 30e3 / 400 * np.sqrt(2 / 3)


@pytest.fixture
def rig_for(open_virtual):
    """Gives the context of a rig at 0.5 pu behind SCR 3, the stand-ins, and a list of the journal's lines."""

    def make(grant=GRANT, needs=None, p_pu=0.5, **virtual):
        opening, stand_ins = open_virtual({"events": grant}, **virtual)
        journal, recorder = [], FolderRecorder()
        recorder.begin(None, {}, None, lambda action, **facts: journal.append({"event": action, **facts}))

        @contextlib.contextmanager
        def live_rig():
            with opening as session:
                check_at_low_voltage(session)
                dispatcher = connect_device(session)
                dispatcher.prepare(p_pu, 0.0, SCR_3_PU)
                rig = LiveRig(session, dispatcher, recorder, EventLimits(**needs or {}))
                yield rig
                rig.finish()

        return live_rig(), stand_ins, journal

    return make


def power_pu(recording, last_s=0.1):
    rows = recording.samples[:][-round(last_s * recording.sample_rate_hz) :]
    return (rows[:, :3] * rows[:, 3:]).sum(axis=1).mean() / 30e3


def is_disconnected(stand_ins):
    state = stand_ins.state()
    return state.relay_closed and not (state.device_running or state.contactor_closed)


EVENTS = {
    "dip to zero": dip(0.0),
    "dip of one phase": dip((0.0, 1.0, 1.0)),
    "swell": dip(1.25, 0.3),
    "jump": Program([Segment(0.5, angle_rad=np.radians(60))]),
    "jump back": Program([Segment(0.5, angle_rad=np.radians(-25))]),
    "ramp": Program([Segment(0.6, rocof_hz_per_s=4), Segment(0.6, rocof_hz_per_s=-4)]),
}


@pytest.mark.parametrize("kind", ["power", "controller"])
def test_a_good_device_rides_through_what_is_granted_and_only_within_an_event(rig_for, kind):
    opening, stand_ins, _ = rig_for(kind=kind)
    with opening as rig:
        for name, program in EVENTS.items():
            with pytest.raises(InputError, match=r"bench's limits\."):
                rig.play(program)
            with rig.event():
                rig.record(name, program.duration_s, stimulus=program)
            assert (name, rig.device_failure) == (name, None)
        assert power_pu(rig.record("after", 0.3)) == pytest.approx(0.5, abs=0.05)
        assert rig.facts.limits.least_voltage_pu == 0.5
    assert stand_ins.state().is_off


@pytest.mark.parametrize(
    "virtual",
    [{}, {"kind": "controller"}, {"start_order": "device-first", "device_senses": "grid"}],
    ids=["power", "controller", "device-first"],
)
def test_a_device_that_trips_is_disconnected_and_can_be_started_again(rig_for, virtual):
    opening, stand_ins, journal = rig_for(protection=TRIPS_IN_A_DIP, **virtual)
    with opening as rig:
        with rig.event():
            recording = rig.record("dip", 1.0, stimulus=dip(0.0), before_s=0.2)
            assert rig.device_failure.startswith("the device tripped")
        assert is_disconnected(stand_ins)
        assert recording.duration_s >= 1.2
        with pytest.raises(DeviceFailed), rig.event():
            pass
        rig.reconnect()
        assert power_pu(rig.record("after", 0.3)) == pytest.approx(0.5, abs=0.02)
        assert rig.grid_impedance_pu().imag == pytest.approx(0.3485, abs=0.01)
        assert rig.device_failure
    events = ["event began", "device disconnected", "event ended", "device reconnected"]
    assert [line["event"] for line in journal] == events


def test_a_device_that_slips_is_disconnected_while_the_capture_goes_on(rig_for):
    # No angle carries 1 pu through this impedance.
    weak_pu = 0.1 + 1.6j
    steps = [[SCR_3_PU.real, SCR_3_PU.imag], [weak_pu.real, weak_pu.imag]]
    opening, stand_ins, _ = rig_for(needs={"switch_under_load": True}, p_pu=1.0, test_impedances_pu=steps)
    with opening as rig:
        with rig.event():
            recording = rig.record("weak", 4.0, impedances_pu={0.2: weak_pu})
        assert rig.device_failure.startswith("the device lost synchronism")
        assert is_disconnected(stand_ins)
    assert recording.duration_s == 4.0
    assert abs(recording.samples[-1000:][:, 3:]).max() < 0.02 * PEAK_A


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (
            lambda bench: bench.plant.device.set_references(0.0, 1.0),
            r"gives -?0\.0\d pu in place of 0\.(49|50)",
        ),
        (lambda bench: setattr(bench.plant, "_solve", too_much(bench.plant)), r"past limits\.current_pu"),
    ],
)
def test_a_device_that_does_not_recover_has_failed(rig_for, mishap, cause):
    opening, stand_ins, _ = rig_for(needs={"recovery_s": 2})
    with opening as rig:
        with rig.event():
            mishap(stand_ins)
            rig.wait(0.5)
            ended_s = rig.bench_time_s
        with pytest.raises(DeviceFailed, match=f"did not recover within 2 s .*{cause}"):
            rig.dispatch(0.2, 0.0)
        assert rig.bench_time_s - ended_s < 3
        assert is_disconnected(stand_ins)


def too_much(plant):
    """1.5 pu: past the ordinary limit, and too little for the source to trip."""
    solve = plant._solve

    def overloaded(source):
        block = solve(source)
        return block._replace(currents_pu=(1.5 * source,)) if plant.contactor_closed else block

    return overloaded


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda bench: bench.inject("over_current"), r"past limits\.events\.current_pu = 1\.45"),
        (lambda bench: bench.inject("trip"), "source's protection has tripped"),
        (
            lambda bench: (bench.plant.set_contactor(False), bench.plant.device.set_running(False)),
            "contactor is open",
        ),
        (
            lambda bench: (setattr(bench.plant, "source_gain", 0.0), bench.plant.device.set_running(False)),
            "the bench is not back to normal",
        ),
    ],
)
def test_what_goes_wrong_with_the_bench_in_an_event_is_still_a_trip(rig_for, mishap, message):
    opening, stand_ins, _ = rig_for(GRANT | {"current_pu": 1.45})
    with pytest.raises(Tripped, match=message), opening as rig, rig.event():  # noqa: PT012
        stand_ins.call_at(stand_ins.state().time_s + 0.3, lambda: mishap(stand_ins))
        rig.record("event", 1.0)
    assert stand_ins.state().is_off


def test_a_device_that_stopped_before_the_event_is_a_trip(rig_for):
    opening, stand_ins, _ = rig_for(kind="controller")
    with pytest.raises(Tripped, match="the device has stopped"), opening as rig:  # noqa: PT012
        stand_ins.call_at(None, lambda: stand_ins.plant.device.set_running(False))
        with rig.event():
            pass


def test_a_contactor_that_does_not_open_shuts_the_bench_down(rig_for):
    opening, stand_ins, _ = rig_for(protection=TRIPS_IN_A_DIP)
    with pytest.raises(BenchFault, match="contactor may be closed"), opening as rig:  # noqa: PT012
        stand_ins.plant.set_contactor = lambda closed: None
        with rig.event():
            rig.record("dip", 1.0, stimulus=dip(0.0))
    assert not stand_ins.state().relay_closed


def test_the_wider_limits_end_with_the_event_s_time(rig_for):
    opening, stand_ins, _ = rig_for(GRANT | {"duration_s": 0.5}, kind="controller")
    with pytest.raises(BenchFault, match="longer than its duration_s"), opening as rig:  # noqa: PT012
        began_s = rig.bench_time_s
        with rig.event():
            with pytest.raises(NotGranted, match=r"longer than the 0\.5 s"):
                rig.play(dip(0.9, 0.6))
            rig.play(Stimulus(voltage_pu=0.85, fade_s=0))
            rig.wait(60)
    assert rig.bench_time_s - began_s < 4
    assert stand_ins.state().is_off


def test_an_error_that_leaves_an_event_shuts_down_even_if_it_is_caught(rig_for):
    opening, stand_ins, _ = rig_for(kind="controller")
    with pytest.raises(KeyError), opening as rig, contextlib.suppress(KeyError), rig.event():
        raise KeyError
    assert stand_ins.state().is_off


def test_the_impedance_is_switched_as_a_dip_clears(rig_for):
    opening, stand_ins, journal = rig_for(needs={"switch_under_load": True})
    switched_s = []
    with opening as rig:
        with pytest.raises(InputError, match="only within an event"):
            rig.record("dip", 1.0, impedances_pu={0.1: 0j})
        select = stand_ins.scpi["impedance"].commands["STEP"]
        stand_ins.scpi["impedance"].commands["STEP"] = lambda step: (
            switched_s.append(stand_ins.plant.time_s),
            select(step),
        )
        with rig.event():
            with pytest.raises(InputError, match="no step near"):
                rig.switch_impedance(1j)
            recording = rig.record("dip", 1.0, stimulus=dip(0.95, 0.2), impedances_pu={0.2: 0j})
        assert rig.grid_impedance_pu().imag == pytest.approx(0.0197, abs=0.01)
    assert switched_s == [pytest.approx(recording.start_s + 0.2, abs=0.002)]
    assert journal[1]["impedance_pu"] == 0


def test_references_dispatch_and_impedance_are_checked_and_journalled(rig_for):
    opening, _, journal = rig_for(kind="controller")
    with opening as rig:
        _, voltage_pu = rig.references_pu
        for references, message in [
            ((1.2, voltage_pu), "power_pu"),
            ((0.5, voltage_pu + 0.11), "magnitude_jump_percent"),
            ((0.5, float("nan")), "reactive_range_pu"),
        ]:
            with pytest.raises(InputError, match=message):
                rig.set_references(*references)
        with rig.event():
            rig.set_references(0.2, voltage_pu)
        assert rig.device_failure is None
        rig.dispatch(0.4, 0.1)
        rig.switch_impedance(0j)
        assert power_pu(rig.record("after", 0.3)) == pytest.approx(0.4, abs=0.02)
        assert rig.grid_impedance_pu().imag == pytest.approx(0.0197, abs=0.01)
    events = ["event began", "references set", "event ended", "dispatched", "impedance switched"]
    assert [line["event"] for line in journal] == events


def test_an_event_may_end_on_a_slow_sag_that_no_jump_could_undo(rig_for):
    opening, _, _ = rig_for(GRANT | {"magnitude_jump_percent": 10.0}, p_pu=0.0, kind="controller")
    with opening as rig:
        with rig.event():
            rig.play(Stimulus(voltage_pu=0.2, fade_s=0.4))
        assert rig.device_failure is None


def test_a_manual_device_s_trip_shows_as_no_recovery(rig_for, monkeypatch):
    opening, stand_ins, _ = rig_for(needs={"recovery_s": 1.0}, protection=TRIPS_IN_A_DIP)
    with opening as rig, monkeypatch.context() as patch:
        patch.setattr(rig.instrument("device")._driver, "needs_operator", True)
        with rig.event():
            rig.play(dip(0.0))
        assert "did not recover" in rig.device_failure
        assert is_disconnected(stand_ins)
