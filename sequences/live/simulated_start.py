"""Puts a simulated device into service. There is no wiring to check, and nothing to harm."""

from instruments.errors import Tripped
from sequences.live.dispatch import Dispatcher
from sequences.live.session import NOMINAL, Session


def start_simulated_device(session: Session, impedance_pu: complex) -> Dispatcher:
    """To no load, behind this test impedance. The voltage fades in, so that no filter rings."""
    bench, supervisor = session.bench, session.supervisor
    supervisor.breaker_is_closed = True
    supervisor.switch_on("source", bench.source.set_output)
    supervisor.switch_on("contactor", bench.contactor.set_closed)
    bench.roles["test_impedance"].set_impedance(impedance_pu)
    session.play_unchecked(NOMINAL)
    session.finish_fade()
    session.open_circuit_pu = 1 + 0j
    dispatcher = Dispatcher(session, session.measure())
    dispatcher.switch_impedance(impedance_pu)
    dispatcher.steering.start_at_no_load()
    supervisor.switch_on("device", bench.device.set_running)
    while bench.device.is_running() and not bench.device.is_synchronised():
        session.measure()
    if not bench.device.is_running():
        raise Tripped("it did not start")
    session.watch.device_connected = True
    return dispatcher
