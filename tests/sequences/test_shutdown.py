import threading

import numpy as np
import pytest

from analysis.rating import Rating
from analysis.signals.recording import CHANNELS
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.roles import Block, Stream
from sequences.live import shutdown
from sequences.live.bench import Bench
from sequences.live.supervisor import Supervisor

RATING = Rating(f0_hz=50, s_base_va=1e4, v_base_v=400)


class Switch:
    needs_operator = False

    def __init__(self, role, log):
        self.roles, self.role, self.log, self.on = {role}, role, log, True

    def switch(self, on):
        self.log.append(self.role)
        self.on = on

    def set_output(self, on):
        self.switch(on)

    def output_is_on(self):
        return self.on

    set_closed = set_running = set_output
    is_closed = is_running = output_is_on


class Daq:
    """Its sensors see voltage while a running device is behind a closed contactor."""

    roles = frozenset({"waveform", "acquisition"})
    needs_operator = False

    def __init__(self, log, is_live):
        self.log, self.is_live, self.position = log, is_live, 0

    def zero_output(self):
        self.log.append("waveform")

    def start_stream(self, with_waveform):
        self.log.append("measure")
        return Stream(1e3, CHANNELS, CHANNELS, (1.0,) * 6, (1e3,) * 6, (0.0,) * 6)

    def stop_stream(self):
        self.position = 0

    def read_block(self):
        self.position += 100
        return Block(self.position - 100, np.full((100, 6), 231.0 * self.is_live()))


@pytest.fixture
def log():
    return []


@pytest.fixture
def bench(log):
    parts = {role: Switch(role, log) for role in ("source", "contactor", "device")}
    parts["daq"] = Daq(log, lambda: parts["device"].on and parts["contactor"].on)
    return Bench(parts, RATING, Limits())


def fail(on):
    raise BenchFault("no link")


def test_the_order(bench, log):
    assert shutdown.shut_down(bench) == []
    assert log == ["device", "source", "waveform", "measure", "contactor"]


def test_a_device_that_will_not_stop_is_cut_off_before_the_carrier_stops(bench, log):
    bench.device.switch = fail
    assert shutdown.shut_down(bench) == ["the device may be running (no link)"]
    assert log == ["source", "contactor", "waveform", "measure"]


def test_a_switch_that_reads_back_as_on(bench):
    bench.source.switch = lambda on: None
    assert shutdown.shut_down(bench) == ["the source may be on (it reads back as on)"]


def test_a_device_that_only_claims_to_have_stopped_is_found_by_measurement(bench):
    bench.device.switch, bench.device.is_running = lambda on: None, lambda: False
    assert shutdown.shut_down(bench) == ["the voltage may not be gone (va still measures 1.00 pu)"]
    assert not bench.contactor.on


def test_an_instrument_that_hangs_keeps_no_other_on(bench, monkeypatch):
    monkeypatch.setattr(shutdown, "PATIENCE_S", 0.5)
    released = threading.Event()
    bench.device.switch = lambda on: released.wait()
    problems = shutdown.shut_down(bench)
    released.set()
    assert problems == ["the device may be running (no answer)"]
    assert not bench.source.on
    assert not bench.contactor.on


def test_nothing_automatic_waits_for_the_operator(bench, log):
    bench.device.needs_operator = True
    assert shutdown.shut_down(bench) == []
    assert log.index("device") > max(log.index("source"), log.index("contactor"))


def test_a_switch_that_closes_behind_the_shutdown_is_opened_again(bench, log):
    supervisor = Supervisor(bench, print)
    supervisor.arm()

    def slow_relay(on):
        supervisor.trip(BenchFault("over-current"))
        while "contactor" not in log:
            threading.Event().wait(0.01)
        bench.source.on = True

    supervisor.switch_on("source", slow_relay)
    with pytest.raises(BenchFault, match="over-current"):
        supervisor.switch_on("contactor", bench.contactor.set_closed)
    assert supervisor.finish() == []
    assert not bench.source.on


def test_an_alarm_that_caused_the_shutdown_is_not_said_twice():
    first = shutdown.ShutdownFailed(["the contactor may be closed"])
    assert str(shutdown.ShutdownFailed(first.problems, str(first))) == str(first)
    assert str(first) in str(shutdown.ShutdownFailed(["the source may be on"], str(first)))
