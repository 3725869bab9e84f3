"""After a fault that needs a person, no way of starting switches the bench on."""

from pathlib import Path

import pytest

from harness import BenchFault, run_sequence
from harness.assessment import writing
from harness.benches.file import load_bench
from harness.benches.latch import FOLDER_VARIABLE, Latch, LatchRecord
from harness.configuration import toml_file
from harness.scheduling.scheduler import read_history
from harness.storage.journal import append_event
from tests.support import lab
from tests.support.served_bench import served_bench, start_gridbench, virtual_bench_file, wait_for, write_toml


@pytest.fixture
def served(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    with served_bench(tmp_path, {"heartbeat_s": 10}) as bench:
        yield bench


def latch_of(served):
    return Latch(load_bench(served.file).build().resources)


def overload_briefly(served):
    plant = served.bench.plant
    served.bench.inject("over_current")
    set_running = plant.device.set_running
    plant.device.set_running = lambda on: (setattr(plant, "over_current", False), set_running(on))
    Path("live").unlink(missing_ok=True)
    Path("live").touch()


def test_after_a_tripped_limit_nothing_starts_until_it_is_cleared(served, cli):
    switch_ons = lab.count_switch_ons(served)
    lab.when_live(served, lambda: overload_briefly(served))
    tests = f"""
def test_trips(bench): bench.run("{lab.sequence("hold")}")
def test_next(bench): bench.run("{lab.sequence("brief")}")
"""
    said = lab.run_pytest(served, tests)
    assert len(switch_ons) == 1
    assert "2 failed" in said

    # It shares only the source, under another spelling of its address.
    other = toml_file.read_table(served.file)
    other["instruments"]["source"]["address"] = other["instruments"]["source"]["address"].replace(
        "0::", "::", 1
    )
    del other["instruments"]["impedance"]
    assert cli("bench", "safe", "--bench", served.file, "--json").json == {"safe": True, "latched": True}
    for command in (
        ["run", "brief.toml", "--bench", served.file],
        ["run", "brief.toml", "--bench", write_toml(Path("other.toml"), other)],
        ["bench", "check", "--bench", served.file],
        ["schedule", lab.schedule(served, "brief", on_fault="continue"), "--once"],
    ):
        refused = cli(*command)
        assert refused.status == 4
        assert all(words in refused.err for words in ("limits.current_pu", "confirmed off", "bench clear"))
    with pytest.raises(BenchFault, match="latched"):
        run_sequence("brief.toml", bench=served.file)
    assert len(switch_ons) == 1

    cleared = cli("bench", "clear", "--bench", served.file)
    assert cleared.status == 0
    assert "limits.current_pu" in cleared.out
    assert cli("run", "brief.toml", "--bench", served.file).status == 0
    assert not cli("bench", "clear", "--bench", served.file, "--json").json["was_latched"]


def test_a_new_xdist_worker_does_not_start_after_the_guardian_s_alarm(served):
    switch_ons = lab.count_switch_ons(served)
    source = served.bench.scpi["source"].server
    Path("die.py").write_text(
        "import os, pathlib, time\n"
        "def die(rig):\n    pathlib.Path('live').touch()\n"
        "    while pathlib.Path('live').exists(): rig.wait(0.1)\n    os.kill(os.getpid(), 9)\n",
        encoding="utf-8",
    )
    write_toml(Path("die.toml"), {"steps": [{"kind": "python", "function": "die.py:die"}]})
    # The link stays up, but the contactor does not answer: the next worker could switch the source on.
    contactor = served.bench.scpi["contactor"].server
    lab.when_live(served, lambda: (setattr(contactor, "refusing", True), Path("live").unlink()))
    tests = f"""
import json, pathlib, time
def test_dies(bench): bench.run("die.toml")
def test_next(bench):
    (journal,) = pathlib.Path("runs").glob("*/journal.jsonl")
    while "guardian" not in journal.read_text(): time.sleep(0.05)
    pathlib.Path("alarmed").touch()
    while pathlib.Path("alarmed").exists(): time.sleep(0.05)
    bench.run("{lab.sequence("brief")}")
"""
    with lab.in_background(lab.run_pytest, served, tests, "-n", "1") as said:
        wait_for(Path("alarmed").exists, 200)
        contactor.refusing = source.refusing = False
        Path("alarmed").unlink()
    assert len(switch_ons) == 1
    assert "the shutdown was not confirmed" in said.result()


def test_an_alarm_before_there_is_a_run_folder_stops_a_schedule_and_its_restart(served, cli):
    switch_ons = lab.count_switch_ons(served)
    served.bench.plant.relay_closed = served.bench.plant.contactor_closed = True
    served.bench.scpi["contactor"].server.refusing = True
    file = lab.schedule(served, "brief", "brief", on_fault="continue")
    stopped = cli("schedule", file, "--once")
    assert stopped.status == 4
    assert [entry["outcome"] for entry in read_history(Path("runs"))] == ["unsafe"]
    assert not list(Path("runs").glob("*/run.json"))

    served.bench.clear_faults()
    served.wait_until_off()
    restarted = cli("schedule", file, "--once")
    assert (restarted.status, switch_ons) == (4, [])
    assert "the contactor may be closed" in restarted.err


def test_an_unsafe_entry_of_the_first_history_format_latches_once(served, cli):
    file = lab.schedule(served, "brief")
    entry = {
        "job": "job 0",
        "due": "2026-01-01T02:00:00+00:00",
        "folder": "old",
        "error": "the source may be on",
    }
    Path("runs").mkdir()
    append_event(Path("runs/schedule.jsonl"), "job", format_version=1, outcome="unsafe", **entry)
    switch_ons = lab.count_switch_ons(served)
    assert (cli("schedule", file, "--once").status, switch_ons) == (4, [])
    assert "the source may be on" in cli("bench", "clear", "--bench", served.file).out
    assert cli("schedule", file, "--once").status == 0


def test_a_schedule_told_to_continue_passes_its_own_trip(served, cli):
    lab.when_live(served, lambda: overload_briefly(served))
    cli("schedule", lab.schedule(served, "hold", "brief", on_fault="continue"), "--once")
    assert [entry["outcome"] for entry in read_history(Path("runs"))] == ["fault", "pass"]


def test_with_no_shutdown_at_all_the_next_start_only_switches_off(served, cli):
    with start_gridbench("run", lab.sequence("hold"), "--bench", served.file) as runner:
        wait_for(Path("live").exists, 200)
        guardian = lab.guardian_of(runner.pid)
        guardian.suspend()
        runner.kill()
        guardian.kill()
    assert served.state().relay_closed
    switch_ons = lab.count_switch_ons(served)
    refused = cli("run", lab.sequence("brief"), "--bench", served.file)
    assert (refused.status, switch_ons, served.state().is_off) == (4, [], True)
    assert "no shutdown" in refused.err


def test_nothing_is_switched_on_if_the_record_cannot_be_written(served, cli, monkeypatch, tmp_path):
    switch_ons = lab.count_switch_ons(served)
    monkeypatch.setattr(Latch, "write", lambda latch, record: (tmp_path / "no/folder").write_text(""))
    refused = cli("bench", "check", "--bench", served.file)
    assert (refused.status, switch_ons) == (4, [])
    assert "the latch cannot be written" in refused.err


def test_a_bench_that_cannot_be_confirmed_off_stays_latched(served, cli):
    served.bench.plant.contactor_closed = served.bench.scpi["contactor"].server.refusing = True
    for command in ("safe", "clear"):
        assert cli("bench", command, "--bench", served.file).status == 4
    served.bench.clear_faults()
    served.wait_until_off()
    wait_for(lambda: latch_of(served).read().state == "off")
    assert cli("bench", "check", "--bench", served.file).status == 4


def test_a_simulated_bench_that_ends_with_its_command_never_latches(cli, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "latches"))
    tripped = cli("bench", "check", "--bench", virtual_bench_file(tmp_path, {"dc_voltage_pu": 1e-6}))
    assert "limits.dc_voltage_pu" in tripped.err
    assert not (tmp_path / "latches").exists()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ((Path(__file__).parents[1] / "data/latch-v1.json").read_bytes(), "limits.current_pu"),
        (b"", "cannot be read"),
    ],
    ids=["version 1", "damaged"],
)
def test_a_stored_record_latches(content, reason, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    # The name is part of the format: the first 32 digits of the SHA-256 of the resource.
    (tmp_path / "90a084dce56f77e2597a3df9960cc990.json").write_bytes(content)
    assert reason in Latch(["host:192.0.2.5", "daq:local/dev1"]).read().describe()


def test_a_dry_run_says_that_the_bench_is_latched(served, cli):
    record = LatchRecord(activity="a run", bench_file=served.file.resolve())
    latch_of(served).write(record.tripped("ia was too high").confirmed_off())
    for command in (
        ["run", lab.sequence("brief"), "--bench", served.file],
        ["schedule", lab.schedule(served, "brief")],
    ):
        planned = cli(*command, "--dry-run")
        assert (planned.status, "ia was too high" in planned.err) == (0, True)
