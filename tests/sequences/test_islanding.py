"""Islands through the drivers, and what keeps them safe."""

import contextlib

import pytest

from analysis.errors import InputError
from harness.benches.file import load_bench
from harness.configuration import builtin, toml_file
from harness.runs.plan import plan_steps
from harness.runs.runner import execute
from harness.runs.sequence_file import sequence_from
from instruments.errors import BenchFault, Tripped
from instruments.manual import _Manual
from instruments.virtual.plant import Plant
from sequences.live.breaker import close_breaker
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from sequences.live.shutdown import shut_down
from tests.support.island_trials import CASES
from tests.support.served_bench import served_bench, start_gridbench, wait_for, write_toml
from tests.support.virtual_drivers import type_at_terminal

ISLANDS = {"load": True, "grid_breaker": True, "second_unit_share": 0.5}
MODBUS = {"load_driver": "modbus-load", "grid_breaker_driver": "modbus-grid-breaker"}
GRANT = {"islanding": True, "duration_s": 70}


def bench_of(folder, events=None, **virtual):
    table = toml_file.read_table(builtin.find("benches", "virtual-campaign"))
    table["virtual"] = {key: value for key, value in (table["virtual"] | virtual).items() if value}
    table["limits"]["events"] |= events or {}
    return load_bench(write_toml(folder / "bench.toml", table))


def sequence_of(folder, *cases, on_failure="stop"):
    short = {"kind": "islanding", "hold_s": 2.5, "settling_s": 2.0}
    requirements = [short | case | {"id": f"case {number}"} for number, case in enumerate(cases)]
    write_toml(folder / "code.toml", {"name": "lab", "source": "a test", "requirements": requirements})
    steps = [{"kind": "islanding", "code": "code.toml"}]
    return sequence_from({"on_failure": on_failure, "steps": steps}, folder / "steps.toml")


@pytest.fixture
def closings(monkeypatch):
    """For each closing of the breaker: the plant, and whether any unit was running."""
    seen, set_breaker = [], Plant.set_breaker

    def spy(plant, closed):
        if closed:
            seen.append((plant, any(unit.running for unit in plant.units)))
        set_breaker(plant, closed)

    monkeypatch.setattr(Plant, "set_breaker", spy)
    return seen


def is_off(plant):
    return not any(
        [plant.relay_closed, plant.breaker_closed, plant.load_pu, *(u.running for u in plant.units)]
    )


@pytest.mark.parametrize(
    ("virtual", "verdict"),
    [
        (MODBUS | {"output_clock_error_ppm": 200}, "pass"),
        ({"device": "gfl-typical"}, "fail"),
    ],
)
def test_islands_follow_each_other_with_no_bench_fault(tmp_path, closings, virtual, verdict):
    run = execute(
        sequence_of(tmp_path, *CASES[:2], on_failure="stop" if verdict == "pass" else "restart"),
        bench_of(tmp_path, **virtual),
        tmp_path / "run",
        print,
    )
    assert [step.verdict for step in run.result.steps] == [verdict, verdict]
    assert [was_running for _, was_running in closings] == [False] * 3
    assert is_off(closings[0][0])


def test_units_that_trip_in_the_island_fail_only_for_that(tmp_path):
    bench = bench_of(tmp_path, protection={"under_frequency": [{"by_hz": 0.5, "after_s": 0.1}]})
    run = execute(sequence_of(tmp_path, CASES[1]), bench, tmp_path / "run", print)
    failed = [check.element for check in run.result.checks if check.verdict != "pass"]
    assert failed == ["stays connected", "voltage in the island"]


def test_an_operator_can_work_the_load_and_the_breaker(tmp_path, monkeypatch):
    with served_bench(tmp_path, {"events": GRANT}, **ISLANDS) as served:
        plant, instruct = served.bench.plant, _Manual._instruct
        deeds = {
            "CLOSE": lambda: plant.set_breaker(True),
            "OPEN": lambda: plant.set_breaker(False),
            "Set the load to 22500 W and 7395 var": lambda: setattr(plant, "load_pu", 0.75 + 0.2465j),
            "Switch the load OFF": lambda: setattr(plant, "load_pu", 0j),
        }

        def obey(driver, action):
            instruct(driver, action)
            served.bench.call_at(
                None, next(deed for words, deed in deeds.items() if action.startswith(words))
            )

        monkeypatch.setattr(_Manual, "_instruct", obey)
        type_at_terminal(monkeypatch, "n\n" + "y\n" * 20)  # The load is not on at first.
        table = toml_file.read_table(served.file)
        table["instruments"]["load"] = {"driver": "manual-load", "most_va": 30e3}
        table["instruments"]["grid_breaker"] = {"driver": "manual-grid-breaker"}
        bench = load_bench(write_toml(served.file, table))
        assert (
            execute(sequence_of(tmp_path, CASES[2]), bench, tmp_path / "run", print).result.verdict == "pass"
        )
        assert is_off(plant)


def test_the_guardian_stops_both_units_when_the_runner_dies_in_an_island(tmp_path):
    step = {"kind": "islanding", "case": {"load_pu": 0.3, "second_p_pu": 0.0, "hold_s": 60}}
    steps = write_toml(tmp_path / "steps.toml", {"steps": [step | {"p_pu": 0.0}]})
    with served_bench(tmp_path, {"events": GRANT, "heartbeat_s": 10}, **ISLANDS) as served:
        plant = served.bench.plant
        with start_gridbench("run", steps, "--bench", served.file, "--out", tmp_path / "run") as runner:
            wait_for(
                lambda: runner.poll() is not None or (plant.units[1].running and not plant.breaker_closed)
            )
            runner.kill()
            assert "The bench is off" in runner.communicate(timeout=120)[1]
        assert served.state().is_off


def test_a_breaker_that_only_says_that_it_opens_is_a_bench_fault(tmp_path, closings, monkeypatch):
    circuit = Plant._circuit

    def bypassed(plant):
        return circuit(plant)._replace(grid_pu=0.02j if plant.relay_closed else None)

    monkeypatch.setattr(Plant, "_circuit", bypassed)
    with pytest.raises(Tripped, match="Check that the grid breaker has opened"):
        execute(sequence_of(tmp_path, CASES[2]), bench_of(tmp_path), tmp_path / "run", print)
    assert is_off(closings[0][0])


@pytest.mark.parametrize(
    ("bench", "case", "reason"),
    [
        ({"load": False}, {}, "needs a load"),
        ({"grid_breaker": False}, {}, "needs a grid_breaker"),
        ({"second_unit_share": None}, {}, "needs a second_unit"),
        ({"device": "gfl-paper"}, {}, "needs a load|needs a second"),
        ({"second_unit_share": 1.0}, {}, "second unit of 0.5 times"),
        ({"events": {"islanding": False}}, {}, "islanding = true"),
        ({"events": {"frequency_deviation_hz": 2.0}}, {}, "frequency_deviation_hz = 3"),
        ({"events": {"current_pu": 1.4}}, {"load_pu": 0.8}, "current_pu = 1.57"),
        ({}, {"load_pu": 3.0}, "load has no setting"),
    ],
)
def test_what_a_bench_lacks_is_known_from_the_plan(tmp_path, bench, case, reason):
    with pytest.raises(InputError, match=reason):
        plan_steps(sequence_of(tmp_path, CASES[0] | case), bench_of(tmp_path, **bench))


@contextlib.contextmanager
def live_island(folder):
    """As a runner that has died leaves it."""
    definition = bench_of(folder)
    with (
        definition.simulation.stand_ins() as stand_ins,
        contextlib.closing(definition.build(stand_ins.instruments)) as bench,
    ):
        plant = stand_ins.plant
        plant.set_relay(True), plant.set_contactor(True), bench.roles["load"].set_load(0.5)
        plant._site.restart(1 + 0j)
        for unit in plant.units:
            unit.set_running(True)
            unit.start_delay_s = 0
        yield bench, stand_ins


def test_a_shutdown_stops_both_units_of_an_island(tmp_path, closings):
    with live_island(tmp_path) as (bench, stand_ins):
        assert shut_down(bench) == []
        assert stand_ins.state().is_off
    assert not closings


def test_a_second_unit_that_does_not_stop_is_cut_off_and_raises_the_alarm(tmp_path):
    with live_island(tmp_path) as (bench, stand_ins):
        stand_ins.plant.set_breaker(True)
        stand_ins.scpi["second_unit"].server.refusing = True
        problems = " ".join(shut_down(bench))
        assert "the second unit may be running" in problems
        assert "the voltage may not be gone" in problems
        assert (stand_ins.plant.breaker_closed, stand_ins.state().device_running) == (False, False)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda plant: plant.set_breaker(False), "the grid breaker is open"),
        (lambda plant: plant.units[1].set_running(True), "second unit has started by itself"),
    ],
)
def test_the_bench_is_watched_outside_an_island(open_virtual, mishap, message):
    opening, stand_ins = open_virtual(**ISLANDS)

    def run():
        with opening as session:
            check_at_low_voltage(session)
            stand_ins.call_at(None, lambda: mishap(stand_ins.plant))
            session.verify()

    with pytest.raises(Tripped, match=message):
        run()
    assert stand_ins.state().is_off


def test_the_breaker_stays_open_while_a_unit_is_on_the_bus(open_virtual, closings):
    opening, stand_ins = open_virtual(**ISLANDS)

    def run():
        with opening as session:
            check_at_low_voltage(session)
            connect_device(session)
            session.supervisor.breaker_is_closed = False
            session.bench.roles["grid_breaker"].set_closed(False)
            close_breaker(session)

    with pytest.raises(BenchFault, match="the grid breaker stays open"):
        run()
    assert len(closings) == 1
    assert stand_ins.state().is_off
