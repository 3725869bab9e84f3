"""What every driver promises. An installed driver with no stand-in here gets the checks that need none."""

import contextlib
import operator

import pytest
from pydantic import ValidationError

from analysis.settings import Settings
from analysis.stimuli.stimulus import Stimulus
from controllers.grid_following.model import GridFollowing
from controllers.models.droop import DROOP
from instruments import conformance
from instruments.errors import BenchFault
from instruments.own_driver import check_members
from instruments.registry import BUILT_IN, driver_class, driver_names
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.bench import VirtualBench, VirtualSettings
from instruments.virtual.dsp import VirtualDsp
from tests.support.served_bench import served_bench
from tests.support.virtual_drivers import RATING, make_driver, type_at_terminal

BENCH_SETTINGS = {
    "sunspec": {"device_driver": "sunspec"},
    "modbus-device": {"device_driver": "modbus-device"},
    "modbus-contactor": {"contactor_driver": "modbus-contactor"},
    "scpi-load": {"load": True},
    "modbus-load": {"load": True, "load_driver": "modbus-load"},
    "scpi-grid-breaker": {"grid_breaker": True},
    "modbus-grid-breaker": {"grid_breaker": True, "grid_breaker_driver": "modbus-grid-breaker"},
    "rt-box": {"kind": "controller"},
    "chroma-61800": {"source": "chroma-61800"},
    "scpi-source": {"source": "scpi-source"},
}
MANUAL_SETTINGS = {
    "manual-device": {"reactive_kind": "voltage", "reactive_range_pu": [0.9, 1.1]},
    "manual-load": {"steps": [{"p_w": 30e3}]},
    "manual-impedance": {"steps": [{"r_ohm": 0.3, "l_mh": 4.7}]},
}


class Subject:
    """A driver's table, in front of its stand-in or of an operator who says yes."""

    def __init__(self, name, cleanup):
        self.cleanup = cleanup
        self.stand_ins = cleanup.enter_context(contextlib.ExitStack())
        self.bench = None
        if driver_class(name).needs_operator:
            self.table = {"driver": name, **MANUAL_SETTINGS.get(name, {})}
        elif name == "dsp":
            self.table = self.stand_ins.enter_context(VirtualDsp(GridFollowing(), "twin"))
        else:
            bench = VirtualBench(VirtualSettings(**BENCH_SETTINGS.get(name, {})), RATING, DROOP)
            self.bench = self.stand_ins.enter_context(bench)
            (self.table,) = (table for table in bench.instruments.values() if table["driver"] == name)

    def make(self, **changes):
        driver = make_driver(self.table, **changes)
        self.cleanup.callback(driver.close)
        return driver


@pytest.fixture(params=BUILT_IN)
def subject(request, monkeypatch):
    type_at_terminal(monkeypatch, "y\n" * 100)
    with contextlib.ExitStack() as cleanup:
        yield Subject(request.param, cleanup)


@pytest.mark.parametrize("name", driver_names())
def test_its_settings_refuse_an_unknown_key(name):
    driver = driver_class(name)
    assert issubclass(driver.settings_type, Settings)
    assert isinstance(driver.needs_operator, bool)
    with pytest.raises(ValidationError, match="no_such_key"):
        driver.settings_type.model_validate({"no_such_key": 1})


def problems(findings):
    assert findings
    return [str(finding) for finding in findings if finding.problem]


def test_it_has_the_members_of_its_roles_and_needs_no_channel(subject, monkeypatch):
    monkeypatch.setattr("grpc.insecure_channel", lambda *_: pytest.fail("a channel was opened"))
    driver = subject.make()
    check_members(driver)
    assert bool(driver.resources) != driver.needs_operator


def test_it_keeps_the_promises_that_users_drivers_are_held_to(subject):
    before = subject.bench and subject.bench.state()
    checked = conformance.Subject("it", subject.make)
    assert problems(conformance.check_connecting(checked)) == []
    assert (subject.bench and subject.bench.state()) == before
    assert problems(conformance.check_while_off(checked)) == []

    driver = subject.make()
    assert (VIRTUAL_MARK in driver.connect()) != driver.needs_operator
    if "source" in driver.roles:
        driver.prepare_source()
        assert (driver.can_absorb(), driver.trips()) == (True, ())
    if driver.roles & conformance.SWITCHES.keys():
        assert problems(conformance.check_switching(checked, driver, operator.call)) == []
    assert not subject.bench or subject.bench.state().is_off


def test_a_new_driver_switches_off_what_one_that_hangs_left_on(subject):
    first, second = subject.make(), subject.make()
    first.connect()
    if "source" in first.roles:
        first.prepare_source()
    for role in first.roles & conformance.SWITCHES.keys():
        getattr(first, conformance.SWITCHES[role][0])(True)
    if "waveform" in first.roles:
        first.start_stream(with_waveform=True)
        first.play(Stimulus(fade_s=0))
        for _ in range(6):
            first.read_block()
        assert subject.bench.state().output_level > 0
    for switch_off in conformance.switching_off(second).values():
        switch_off()
    assert not subject.bench or subject.bench.state().is_off


def test_what_goes_wrong_is_a_bench_fault_of_one_line(subject, monkeypatch):
    changes = {"timeout_s": 0.05} if "timeout_s" in subject.table else {}
    subject.stand_ins.close()
    type_at_terminal(monkeypatch, "")
    assert (
        problems(conformance.check_unplugged(conformance.Subject("it", lambda: subject.make(**changes))))
        == []
    )


def test_the_command_switches_on_only_when_asked(cli, tmp_path):
    with served_bench(tmp_path) as served:
        assert cli("bench", "conform", "--bench", served.file).status == 0
        assert served.state().relay_opened_monotonic_s is None
        outcome = cli("bench", "conform", "--bench", served.file, "--switch-on")
        assert (outcome.status, served.state().is_off) == (0, True)
        assert served.state().relay_opened_monotonic_s
        assert "daq plays a waveform that the sensors confirm: PASS" in outcome.out


@pytest.mark.parametrize("subject", ["nidaq", "rt-box"], indirect=True)
def test_a_stream_has_to_be_started_and_says_so(subject):
    driver = subject.make()
    for call in (driver.read_block, driver.block_is_due, lambda: driver.play(Stimulus())):
        with pytest.raises(BenchFault, match="not streaming"):
            call()
    stream = driver.start_stream(with_waveform=True)
    assert (stream.sample_rate_hz, driver.read_block().first) == (driver.nominal_sample_rate_hz, 0)
    assert not driver.block_is_due()
    driver.start_stream(with_waveform=False)
    with pytest.raises(BenchFault, match="waveform output"):
        driver.play(Stimulus())
