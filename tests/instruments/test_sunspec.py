"""The SunSpec driver, against pysunspec2's sample inverter and against the stand-in."""

import contextlib
import time

import pytest
from sunspec2.modbus.client import SunSpecModbusClientDeviceTCP

from harness.configuration import toml_file
from instruments.errors import BenchFault
from instruments.modbus.register_map import to_words
from tests.support.modbus_server import SunSpecMemory, memory_server
from tests.support.served_bench import QUICK_SCAN, served_bench, wait_for, write_toml
from tests.support.virtual_drivers import make_driver, virtual_drivers


def setpoint(function, point, scale_factor):
    revert = {f"{function}EnaRvrt": 0, f"{function}RvrtTms": 0, f"{point}Rvrt": 77}
    return {f"{function}Ena": 0, f"{function}Mod": 0, point: 55, f"{point}_SF": scale_factor} | revert


WATTS, PERCENT = setpoint("WSet", "WSet", 1), setpoint("WSet", "WSetPct", -1)
VARS, VAR_PERCENT = setpoint("VarSet", "VarSet", -1), setpoint("VarSet", "VarSetPct", -2)
WORKING = {701: {"St": 0}, 704: WATTS | VARS, 715: {"LocRemCtl": 0, "ControllerHb": 0, "OpCtl": 0}}


@contextlib.contextmanager
def sample_inverter(changes=None, base=40000, **settings):
    """Its WMax is 10 kW and its VarMaxInj 2.5 kvar. The bench's rating is 30 kVA."""
    memory = SunSpecMemory(WORKING | (changes or {}), base)
    with (
        memory_server(memory.words, base) as (line, memory.client),
        contextlib.closing(make_driver(line, driver="sunspec", **settings)) as driver,
    ):
        yield driver, memory


@pytest.mark.parametrize(
    ("changes", "settings", "expected"),
    [
        ({}, {}, {"WSetMod": 1, "WSet": 600, "VarSetMod": 4, "VarSet": -15000, "WSetRvrt": 0}),
        ({}, {"active_polarity": -1, "reactive_polarity": -1}, {"WSet": -600, "VarSet": 15000}),
        ({704: WATTS | PERCENT | VARS | VAR_PERCENT}, {}, {"WSetMod": 1, "VarSetMod": 4}),
        (
            {704: PERCENT | VAR_PERCENT, 702: {"WMax": 8000, "VarMaxAbsRtg": 2000}},
            {},
            {"WSetMod": 0, "WSetPct": 750, "VarSetMod": 1, "VarSetPct": -7500, "VarSetPctRvrt": 0},
        ),
        ({704: WATTS | VAR_PERCENT, 702: {"VarMaxInjRtg": None}}, {}, {"VarSetMod": 3, "VarSetPct": -1500}),
        ({704: WATTS | VARS | {"WSetMod": None}, 702: None, 703: None}, {}, {"WSet": 600}),
    ],
)
def test_setpoints_go_out_in_the_units_that_the_inverter_has(changes, settings, expected):
    with sample_inverter(changes, **settings) as (driver, memory):
        driver.set_references(0.2, -0.05)
        expected |= {"WSetEna": 1, "VarSetEna": 1, "WSetEnaRvrt": 1, "VarSetEnaRvrt": 1, "WSetRvrtTms": 10}
        assert {name: memory[name] for name in expected} == expected


@pytest.mark.parametrize("base", [40000, 0, 50000])
def test_connecting_finds_the_map_and_writes_nothing(base):
    with sample_inverter(base=base) as (driver, memory):
        assert driver.connect() == "SunSpecTest,Test-1547-1,sn-123456789,1.2.3"
        assert memory.client.read_holding_registers(base + 300, count=125).registers == memory.words[300:425]
        assert driver.reactive_range_pu == (-1.0, 2500 / 30000)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({701: {}, 704: {}, 715: None}, "no SunSpec model 715, only 1, 701, 702"),
        ({701: {}, 704: {}}, "no valid value in St.*WSetEna is not implemented.*VarSetEna is not"),
        ({704: WATTS | VARS | {"WSet_SF": None}}, "neither WSet nor WSetPct is implemented with its scale"),
        ({704: PERCENT | VARS, 702: None}, "WSetPct is in per cent of a maximum that model 702 does not"),
        ({704: WATTS | PERCENT | VARS | {"WSetMod": None}}, "unit is not known"),
        ({704: WATTS | VARS | {"WSetRvrtTms": None}}, "no revert timer for WSet,.*require_revert = false"),
        ({704: WATTS | VARS | {"PFWInjEna": 1}}, "disable PFWInjEna"),
        ({715: {"LocRemCtl": 1}}, "local control"),
        ({703: {"ES": 0}}, "not permitted to enter service"),
        ({701: {"InvSt": 6, "Alrm": 0b10010000}}, r"fault \(GRID_DISCONNECT, OVER_TEMP\)"),
    ],
)
def test_an_inverter_that_cannot_work_is_refused_and_not_started(changes, message):
    with sample_inverter(changes) as (driver, memory):
        for attempt in (driver.connect, lambda: driver.set_running(True)):
            with pytest.raises(BenchFault, match=message):
                attempt()
        assert changes.get(715, {}) is None or memory["OpCtl"] != 1


def test_another_kind_of_unit_or_another_inverter_gets_no_command():
    with memory_server([0] * 10) as (line, _), pytest.raises(BenchFault, match="not a SunSpec device"):
        make_driver(line, driver="sunspec").connect()
    with sample_inverter({715: {"OpCtl": 1}}, identity="sn-987") as (driver, memory):
        with pytest.raises(BenchFault, match="identifies as"):
            driver.set_running(False)
        assert memory["OpCtl"] == 1


@pytest.mark.parametrize(
    ("changes", "references", "message"),
    [
        ({}, (0.4, 0.0), "WSet from -10000 to 10000, and not 12000"),
        ({}, (0.1, 0.1), "VarSet from -inf to 2500"),
        ({704: WATTS | VARS | {"VarSet_SF": -6}}, (0.1, -0.1), "cannot hold"),
    ],
)
def test_a_setpoint_that_does_not_fit_is_refused_and_neither_is_changed(changes, references, message):
    with sample_inverter(changes) as (driver, memory):
        driver.set_references(0.05, 0.0)
        with pytest.raises(BenchFault, match=message):
            driver.set_references(*references)
        assert (memory["WSet"], memory["VarSet"]) == (150, 0)


@pytest.mark.parametrize(
    ("points", "command", "running", "synchronised"),
    [
        ({"St": 1}, 1, True, True),
        ({"St": 1, "ConnSt": 0}, 1, True, False),
        ({"St": None, "ConnSt": 1}, 1, True, True),
        ({"St": 1, "InvSt": 4, "ConnSt": 1}, 1, True, True),
        ({"St": 1, "InvSt": 2}, 1, True, False),
        ({"St": 1, "InvSt": 5}, 0, True, False),
        ({"St": 0, "InvSt": 1}, 1, True, False),
        ({"St": 1, "InvSt": 7}, 0, False, False),
        ({"St": 1, "InvSt": 6, "Alrm": 1 << 11}, 1, False, False),
    ],
)
def test_the_state_is_read_from_whichever_points_there_are(points, command, running, synchronised):
    with sample_inverter({701: points, 715: {"OpCtl": command}}) as (driver, _):
        driver.connect()
        assert (driver.is_running(), driver.is_synchronised()) == (running, synchronised)


def test_an_inverter_that_has_left_service_counts_as_stopped():
    with sample_inverter({701: {"St": 1, "InvSt": 3}}) as (driver, memory):
        driver.set_running(True)
        assert driver.is_running()
        memory["InvSt"] = 2
        assert not driver.is_running()


def test_a_change_to_local_control_ends_the_run():
    with sample_inverter() as (driver, memory):
        driver.set_running(True)
        memory["LocRemCtl"] = 1
        with pytest.raises(BenchFault, match="switched to local control"):
            driver.is_running()


def test_a_draft_of_the_controls_is_refused():
    words = [*to_words(b"SunS"), 701, 0, 704, 60, *[1] * 60, 715, 7, *[0] * 7, 0xFFFF]
    with memory_server(words) as (line, _), pytest.raises(BenchFault, match="only 701, a draft of 704, 715"):
        make_driver(line, driver="sunspec").connect()


def test_the_timers_stay_on_until_the_stop_is_confirmed():
    with sample_inverter({701: {"St": 1}}) as (driver, memory):
        driver.set_references(0.2, 0.05)
        with pytest.raises(BenchFault, match="is still on"):
            driver.set_running(False)
        assert [memory[name] for name in ("OpCtl", "WSet", "VarSet", "WSetRvrtTms")] == [0, 0, 0, 10]
        memory["St"] = 0
        driver.set_running(False)
        assert [memory[name] for name in ("WSetRvrtTms", "VarSetRvrtTms", "WSetEna")] == [0, 0, 1]


def test_going_without_revert_timers_is_said_in_the_report():
    with sample_inverter({704: WATTS | VARS | {"VarSetRvrt": None}}, require_revert=False) as (
        driver,
        memory,
    ):
        driver.connect()
        assert "no revert timer for VarSet" in driver.report_notes[0]
        driver.set_references(0.1, 0.0)
        assert (memory["WSetRvrtTms"], memory["VarSetRvrtTms"]) == (10, 0)


def test_a_setpoint_that_changed_behind_our_back_is_a_fault_and_is_not_put_back():
    with sample_inverter(revert_s=2) as (driver, memory):
        driver.set_references(0.2, 0.0)
        memory["WSet"] = 0
        with pytest.raises(BenchFault, match="has not kept its setpoints"):
            wait_for(driver.is_running, 10)
        assert memory["WSet"] == 0
        driver.set_running(False)
        assert not driver.is_running()


def test_setpoints_outlast_the_timer_while_the_driver_lives_and_revert_to_zero_without_it():
    with virtual_drivers(device_driver="sunspec") as drivers:
        inverter, gateway = drivers.bench.modbus.units[1], drivers.bench.modbus.server
        driver = drivers.another("device", revert_s=2, timeout_s=0.3)
        assert inverter.setpoint_pu("WSet") == 1
        driver.set_running(True)
        assert inverter.setpoint_pu("WSet") == 0
        driver.set_references(0.6, -0.2)
        time.sleep(3)
        assert [inverter.setpoint_pu(name) for name in ("WSet", "VarSet")] == pytest.approx([0.6, -0.2])
        assert inverter.point("ControllerHb").value >= 1

        gateway.start_outage("silent")
        wait_for(lambda: inverter.setpoint_pu("WSet") == inverter.setpoint_pu("VarSet") == 0, 10)
        gateway.end_outage()
        with pytest.raises(BenchFault, match="not renewed within revert_s = 2"):
            driver.is_running()
        driver.set_running(False)
        assert drivers.bench.state().is_off


@pytest.mark.parametrize(
    "quirks",
    [
        {"active_units": "absolute", "reactive_units": "percent"},
        {"active_units": "both", "reactive_units": "both", "load_convention": True, "revert_timers": False},
    ],
)
def test_each_kind_of_stand_in_gets_the_power_that_was_asked_for(quirks):
    with virtual_drivers(device_driver="sunspec", sunspec=quirks) as drivers:
        inverter = drivers.bench.modbus.units[1]
        for references in [(0.5, 0.3), (-0.25, -0.4)]:
            drivers.device.set_references(*references)
            in_force = [inverter.setpoint_pu(name) for name in ("WSet", "VarSet")]
            assert in_force == pytest.approx(references, abs=2e-4)


def test_another_inverter_on_a_new_link_gets_no_setpoint():
    with virtual_drivers(device_driver="sunspec") as drivers:
        inverter = drivers.bench.modbus.units[1]
        inverter.point("SN").value = "another"
        drivers.bench.inject("modbus_drop")
        with pytest.raises(BenchFault, match="now identifies as"):
            drivers.device.set_references(0.5, 0.0)
        assert inverter.point("WSetEna").value == 0


def test_a_mode_that_is_refused_gives_way_to_the_next(monkeypatch):
    with virtual_drivers(device_driver="sunspec", sunspec={"reactive_units": "both"}) as drivers:
        inverter = drivers.bench.modbus.units[1]
        monkeypatch.setattr(inverter, "_modes", lambda function: [0])
        drivers.device.set_references(0.0, 0.3)
        assert inverter.point("VarSetPct").cvalue == 25


def test_pysunspec2s_own_client_reads_the_stand_in():
    with virtual_drivers(device_driver="sunspec") as drivers:
        drivers.device.set_references(0.6, 0.1)
        client = SunSpecModbusClientDeviceTCP(ipport=drivers.bench.modbus.server.port, timeout=10)
        client.scan()
    assert [model.model_id for model in client.model_list] == [1, 701, 702, 703, 704, 715]
    assert not any(model.error_info for model in client.model_list)
    controls, capacity = client.models[704][0], client.models[702][0]
    assert controls.WSetPct.cvalue / 100 * capacity.WMax.cvalue == 18000
    assert (controls.VarSet.cvalue, controls.WSet.value) == (3000, None)


def test_local_control_ends_a_run_before_anything_is_on(cli, tmp_path):
    with served_bench(tmp_path, device_driver="sunspec", sunspec={"local_control": True}) as served:
        outcome = cli("run", "aemo", "--bench", served.file)
        assert (outcome.status, served.state().time_s) == (4, 0)
        assert "local control" in outcome.err
        assert cli("bench", "safe", "--bench", served.file).status == 0


@pytest.mark.parametrize(
    ("most_w", "p_pu", "refusal"),
    [
        (24000, 0.9, "active power of 0.9 pu is outside the device's range, -0.8 to 0.8 pu"),
        (24000, -0.9, "active power of -0.9 pu is outside"),
        (3000, 0.0, "at power-up, an active power of 0.2 pu is outside"),
    ],
)
def test_a_step_past_its_maximum_is_refused_with_nothing_on(cli, tmp_path, most_w, p_pu, refusal):
    sequence = write_toml(tmp_path / "high.toml", {"steps": [{"kind": "scan", "p_pu": [0.1, p_pu]}]})
    with served_bench(tmp_path, device_driver="sunspec") as served:
        served.bench.modbus.units[1].point("WMax").cvalue = most_w
        outcome = cli("run", sequence, "--bench", served.file, "--out", "run")
        assert (outcome.status, served.state().time_s) == (2, 0)
        assert refusal in outcome.err
        assert not (tmp_path / "run").exists()

        served.bench.plant.contactor_closed = True
        assert cli("run", sequence, "--bench", served.file).status == 2
        assert served.state().is_off


@pytest.mark.parametrize(("enabled", "most_w"), [(0, 10000), (1, 4500)])
def test_an_enabled_power_limit_narrows_the_range(enabled, most_w):
    limit = {"WMaxLimPctEna": enabled, "WMaxLimPct": 450, "WMaxLimPct_SF": -1}
    with sample_inverter({704: WATTS | VARS | limit}) as (driver, _):
        driver.connect()
        assert driver.active_range_pu == pytest.approx((-10000 / 30000, most_w / 30000))


def test_by_default_it_gets_the_grid_first_and_its_enter_service_delay(cli, tmp_path):
    sequence = write_toml(tmp_path / "quick.toml", {"steps": [QUICK_SCAN]})
    with served_bench(tmp_path, device_driver="sunspec", start_timeout_s=1) as served:
        table = toml_file.read_table(served.file)
        table["instruments"]["device"]["start_order"] = "device-first"
        outcome = cli("run", sequence, "--bench", write_toml(served.file, table))
        assert "has not started and synchronised within 4 s" in outcome.err

        del table["instruments"]["device"]["start_order"]
        assert cli("run", sequence, "--bench", write_toml(served.file, table)).status == 0


def test_ercot_passes_over_rtu_on_a_served_bench(cli, tmp_path):
    drivers = {"device_driver": "sunspec", "contactor_driver": "modbus-contactor"}
    with served_bench(tmp_path, **drivers, modbus_framing="rtu", one_connection=True) as served:
        outcome = cli("run", "ercot", "--bench", served.file, "--json")
        assert (outcome.json["verdict"], outcome.json["virtual"]) == ("pass", True)
        assert served.state().is_off
        inverter = served.bench.modbus.units[1]
        assert (inverter.setpoint_pu("WSet"), inverter.point("WSetRvrtTms").value) == (0, 0)
