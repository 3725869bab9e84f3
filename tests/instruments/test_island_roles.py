"""The load, the grid breaker and the second unit, as a bench file gives them."""

import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from harness.benches.file import BenchDefinition, BenchFile
from instruments.errors import BenchFault
from instruments.load_settings import LoadStep, load_quantities
from tests.support.served_bench import served_bench
from tests.support.virtual_drivers import RATING, make_driver, virtual_drivers

ISLANDS = {"load": True, "grid_breaker": True, "second_unit_share": 0.5}
SCPI_LOAD = {
    "driver": "scpi-load",
    "address": "TCPIP0::127.0.0.1::1::SOCKET",
    "off_commands": "A",
    "on_query": "A?",
}


def test_a_load_s_resistance_and_inductance_draw_its_power():
    values = load_quantities(LoadStep(p_w=16e3, q_var=12e3), RATING)
    # 20 kVA at 400 V is 8 ohm, at a power factor of 0.8.
    assert (values["r_ohm"], values["l_mh"], values["power_factor"]) == pytest.approx((6.4, 12.7324, 0.8))


@pytest.mark.parametrize(
    ("virtual", "step"),
    [
        ({}, {"commands": "POW 15000,5000"}),
        (
            {"load_driver": "modbus-load"},
            {
                "writes": [
                    {"holding_register": at, "type": "float32", "value": kva} for at, kva in ((0, 15), (2, 5))
                ]
            },
        ),
    ],
)
def test_a_load_with_fixed_steps_takes_the_one_that_is_near_and_no_other(virtual, step):
    with virtual_drivers(load=True, **virtual) as drivers:
        last = {"on_writes": [{"coil": 0, "value": 1}]} if virtual else {"on_commands": "LOAD ON"}
        load = drivers.another("load", most_va=None, steps=[{"p_w": 15e3, "q_var": 5e3} | step], **last)
        assert not load.offers(0.5)
        with pytest.raises(BenchFault, match="no setting near"):
            load.set_load(0.55 + 0.16j)
        load.set_load(0.51 + 0.16j)
        assert drivers.bench.plant.load_pu == pytest.approx(0.5 + 1j / 6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give either"),
        ({"most_va": 1e4, "on_commands": "ON"}, "have to set the power"),
        ({"most_va": 1e4, "on_commands": "POW {watts}"}, "is not a field"),
    ],
)
def test_a_load_that_could_not_be_set_is_refused(keys, message):
    with pytest.raises((InputError, ValidationError), match=message):
        make_driver(SCPI_LOAD | keys)


def test_a_second_unit_has_its_own_rating_and_start_up_and_needs_no_operator(tmp_path):
    references = {"reactive_kind": "voltage", "reactive_range_pu": [0.9, 1.1], "second_unit_va": 12e3}
    sensors = {
        f"{what}_{how}": 0.1 for what in ("voltage", "current") for how in ("gain_percent", "phase_deg")
    }

    def build(tables):
        file = BenchFile(rating=RATING, sensors=sensors, instruments=tables)
        return BenchDefinition(tmp_path / "bench.toml", file).build()

    with virtual_drivers() as drivers:
        tables = drivers.bench.instruments
        second = (
            tables["device"] | references | {"start_timeout_s": 7, "reference_commands": "REF {p_kw},{v_pu}"}
        )
        bench = build({"second": second} | tables)
        unit = bench.roles["second_unit"]
        assert (unit.share, unit.start_up.start_timeout_s, bench.start_up.start_timeout_s) == (0.4, 7, 60)
        unit.set_references(0.1, 1.0)
        unit.close()
        assert drivers.bench.plant.device.converter.model.parameters.p_ref_pu == pytest.approx(1.2)
    with pytest.raises(InputError, match="stop without an operator"):
        build(tables | {"second": {"driver": "manual-device"} | references})
    with pytest.raises(InputError, match="a device and nothing else"):
        build(tables | {"second": tables["contactor"] | {"second_unit_va": 12e3}})


def test_conform_switches_each_and_bench_safe_stops_a_second_unit(cli, tmp_path):
    names = [word for name in ("load", "grid_breaker", "second_unit") for word in ("--instrument", name)]
    with served_bench(tmp_path, **ISLANDS) as served:
        outcome = cli("bench", "conform", "--bench", served.file, "--switch-on", *names)
        assert (outcome.status, outcome.out.count("a new driver switches it off: PASS")) == (0, 3)
        served.bench.call_at(None, lambda: served.bench.plant.units[1].set_running(True))
        assert cli("bench", "safe", "--bench", served.file).status == 0
        assert served.state().is_off
