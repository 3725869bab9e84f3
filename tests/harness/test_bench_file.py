import os

import pytest

from analysis.errors import InputError
from harness.benches.file import load_bench
from harness.benches.latch import Latch, LatchRecord
from harness.benches.lock import locked
from harness.benches.opening import open_bench
from harness.configuration import toml_file
from instruments.errors import BenchFault
from tests.support.served_bench import start_gridbench, wait_for, write_toml


@pytest.fixture
def table():
    """A bench of real drivers. Its ports are zero, so it can reach nothing."""
    definition = load_bench("virtual")
    return definition.served(definition.simulation.planned_tables())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.pop("sensors"), r"\[sensors\]"),
        (lambda table: table.update(sensors={}), r"\[sensors\].*voltage_gain_percent"),
        (lambda table: table["sensors"].pop("current_phase_deg"), r"\[sensors\].* current_phase_deg:"),
        (lambda table: table.update(virtual={}), "either"),
        (lambda table: table["limits"].update(curent_pu=1), "limits.curent_pu.*current_pu"),
        (lambda table: table["instruments"].pop("contactor"), "no instrument is the contactor"),
        (lambda table: table["instruments"].update(two=table["instruments"]["source"]), "both the source"),
        (lambda table: table["instruments"]["daq"].update(driver="nidq"), r"instruments\.daq\.driver.*nidaq"),
        (lambda table: table["instruments"]["daq"].pop("amplifier_gain_v_per_v"), "amplifier_gain_v_per_v"),
        (lambda table: table["instruments"]["daq"].pop("amplifier_polarity"), "amplifier_polarity"),
        (lambda table: table["instruments"]["source"].pop("amplifier_commands"), "amplifier_commands"),
        (lambda table: table["limits"].update(peak_current_pu=3.5), "current limit peaks .* input_range_v"),
        (
            lambda table: table["instruments"]["device"].update(reactive_range_pu=[-0.5, 0.5]),
            "must include 1",
        ),
    ],
)
def test_a_wrong_bench_file_names_its_fault(table, tmp_path, damage, message):
    damage(table)
    with pytest.raises(InputError, match=message):
        load_bench(write_toml(tmp_path / "lab.toml", table)).build()


def test_a_device_cannot_be_chosen_on_real_instruments(table, tmp_path):
    with pytest.raises(InputError, match="only a virtual bench"):
        load_bench(write_toml(tmp_path / "lab.toml", table), "gfm-weak")


def test_a_lock_names_its_holder_and_is_free_afterwards(tmp_path):
    first, second = str(tmp_path / "a"), str(tmp_path / "b")
    with locked([second], "the night run"):
        with pytest.raises(BenchFault, match=rf"process {os.getpid()} \(the night run\)"):
            locked([first, second], "another").__enter__()
        with locked([first], "a refusal keeps nothing"):
            pass
    with locked([first, second], "both"):
        pass


def test_serve_and_a_second_file_for_the_same_instrument(cli, table, tmp_path):
    served = tmp_path / "served.toml"
    with start_gridbench("bench", "serve", "--write", served) as server:
        try:
            wait_for(lambda: served.exists() or server.poll() is not None)
            assert cli("bench", "check", "--bench", served, "--json").json["virtual"]

            address = toml_file.read_table(served)["instruments"]["source"]["address"]
            table["instruments"]["source"]["address"] = address.replace(
                "TCPIP0::127.0.0.1", "TCPIP::localhost"
            )
            with open_bench(load_bench(served), "the first user"):
                refused = cli("bench", "check", "--bench", write_toml(tmp_path / "other.toml", table))
            assert refused.status == 4
            assert "the first user" in refused.err
        finally:
            server.terminate()


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a terminated process without a signal")
def test_a_terminated_server_takes_its_latch_with_it(tmp_path):
    served = tmp_path / "served.toml"
    with start_gridbench("bench", "serve", "--write", served) as server:
        try:
            assert "Serving" in server.stderr.readline()
            latch = Latch(load_bench(served).build().resources)
            latch.write(LatchRecord(activity="a run").tripped("a lost link"))
        finally:
            server.terminate()
    assert (server.returncode, latch.read()) == (0, None)


def test_serve_overwrites_no_bench_file_but_its_own(cli, tmp_path):
    (tmp_path / "lab.toml").write_text("name = 'mine'", encoding="utf-8")
    assert cli("bench", "serve", "--write", "lab.toml").status == 2
