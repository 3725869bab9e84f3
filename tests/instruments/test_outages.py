"""Drivers recover by themselves when an instrument can be reached again."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from instruments.errors import BenchFault
from tests.support.virtual_drivers import virtual_drivers


@pytest.mark.parametrize("outage", ["refused", "silent"])
@pytest.mark.parametrize(
    "settings", [{}, {"one_connection": True}, {"kind": "controller"}], ids=["scpi", "one link", "rt-box"]
)
def test_the_first_call_after_an_outage_switches_off(outage, settings):
    with virtual_drivers(timeout_s=0.4, **settings) as drivers:
        bench = drivers.bench
        server = (bench.rt_box or bench.scpi["source"]).server
        drivers.source.close()
        source = drivers.another("rt-box" if bench.rt_box else "source", switch_s=0.4)
        source.prepare_source()
        source.set_output(True)
        server.start_outage(outage)
        with pytest.raises(BenchFault):
            source.set_output(False)
        server.end_outage()
        assert bench.state().relay_closed
        source.set_output(False)
        assert not bench.state().relay_closed


def test_a_link_that_the_instrument_has_closed_fails_without_a_time_out():
    with virtual_drivers() as drivers:
        drivers.bench.scpi["source"].server.drop_connections()
        with pytest.raises(BenchFault) as fault:
            drivers.source.trips()
        assert "no reply in time" not in str(fault.value)


@pytest.mark.parametrize("on", [True, False])
def test_a_slow_reply_that_was_lost_does_not_hold_up_switching_off(on):
    with virtual_drivers(source="scpi-source") as drivers, ThreadPoolExecutor() as threads:
        unit = drivers.bench.scpi["source"]
        source = drivers.another("source", timeout_s=0.5, switch_s=30, slow_timeout_s=30)
        source.prepare_source()
        source.set_output(not on)
        is_done, is_lost = unit.queries["DIAG:WORK?"], threading.Event()

        def lose_reply():
            unit.queries["DIAG:WORK?"] = is_done
            unit.server.start_outage("silent")
            is_lost.set()

        unit.queries["DIAG:WORK?"] = lose_reply
        threads.submit(source.set_output, on)
        assert is_lost.wait(10)
        time.sleep(0.2)
        unit.server.end_outage()
        threads.submit(source.set_output, False).result(timeout=15)
        assert not drivers.bench.state().relay_closed


def test_a_source_may_hold_its_reply_back_until_the_relay_has_moved():
    with virtual_drivers(source="scpi-source") as drivers:
        unit, source = drivers.bench.scpi["source"], drivers.another("source", timeout_s=0.4)
        source.prepare_source()

        def answer_when_done():
            while unit.overlapped:
                time.sleep(0.05)
                unit.overlapped.catch_up()
            return "IDLE"

        unit.queries["DIAG:WORK?"] = answer_when_done
        for on in (True, False):
            source.set_output(on)
            assert drivers.bench.state().relay_closed is on


def test_a_link_that_failed_is_reset_so_that_nothing_is_delivered_late():
    with virtual_drivers() as drivers, socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"TCPIP0::127.0.0.1::{silent.getsockname()[1]}::SOCKET"
        with ThreadPoolExecutor(1) as pool:
            accepted = pool.submit(silent.accept)
            with pytest.raises(BenchFault, match="no reply in time"):
                drivers.another("source", address=address, timeout_s=0.3).trips()
        with accepted.result()[0] as link, pytest.raises(OSError):  # noqa: PT011, PT012
            while link.recv(100):
                continue
            # Wine reads a reset as an ordinary end. But only a reset leaves no peer.
            link.getpeername()
