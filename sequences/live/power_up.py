"""From a dead bench to a connected device, checking each thing before it is relied on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from analysis.errors import InputError
from analysis.stimuli.stimulus import Stimulus
from instruments.errors import BenchFault, DeviceFailed, Tripped
from instruments.optional import HasStartDelay, has
from sequences.live.aside import aside
from sequences.live.bench import Bench
from sequences.live.current_check import UNASKED_POWER_PU, check_phase_order
from sequences.live.dispatch import Dispatcher
from sequences.live.low_voltage import CHECK_VOLTAGE_PU, GAIN_TOLERANCE
from sequences.live.run_events import Switched
from sequences.live.session import NOMINAL, Phasors, Session
from sequences.live.shutdown import TURN_S, ShutdownFailed, open_switch, shut_down, switch_of
from sequences.live.steering import NotReached
from sequences.live.supervisor import refuse_if_tripped

STRAY_CURRENT_PU = 0.05
FILTER_CURRENT_PU = 0.2
_OTHER_ORDER = {
    "device-first": 'If it senses only its own terminals, give it start_order = "contactor-first"',
    "contactor-first": 'If it has to start with the contactor open, give it start_order = "device-first"',
}


def _shut_down_if_on(bench: Bench, warn: Callable[[str], None]) -> None:
    found_on = []
    # A closed breaker feeds nothing by itself.
    for role in ("source", "contactor", "device", "second_unit", "load"):
        # One that does not answer stops the run soon enough, and must not hide the others.
        with suppress(BenchFault):
            if role in bench.roles and switch_of(bench, role)[1]():
                found_on.append(role)
    if found_on:
        warn(f"The bench was found on ({', '.join(found_on)}). Making it safe first.")
        if problems := shut_down(bench):
            raise ShutdownFailed(problems)


@contextmanager
def off_if_refused(bench: Bench, warn: Callable[[str], None]) -> Iterator[None]:
    """A start that ends here does not leave on what it found on."""
    try:
        yield
    except (BenchFault, InputError):
        _shut_down_if_on(bench, warn)
        raise


def identify(bench: Bench, warn: Callable[[str], None]) -> dict[str, str]:
    """Each instrument's identity. If one cannot be reached, the others are still not left on."""
    with off_if_refused(bench, warn):
        return bench.connect()


def start_safe(bench: Bench, warn: Callable[[str], None]) -> None:
    """Leaves everything off, with the source prepared and no test impedance in."""
    _shut_down_if_on(bench, warn)
    # A DAQ holds its last value, which the amplifier would put out as DC.
    bench.waveform.zero_output()
    refuse_if_tripped(bench.source)
    bench.source.prepare_source()
    if "test_impedance" in bench.roles:
        bench.roles["test_impedance"].set_impedance(0j)


class NotStarted(BenchFault):
    """The device has not come into service in its time."""


def connect_device(session: Session) -> Dispatcher:
    """After the check at low voltage: full voltage, the contactor and the start, and the current sensors."""
    idle = _energise(session)
    session.open_circuit_pu = idle.voltage
    dispatcher = Dispatcher(session, idle)
    _put_in_service(session, dispatcher)
    dispatcher.check_current_sensors()
    # The stopped device's filter has already drawn current through the source's impedance.
    loaded = dispatcher.steering.measured
    session.open_circuit_pu -= (
        idle.current * (loaded.voltage - idle.voltage) / (loaded.current - idle.current)
    )
    return dispatcher


def disconnect_device(session: Session) -> None:
    """The source stays on. As in a shutdown, the contactor does not wait long for the device to stop."""
    bench = session.bench
    stopping = None if bench.roles["device"].needs_operator else aside(session, partial(stop_device, session))
    if stopping:
        stopping.join(TURN_S)
    open_switch(bench.contactor.set_closed, bench.contactor.is_closed)
    session.supervisor.emit(Switched("contactor", False))
    if stopping:
        stopping.join()
    session.watch.device_connected = False


def stop_device(session: Session) -> None:
    open_switch(session.bench.device.set_running, session.bench.device.is_running)
    session.supervisor.emit(Switched("device", False))


def reconnect_device(session: Session, dispatcher: Dispatcher) -> None:
    """As at power-up, to no load with no test impedance. One that will not start has failed again."""
    dispatcher.quieten()
    if dispatcher.impedance_pu:
        with session.supervisor.working():
            dispatcher.switch_impedance(0j)
    if _is_contactor_first(session):
        session.play_unchecked(Stimulus(voltage_pu=CHECK_VOLTAGE_PU))
        session.finish_fade()
    _energise(session)
    try:
        _put_in_service(session, dispatcher)
    except NotStarted as error:
        with session.supervisor.working():
            disconnect_device(session)
            if session.bench.roles["device"].needs_operator:
                stop_device(session)
        session.verify()
        raise DeviceFailed(
            "the device did not start again: reset it, or raise its start_timeout_s"
        ) from error


def _is_contactor_first(session: Session) -> bool:
    return session.bench.start_up.start_order == "contactor-first"


def _energise(session: Session) -> Phasors:
    """Up to full voltage, with the device stopped."""
    bench = session.bench
    with session.supervisor.working():
        if not bench.source.can_absorb():
            raise BenchFault("the source cannot absorb power: it needs regeneration on and level control off")
        if bench.device.is_running():
            raise BenchFault("the device has started by itself: switch off its automatic start")
    if _is_contactor_first(session):
        # Still at low voltage, so that the device's capacitors and transformer draw no inrush.
        _close_contactor(session)
    return _raise_voltage(session, _is_contactor_first(session))


def _put_in_service(session: Session, dispatcher: Dispatcher) -> None:
    dispatcher.steering.start_at_no_load()
    _start_device(session, dispatcher, _is_contactor_first(session))
    if not _is_contactor_first(session):
        _close_contactor(session)
    session.watch.device_connected = True
    session.verify()


def _close_contactor(session: Session) -> None:
    session.supervisor.switch_on("contactor", session.bench.contactor.set_closed)


def _raise_voltage(session: Session, is_connected: bool) -> Phasors:
    session.play_unchecked(NOMINAL)
    session.finish_fade()
    idle = session.measure()
    if abs(abs(idle.voltage) - 1) > GAIN_TOLERANCE:
        raise BenchFault(
            f"the source gives {abs(idle.voltage):.3f} pu for 1 pu commanded: check the amplifier's gain, "
            "and the source's range and voltage limit"
        )
    stray_pu = np.abs(idle.currents)
    if stray_pu.max() > (FILTER_CURRENT_PU if is_connected else STRAY_CURRENT_PU):
        state = "the device stopped" if is_connected else "the contactor open"
        raise BenchFault(
            f"i{'abc'[stray_pu.argmax()]} reads {stray_pu.max():.2f} pu with {state}: check that sensor and "
            "its scale, and what else draws current"
        )
    check_phase_order(idle)
    return idle


def _start_device(session: Session, dispatcher: Dispatcher, is_connected: bool) -> None:
    bench, supervisor, device = session.bench, session.supervisor, session.bench.device
    allowed_s = bench.start_up.start_timeout_s + (device.start_delay_s if has(device, HasStartDelay) else 0.0)
    supervisor.switch_on("device", device.set_running)
    deadline_s = session.bench_time_s + allowed_s
    with supervisor.working():
        while not (device.is_running() and device.is_synchronised()):
            if is_connected and not bench.contactor.is_closed():
                raise Tripped("the contactor is open")
            if session.bench_time_s > deadline_s:
                raise NotStarted(
                    f"the device has not started and synchronised within {allowed_s:g} s. If it has a longer "
                    f"timer, raise its start_timeout_s. {_OTHER_ORDER[bench.start_up.start_order]}"
                )
            # A start can bring back a reference that the device had stored.
            if abs(session.measure().power.real) > UNASKED_POWER_PU:
                dispatcher.steering.repeat()
    dispatcher.steering.repeat()


def wind_down(session: Session, dispatcher: Dispatcher) -> None:
    """The gentle way to end, which leaves the shutdown no current to break."""
    session.return_to_nominal()
    if session.watch.device_connected:
        # One that will not unload is stopped all the same.
        with suppress(NotReached):
            dispatcher.unload()
    session.finish_fade()
    session.verify()
    with session.supervisor.working():
        session.bench.device.set_running(False)
