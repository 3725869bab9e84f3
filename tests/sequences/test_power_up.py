import signal

import pytest

from analysis.stimuli.stimulus import Stimulus
from controllers.linear.small_signal import dispatch
from harness.benches.file import load_bench
from harness.system.stop_signals import Abort
from instruments.errors import BenchFault
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device, wind_down
from sequences.live.rig import LentDriver
from tests.support.served_bench import wait_for


@pytest.mark.parametrize(
    ("miswiring", "message"),
    [
        ({"swapped_phases": True}, "vb and vc look swapped"),
        ({"swapped_sensors": ["va", "vb"]}, "va and vb look swapped"),
        ({"reversed_sensors": ["vb"]}, "vb is reversed"),
        ({"dead_sensors": ["vc"]}, "vc is dead"),
        ({"dead_sensors": ["va", "vb", "vc"]}, "no voltage"),
        ({"sensor_gain_error_percent": [20, 0, 0, 0, 0, 0]}, r"va reads 1\.2 times"),
        ({"sensor_gain_error_percent": [20, 20, 20, 0, 0, 0]}, r"read 1\.19 times the commanded"),
        ({"amplifier_gain_error_percent": 100}, "own meter .* amplifier's gain"),
        ({"reversed_amplifier": True}, "polarity"),
    ],
)
def test_miswiring_is_named_at_low_voltage(open_virtual, miswiring, message):
    opening, stand_ins = open_virtual(**miswiring)
    with pytest.raises(BenchFault, match=message), opening as session:
        check_at_low_voltage(session)
    assert stand_ins.state().is_off
    assert "CONT ON" not in stand_ins.scpi["contactor"].received


@pytest.mark.parametrize(
    ("miswiring", "message"),
    [
        ({"reversed_sensors": ["ib"]}, "ib is reversed"),
        ({"reversed_sensors": ["ia", "ib", "ic"]}, "all reversed"),
        ({"dead_sensors": ["ic"]}, "ic is dead"),
        ({"swapped_sensors": ["ib", "ic"], "stopped_susceptance_pu": 0}, "ib and ic look swapped"),
        ({"sensor_gain_error_percent": [0, 0, 0, 40, 40, 40]}, r"show 1\.\d+ times the power"),
    ],
)
def test_current_sensors_are_checked_with_the_first_current(open_virtual, miswiring, message):
    opening, stand_ins = open_virtual(**miswiring)
    with pytest.raises(BenchFault, match=message), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        connect_device(session)
    assert stand_ins.state().is_off


@pytest.mark.parametrize(
    "miswiring",
    [
        {"swapped_phases": True, "swapped_sensors": ["vb", "vc"]},
        {"swapped_phases": True, "swapped_sensors": ["vb", "vc"], "stopped_susceptance_pu": 0.02},
        {"swapped_sensors": ["ib", "ic"]},
    ],
)
def test_a_device_is_not_started_if_its_filter_shows_a_reversed_phase_order(open_virtual, miswiring):
    opening, stand_ins = open_virtual(**miswiring)
    with pytest.raises(BenchFault, match="opposite phase order"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        connect_device(session)
    assert "RUN ON" not in stand_ins.scpi["device"].received
    assert stand_ins.state().is_off


def test_the_trim_finds_the_weak_design_s_high_voltage_reference(open_virtual):
    opening, stand_ins = open_virtual(device="gfm-weak")
    with opening as session:
        check_at_low_voltage(session)
        dispatcher = connect_device(session)
        dispatcher.prepare(1.0, 0.0, 0j)
        measured = session.measure()
        told = [command for command in stand_ins.scpi["device"].received if command.startswith("REF")][-1]
        wind_down(session, dispatcher)
    assert measured.power == pytest.approx(1.0, abs=0.02)
    model = load_bench("virtual", "gfm-weak").simulation.device
    needed = dispatch(model, abs(measured.voltage), 1.0, 0.0).model.parameters.v_ref_pu
    assert float(told.split(",")[1]) == pytest.approx(needed, abs=0.02)
    assert stand_ins.state().is_off


def test_the_trim_waits_for_a_controller_that_acts_late(open_virtual, monkeypatch):
    opening, stand_ins = open_virtual()
    plant = stand_ins.plant
    act = plant.device.converter.set_references
    monkeypatch.setattr(
        plant.device.converter,
        "set_references",
        lambda *told: plant.call_at(plant.time_s + 1, lambda: act(*told)),
    )
    with opening as session:
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.1, 0j)
        session.wait(2)
        assert session.measure().power == pytest.approx(0.5 + 0.1j, abs=0.015)


@pytest.mark.parametrize("kind", ["power", "controller"])
def test_the_test_impedance_is_confirmed_by_measurement(open_virtual, kind):
    opening, _ = open_virtual(kind=kind, source_impedance_pu=[0.01, 0.05])
    with opening as session:
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.0, 0.0548 + 0.3288j)
        assert session.grid_impedance_pu() == pytest.approx(0.0648 + 0.3788j, abs=0.003)


def test_a_capture_holds_its_stimulus_where_it_was_asked_to(open_virtual):
    opening, _ = open_virtual()
    with opening as session:
        check_at_low_voltage(session)
        connect_device(session)
        volts = session.record("dip", 0.3, stimulus=Stimulus(0.95, fade_s=0), before_s=0.1).samples[:][:, :3]
    level = (volts**2).sum(axis=1) ** 0.5 / 400
    assert len(level) == 4000
    assert level[:1000].mean() - level[1010:].mean() == pytest.approx(0.046, abs=0.005)
    assert 1000 <= (level < level[:1000].mean() - 0.025).argmax() < 1010


def test_a_sequence_that_hangs_is_shut_down(open_virtual):
    opening, stand_ins = open_virtual(limits={"idle_s": 0.3})
    with pytest.raises(BenchFault, match="has hung"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        assert stand_ins.state().relay_closed
        wait_for(lambda: stand_ins.state().is_off)


def test_a_step_cannot_switch_on_again_behind_a_shutdown(open_virtual):
    opening, stand_ins = open_virtual()
    with pytest.raises(BenchFault, match="output is off"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        source = LentDriver(session.bench.source, session.supervisor)
        source.set_output(False)
        wait_for(lambda: session.supervisor.fault and stand_ins.state().is_off)
        source.set_output(True)
    assert stand_ins.scpi["source"].received.count("OUTP 1") == 1


@pytest.mark.parametrize("is_off_by_then", [False, True])
def test_ctrl_c_after_a_fault_is_not_lost(open_virtual, capsys, is_off_by_then):
    opening, _ = open_virtual()
    went_on = False
    with pytest.raises(Abort), opening as session:  # noqa: PT012
        session.supervisor.trip(BenchFault("over-current"))
        if is_off_by_then:
            wait_for(lambda: session.supervisor.may_be_interrupted)
        signal.raise_signal(signal.SIGINT)
        went_on = True
    assert not (is_off_by_then and went_on)
    assert "over-current" in capsys.readouterr().out


def test_ctrl_c_does_not_break_into_a_driver_s_call(open_virtual):
    opening, stand_ins = open_virtual()
    ended = []
    with pytest.raises(Abort), opening as session:  # noqa: PT012
        session.supervisor.operate(lambda: (signal.raise_signal(signal.SIGINT), ended.append("call")))
        check_at_low_voltage(session)
        ended.append("sequence")
    assert (ended, stand_ins.state().is_off) == (["call"], True)


def test_a_device_that_stops_following_is_not_pushed_further(open_virtual):
    opening, _ = open_virtual()
    with pytest.raises(BenchFault, match="cannot be trimmed"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        dispatcher = connect_device(session)
        dispatcher.prepare(0.7, 0.0, 0j)
        device, told_pu = session.bench.device, [0.7]
        device.set_references(0.2, 1.0)
        device.set_references = lambda p_pu, reactive_pu: told_pu.append(p_pu)
        dispatcher.prepare(0.4, 0.0, 0j)
    assert max(told_pu) < 0.75


def test_a_device_that_trips_during_the_trim_is_a_fault_of_the_bench(open_virtual):
    opening, stand_ins = open_virtual(dispatch_timeout_s=3)
    with pytest.raises(BenchFault, match="the device has stopped"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        dispatcher = connect_device(session)
        stand_ins.call_at(stand_ins.state().time_s + 0.5, lambda: stand_ins.plant.device.set_running(False))
        dispatcher.prepare(1.0, 0.0, 0j)
