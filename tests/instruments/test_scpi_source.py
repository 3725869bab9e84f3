"""The generic source, against a stand-in whose dialect only the bench file knows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from analysis.errors import InputError
from instruments.errors import BenchFault
from instruments.scpi.commands import with_values
from instruments.scpi.replies import Question
from instruments.virtual.source_tables import source_settings
from tests.support.virtual_drivers import make_driver, virtual_drivers


@pytest.fixture
def drivers():
    with virtual_drivers(source="scpi-source") as drivers:
        yield drivers


def unconnected(driver="scpi-source", **changes):
    table = {"driver": driver, "address": "TCPIP0::127.0.0.1::0::SOCKET", **source_settings(driver, 300)}
    return make_driver(table, **changes)


def test_it_sends_only_what_the_bench_file_gives(drivers):
    assert not drivers.source.can_absorb()
    drivers.energise()
    # 1.15 pu of 400 V line to line, and the peak of 1.1 times 1.4 pu of 43.3 A.
    assert [line for line in drivers.bench.scpi["source"].received if "?" not in line] == [
        *("GRID:FEED DEAD", "GRID:SPAN 300", "GRID:RATE 60", "TRIP:VOLT 265.58", "TRIP:PEAK 94.3"),
        *("GRID:QUAD 4", "GRID:FROM ANALOG", "GRID:FEED LIVE"),
    ]
    assert not drivers.bench.scpi["source"].errors
    assert drivers.source.can_absorb()
    assert drivers.source.measured_voltage_v() == pytest.approx([0.99 * 400 / 3**0.5] * 3, rel=0.003)


def test_a_trip_is_named_and_keeps_the_output_off(drivers):
    drivers.energise()
    assert drivers.source.trips() == ()
    drivers.bench.inject("trip")
    with pytest.raises(BenchFault, match=r"has tripped \(over-temperature\)"):
        drivers.source.set_output(True)
    whole_register = drivers.another("source", trip_query="DIAG:BITS?", trip_states={})
    assert whole_register.trips() == ("status bit of weight 1", "status bit of weight 128")


def test_a_required_state_is_checked_before_the_output_goes_on(drivers):
    source = drivers.another("source", amplifier_commands=[])
    for call in (source.prepare_source, lambda: source.set_output(True)):
        with pytest.raises(BenchFault, match="'amplifier mode' in required_states needs yes"):
            call()
    assert "GRID:FEED LIVE" not in drivers.bench.scpi["source"].received


def test_a_set_up_that_switches_the_output_on_is_undone(drivers):
    with pytest.raises(BenchFault, match="must leave it off"):
        drivers.another("source", prepare_commands="GRID:FEED LIVE").prepare_source()
    assert not drivers.bench.state().relay_closed


def test_a_slow_command_that_fails_later_is_refused(drivers):
    unit = drivers.bench.scpi["source"]
    unit.commands["GRID:QUAD"] = lambda _: unit.overlapped.start(5, lambda: unit.errors.append("E17 no sink"))
    with pytest.raises(BenchFault, match="refused GRID:QUAD 4: E17 no sink"):
        drivers.source.prepare_source()


def test_with_no_done_query_the_bench_file_gives_the_times(drivers):
    unit = drivers.bench.scpi["source"]
    start = unit.overlapped.start
    unit.overlapped.start = lambda _, finish: start(0.1, finish)
    source = drivers.another("source", done_query="", relay_s=0.11, pause_s=0.11)
    source.prepare_source()
    for on in (True, False):
        source.set_output(on)
        assert drivers.bench.state().relay_closed is on


def test_the_meter_takes_every_usual_form_and_no_nonsense(drivers):
    queries = drivers.bench.scpi["source"].queries
    source = drivers.another("source", meter_line_to_line=False)
    for reply in ["230,231,232", "2.3E2; 231.0 ;+232", "230V 231V 232V", "230 Vrms, 231 Vrms, 232 Vrms"]:
        queries["READ:LINE?"] = lambda reply=reply: reply
        assert source.measured_voltage_v() == (230, 231, 232)
    for reply in ["", "230,231", "230,5;231,5;232,5", "230,9.91E37,232", "230mV,231mV,232mV"]:
        queries["READ:LINE?"] = lambda reply=reply: reply
        with pytest.raises(BenchFault, match="not three voltages"):
            source.measured_voltage_v()
    queries["READ:LINE?"] = lambda: "400"
    each_phase = drivers.another("source", meter_queries=["READ:LINE?"] * 3)
    assert each_phase.measured_voltage_v() == pytest.approx([230.94] * 3, abs=0.01)
    assert drivers.another("source", meter_queries=[]).measured_voltage_v() is None


def test_a_state_that_the_bench_file_does_not_list_is_not_taken_for_off(drivers):
    drivers.bench.scpi["source"].queries["GRID:FEED?"] = lambda: "RAMPING"
    with pytest.raises(BenchFault, match=r"'RAMPING', which is not one of \['LIVE', 'DEAD'\]"):
        drivers.source.set_output(False)


@pytest.mark.parametrize(
    ("settings", "answers"),
    [
        ({}, {"+1.0": True, "off": False, "2": None}),
        ({"yes": 0, "no": 1}, {"0": True, "ON": False}),
        ({"yes": ["Run", 3], "no": "idle"}, {'"RUN"': True, "+3": True, "IDLE": False, "0": None}),
        ({"mask": 6}, {"4": True, "#H0A": True, "#B1001": False, "0x8": False, "2.5": None, "OK": None}),
    ],
)
def test_a_reply_is_yes_no_or_neither(settings, answers):
    question = Question(query="STATE?", **settings)
    assert {reply: question.answer(reply) for reply in answers} == answers


@given(st.text())
def test_no_reply_breaks_a_question(reply):
    assert Question(query="STATE?", mask=4).answer(reply) in (True, False, None)


@pytest.mark.parametrize(
    ("template", "command"),
    [
        ("F {f0_hz};L { limit_a }", "F 100;L 1234567.89"),
        ("L {limit_a:.0f}A", "L 1234568A"),
        ('SET {"grid": {"f": {f0_hz:.1f}}}', 'SET {"grid": {"f": 100.0}}'),
        ('TEXT "5 %s {} \\1 }"', 'TEXT "5 %s {} \\1 }"'),
    ],
)
def test_fields_are_filled_and_other_text_stays_as_it_is(template, command):
    assert with_values(template, {"f0_hz": 100.0, "limit_a": 1234567.891}) == command


@pytest.mark.parametrize("field", ["{f0}", "{f0_hz", "{f0_hz:,}", "{f0_hz:d}", "{f0_hz.real}", "{f0_hz!r}"])
def test_a_slip_in_a_field_is_refused_before_any_connection(field):
    with pytest.raises(InputError, match=r"is not a field. The fields are \{f0_hz\}"):
        unconnected(prepare_commands=f"FREQ {field}")


@pytest.mark.parametrize(
    "change",
    [
        {"off_commands": []},
        {"on_commands": "ON\nOFF"},
        {"regenerative_query": ""},
        {"meter_queries": ["A?", "B?"]},
        {"output_query": {"query": "A?", "yes": "0"}},
        {"output_query": {"query": "A?", "mask": 4, "yes": 4}},
        {"switch_s": 500},
        {"range_v": 1e300},
    ],
)
def test_bad_settings_are_refused(change):
    with pytest.raises(ValidationError):
        unconnected(**change)


@pytest.mark.parametrize("driver", ["ametek", "chroma-61800", "scpi-source"])
def test_a_current_limit_that_protects_nothing_is_refused(driver):
    with pytest.raises(InputError, match=r"current_limit_a of 6000 A.* 43\.3 A.* 173\.2 A"):
        unconnected(driver, current_limit_a=6000)
