"""The drivers for a register map, and the line that all Modbus drivers share."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from instruments.errors import BenchFault
from instruments.modbus.register_map import Register
from instruments.virtual.loopback import HOST, LoopbackServer
from instruments.virtual.modbus_settings import contactor_table, device_table
from tests.support.modbus_server import memory_server
from tests.support.served_bench import QUICK_SCAN, served_bench, write_toml
from tests.support.virtual_drivers import make_driver, virtual_drivers

BOTH = {"device_driver": "modbus-device", "contactor_driver": "modbus-contactor"}
DEVICE = device_table("power") | {"reactive_kind": "power", "reactive_range_pu": [-0.5, 0.5]}
POWER, REACTIVE = DEVICE["reference_writes"]
PLAIN = {"unit_id": 1, "identity_register": None}


@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [
        ("uint16", 65535, [0xFFFF]),
        ("int16", -2, [0xFFFE]),
        ("uint32", 0x12345678, [0x1234, 0x5678]),
        ("int32", -70000, [0xFFFE, 0xEE90]),
        ("float32", 400.5, [0x43C8, 0x4000]),
    ],
)
def test_values_have_their_usual_bits(kind, value, words):
    register = Register(holding_register=0, type=kind)
    assert (register.encode(value, "high-first"), register.encode(value, "low-first")) == (words, words[::-1])
    assert register.decode(words, "high-first") == register.decode(words[::-1], "low-first") == value


@given(st.integers(0, 28), st.integers(0, 15), st.integers(0, 2**32 - 1))
def test_a_masked_write_changes_only_its_own_bits(shift, value, before):
    register = Register(holding_register=0, type="uint32", mask=15 << shift)
    low, high = register.merge(
        register.encode(value, "low-first"), [before & 0xFFFF, before >> 16], "low-first"
    )
    assert high << 16 | low == before & ~(15 << shift) | value << shift
    assert register.decode([low, high], "low-first") == value


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference_writes": [POWER | {"type": "int16", "scale": 1}, REACTIVE]}, "-33000 does not fit"),
        ({"reference_writes": [POWER | {"type": "uint32", "scale": 1}, REACTIVE]}, "active_range_pu"),
        ({"reference_writes": [POWER, REACTIVE | {"type": "uint16", "scale": 0.1}]}, "reactive_range_pu"),
        (
            {"reference_writes": [POWER | {"quantity": "p_pu", "scale": 1}, REACTIVE]},
            "1 pu, which is too coarse",
        ),
        ({"reference_writes": [POWER]}, "must set both"),
        ({"reference_writes": [POWER, REACTIVE | {"quantity": "v_pu"}]}, "must set both"),
        ({"start_writes": [{"holding_register": 0, "value": 65536}]}, "whose type is uint16"),
        ({"start_writes": [{"holding_register": 0, "value": 1.5}]}, "whole numbers"),
        ({"start_writes": [{"holding_register": 0, "mask": 4, "value": 4}]}, "lowest bit counts as 1"),
        ({"start_writes": [{"coil": 0, "value": 0xFF00}]}, "0 or 1"),
        ({"start_writes": [{"input_register": 0, "value": 1}]}, "cannot be written"),
        ({"start_writes": [{"holding_register": 400001, "value": 1}]}, "65535"),
        ({"running_state": {"coil": 0, "holding_register": 0}}, "one of coil"),
        ({"running_state": {"input_register": 0, "on": [1, 2], "off": 2}}, "both on and off"),
        ({"identity": "A1", "identity_register": None}, "without an identity_register"),
        ({"address": f"{HOST}:502"}, "host alone"),
        ({"serial_port": "COM3"}, "either address"),
        ({"address": "", "serial_port": "COM3", "unit_id": 0}, "from 1 to 247"),
    ],
)
def test_a_map_that_cannot_work_is_refused_when_the_driver_is_made(changes, message):
    with pytest.raises((InputError, ValueError), match=message):
        make_driver(DEVICE | {"address": HOST, "port": 0}, **changes)


def test_a_dispatch_outside_the_active_range_is_refused_in_the_plan(cli, tmp_path):
    with served_bench(tmp_path, **BOTH) as served:
        text = served.file.read_text(encoding="utf-8")
        served.file.write_text(
            text.replace("word_order", "active_range_pu = [0, 1]\nword_order"), encoding="utf-8"
        )
        sequence = write_toml(tmp_path / "charge.toml", {"steps": [{"kind": "scan", "p_pu": -0.5}]})
        outcome = cli("run", sequence, "--bench", served.file)
        assert (outcome.status, served.state().time_s) == (2, 0)
        assert "active_range_pu" in outcome.err


def test_a_device_writes_and_reads_the_registers_of_its_map():
    table = DEVICE | PLAIN | {"running_state": {"holding_register": 1, "on": [3, 4], "off": 1}}
    with (
        memory_server([0x0100, 1, *[0] * 12]) as (line, client),
        contextlib.closing(make_driver(table | line)) as driver,
    ):
        assert driver.connect().endswith("unit 1, with no identity to read")
        driver.set_references(0.5, -0.1)
        driver.set_running(True)
        with pytest.raises(BenchFault, match="does not fit"):
            driver.set_references(1e7, 0.2)
        words = client.read_holding_registers(0, count=14).registers
        assert (words[0], words[10:]) == (0x0104, [0xFA24, 0xFFFF, 0x0000, 0xC040])

        with pytest.raises(BenchFault, match="refused reading holding register 99"):
            make_driver(table | line, stop_writes=[{"holding_register": 99, "mask": 1, "value": 0}]).connect()

        client.write_register(1, 9)
        with pytest.raises(BenchFault, match="has 9 in holding register 1"):
            driver.is_running()
        # The first command is refused, and the second still goes out.
        stops = [{"holding_register": 99, "value": 0}, *table["stop_writes"]]
        with pytest.raises(BenchFault, match="illegal address"):
            make_driver(table | line, stop_writes=stops).set_running(False)
        assert client.read_holding_registers(0).registers == [0x0100]


@contextlib.contextmanager
def scripted_rtu(replies, **changes):
    """A contactor behind a serial server that answers each request with the next (delay, bytes)."""
    requests, links = [], []

    def send(reply):
        with contextlib.suppress(OSError):
            links[-1].sendall(bytes.fromhex(reply))

    def serve(link):
        links.append(link)
        while request := link.recv(256):
            requests.append(request.hex(" "))
            delay_s, reply = replies.pop(0)
            threading.Timer(delay_s, send, [reply]).start()

    with contextlib.closing(LoopbackServer(serve)) as server:
        table = (
            contactor_table() | PLAIN | {"serial_port": f"socket://{HOST}:{server.port}", "timeout_s": 0.4}
        )
        table |= {"closed_state": {"holding_register": 0}, "close_writes": [{"coil": 0, "value": 1}]}
        with contextlib.closing(make_driver(table, **changes)) as driver:
            yield driver, requests


ZERO, ONE = "01 03 02 00 00 b8 44", "01 03 02 00 01 79 84"


def test_rtu_frames_are_the_standard_ones_and_a_spoilt_one_is_asked_for_again():
    close = "01 05 00 00 ff 00 8c 3a"
    with scripted_rtu([(0, close), (0, ONE[:-2] + "00"), (0, ONE)]) as (driver, requests):
        driver.set_closed(True)
    assert requests == [close, *2 * ["01 03 00 00 00 01 84 0a"]]


def test_a_late_rtu_reply_does_not_answer_the_next_request():
    with scripted_rtu([(0.55, ZERO), (0.25, ONE)]) as (driver, _):
        assert driver.is_closed()


@pytest.mark.parametrize("framing", ["tcp", "rtu"])
def test_a_dead_unit_does_not_keep_its_neighbour_from_switching_off(framing):
    with virtual_drivers(**BOTH, modbus_framing=framing, one_connection=True, timeout_s=0.3) as drivers:
        assert drivers.device.resources == drivers.contactor.resources
        drivers.contactor.set_closed(True)
        del drivers.bench.modbus.units[1]
        done = threading.Event()

        def keep_trying():
            while not done.is_set():
                with pytest.raises(BenchFault):
                    drivers.device.set_running(False)

        with ThreadPoolExecutor() as pool:
            trying = pool.submit(keep_trying)
            try:
                time.sleep(0.1)
                drivers.contactor.set_closed(False)
            finally:
                done.set()
            trying.result()
        assert drivers.bench.state().is_off


@pytest.mark.parametrize("outage", ["refused", "silent"])
@pytest.mark.parametrize(("driver", "framing"), [("sunspec", "tcp"), ("modbus-device", "rtu")])
def test_the_first_call_after_an_outage_switches_off(outage, driver, framing):
    with virtual_drivers(device_driver=driver, modbus_framing=framing, timeout_s=0.3) as drivers:
        server = drivers.bench.modbus.server
        server.drop_connections()
        drivers.device.set_running(True)
        server.start_outage(outage)
        with pytest.raises(BenchFault):
            drivers.device.set_running(False)
        server.end_outage()
        assert drivers.bench.state().device_running
        drivers.device.set_running(False)
        assert drivers.bench.state().is_off


def test_the_lock_takes_the_whole_gateway_or_line():
    def resources(**line):
        return make_driver(contactor_table(), **line).resources

    assert resources(serial_port="COM3") == resources(serial_port=r"\\.\com3", unit_id=9)
    assert resources(address="localhost", port=1502) == resources(serial_port=f"socket://{HOST}:1502")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_an_inverter_and_a_contactor_share_a_serial_port():
    drivers = {"device_driver": "sunspec", "contactor_driver": "modbus-contactor"}
    with virtual_drivers(**drivers, modbus_framing="rtu") as drivers:
        far, near = os.openpty()
        wire = socket.create_connection((HOST, drivers.bench.modbus.server.port))

        def carry():
            with contextlib.suppress(OSError):  # the terminal has been closed
                while True:
                    if wire in select.select([far, wire], [], [])[0]:
                        os.write(far, wire.recv(256))
                    else:
                        wire.sendall(os.read(far, 256))

        carrier = threading.Thread(target=carry, daemon=True)
        carrier.start()
        port = {"serial_port": os.ttyname(near), "baud_rate": 19200}
        inverter, contactor = drivers.another("device", **port), drivers.another("contactor", **port)
        with wire, ThreadPoolExecutor() as pool:
            list(pool.map(lambda switch: switch(True), [inverter.set_running, contactor.set_closed]))
            state = drivers.bench.state()
            assert (state.device_running, state.contactor_closed) == (True, True)
            list(pool.map(lambda switch: switch(False), [inverter.set_running, contactor.set_closed]))
            assert drivers.bench.state().is_off
            inverter.close()
            os.close(near)
            carrier.join(5)
            os.close(far)


def test_a_scan_passes_through_the_register_maps(cli, tmp_path):
    with served_bench(tmp_path, **BOTH) as served:
        sequence = write_toml(tmp_path / "quick.toml", {"steps": [QUICK_SCAN]})
        assert cli("run", sequence, "--bench", served.file, "--json").json["verdict"] == "pass"
        assert served.state().is_off


def test_a_missing_library_is_one_line(tmp_path):
    script = (
        "import sys; sys.modules['pymodbus'] = None; from harness.cli.main import main; main(sys.argv[1:])"
    )
    rating = {"f0_hz": 60, "s_base_va": 3e4, "v_base_v": 400}
    bench = write_toml(tmp_path / "bench.toml", {"rating": rating, "virtual": {"device_driver": "sunspec"}})
    command = [sys.executable, "-c", script, "run", "aemo", "--dry-run", "--bench", bench]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert 'pip install ".[modbus]"' in done.stderr
