"""Both orders of starting a device, through the drivers."""

import pytest
import tomli_w

from analysis.errors import InputError
from analysis.settings import Settings
from harness.benches.file import load_bench
from harness.scheduling.file import Job, planned_times_s
from instruments.errors import BenchFault
from instruments.registry import BUILT_IN
from instruments.start_up import StartUp
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from tests.support.served_bench import virtual_bench_file


def power_up(opening):
    with opening as session:
        check_at_low_voltage(session)
        connect_device(session)
        return session.measure()


def switchings(stand_ins, monkeypatch):
    """Each closing and start, with the source's voltage then."""
    plant, seen = stand_ins.plant, []
    for owner, name in ((plant, "set_contactor"), (plant.device, "set_running")):

        def spy(on, owner=owner, name=name):
            if on:
                seen.append((name, round(plant.source_rms_pu(0) * 2**0.5, 1)))
            getattr(type(owner), name)(owner, on)

        monkeypatch.setattr(owner, name, spy)
    return seen


@pytest.mark.parametrize("kind", ["power", "controller"])
def test_a_device_that_senses_only_its_terminals_starts_with_the_contactor_first(
    open_virtual, monkeypatch, kind
):
    opening, stand_ins = open_virtual(kind=kind)
    seen = switchings(stand_ins, monkeypatch)
    assert power_up(opening).power.real == pytest.approx(0.2, abs=0.03)
    assert seen == [("set_contactor", 0.1), ("set_running", 1.0)]


def test_a_device_that_senses_the_grid_may_start_first(open_virtual, monkeypatch):
    opening, stand_ins = open_virtual(start_order="device-first", device_senses="grid")
    seen = switchings(stand_ins, monkeypatch)
    power_up(opening)
    assert seen == [("set_running", 1.0), ("set_contactor", 1.0)]


@pytest.mark.parametrize(
    ("settings", "other"),
    [
        ({"start_order": "device-first"}, "contactor-first"),
        ({"start_order": "device-first", "kind": "controller"}, "contactor-first"),
        ({"start_delay_s": 300}, "device-first"),
    ],
)
def test_the_time_out_names_its_setting_and_the_other_order(open_virtual, settings, other):
    opening, stand_ins = open_virtual(start_timeout_s=1, **settings)
    with pytest.raises(BenchFault, match=f'within 1 s.*start_timeout_s.*start_order = "{other}"'):
        power_up(opening)
    assert stand_ins.state().is_off


def test_a_reconnection_timer_is_waited_for_and_is_no_hang(open_virtual):
    opening, stand_ins = open_virtual(
        limits={"idle_s": 1}, start_delay_s=61, start_timeout_s=70, sample_rate_hz=2000
    )
    power_up(opening)
    assert 61 < stand_ins.state().time_s < 85


def test_a_timer_that_the_driver_knows_of_is_added(open_virtual):
    opening, _ = open_virtual(start_delay_s=2, start_timeout_s=1)
    with opening as session:
        session.bench.device.start_delay_s = 2.0
        check_at_low_voltage(session)
        connect_device(session)


def test_a_schedule_allows_for_the_waits(tmp_path):
    def allowed_s(**virtual):
        job = Job.model_construct(
            sequence="ercot", bench=str(virtual_bench_file(tmp_path, **virtual)), device=None
        )
        return sum(planned_times_s(job, tmp_path))

    assert allowed_s(start_timeout_s=3060) - allowed_s() == pytest.approx(3000)
    assert allowed_s(dispatch_timeout_s=1900) - allowed_s() == pytest.approx(6 * 1000)


def test_the_contactor_does_not_close_on_a_device_that_runs(open_virtual):
    opening, stand_ins = open_virtual()
    with pytest.raises(BenchFault, match="has started by itself"), opening as session:  # noqa: PT012
        check_at_low_voltage(session)
        stand_ins.plant.device.set_running(True)
        connect_device(session)
    assert "CONT ON" not in stand_ins.scpi["contactor"].received


def test_a_stopped_device_may_draw_a_filter_s_current_and_no_more(open_virtual):
    opening, _ = open_virtual(stopped_susceptance_pu=0.15, source_impedance_pu=[0.01, 0.05])
    with opening as session:
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.0, 0j)
        assert session.grid_impedance_pu() == pytest.approx(0.01 + 0.05j, abs=0.001)
    opening, stand_ins = open_virtual(stopped_susceptance_pu=0.4)
    with pytest.raises(BenchFault, match=r"reads 0\.40 pu with the device stopped"):
        power_up(opening)
    assert "RUN ON" not in stand_ins.scpi["device"].received


class OwnDevice:
    """A third party's driver, which knows nothing of the start-up's settings."""

    class settings_type(Settings):  # noqa: N801
        port: int = 0

    roles = frozenset({"device"})

    def __init__(self, settings, rating, limits):
        pass


@pytest.mark.parametrize("own_driver", [False, True])
def test_any_device_takes_the_settings_and_keeps_the_old_order_without(tmp_path, monkeypatch, own_driver):
    definition = load_bench("virtual")
    tables = definition.simulation.planned_tables()
    tables["device"] = {
        key: value for key, value in tables["device"].items() if key not in StartUp.model_fields
    }
    if own_driver:
        monkeypatch.setitem(BUILT_IN, "own", f"{__name__}:OwnDevice")
        tables["device"] = {"driver": "own"}

    def start_up():
        (tmp_path / "bench.toml").write_text(tomli_w.dumps(definition.served(tables)), encoding="utf-8")
        return load_bench(tmp_path / "bench.toml").build().start_up

    assert (start_up().start_order, start_up().start_timeout_s) == ("device-first", 60)
    tables["device"] |= {"start_order": "contactor-first", "start_timeout_s": 330}
    assert (start_up().start_order, start_up().start_timeout_s) == ("contactor-first", 330)
    tables["contactor"]["start_order"] = "contactor-first"
    with pytest.raises(InputError, match="start_order belongs in the table of the device"):
        start_up()


def test_a_device_that_starts_on_a_stored_reference_is_brought_to_no_load(open_virtual, monkeypatch):
    opening, stand_ins = open_virtual(start_delay_s=1)
    device, states = stand_ins.plant.device, []
    begin_block = device.begin_block

    def start_at_full_power(is_on_bus):
        states.append(begin_block(is_on_bus))
        if states[-1] == "running" and states.count("running") == 1:
            device.set_references(1.0, 1.0)
        return states[-1]

    monkeypatch.setattr(device, "begin_block", start_at_full_power)
    assert power_up(opening).power.real == pytest.approx(0.2, abs=0.03)
