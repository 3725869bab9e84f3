"""Nobody gives up on "off": not after an outage, a frozen guardian, or a step that never ends."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from harness.assessment import writing
from harness.benches.awake import staying_awake
from harness.benches.file import load_bench
from harness.benches.guardian import guardian_lock
from harness.benches.latch import Latch
from harness.configuration import toml_file
from harness.runs import time_limit
from harness.scheduling import launch
from harness.scheduling.file import Job
from harness.storage.journal import read_events
from harness.storage.run_folder import RunFolder
from tests.support import lab
from tests.support.served_bench import served_bench, start_gridbench, wait_for, write_toml

OFF_WITHIN_S = 2.0
PAGER = """
import os, pathlib, sys
pathlib.Path("paging").write_text(f"{sys.argv[1]}|{os.environ['GRIDBENCH_ALARM']}|{sys.stdin.read()}")
pathlib.Path("paging").rename("paged")
"""


@pytest.fixture
def served(tmp_path, cli, monkeypatch, request):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    one_connection = getattr(request, "param", True)
    with served_bench(tmp_path, {"heartbeat_s": 4}, one_connection=one_connection, watchdog=False) as bench:
        yield bench


def last_shutdown():
    return [event for event in read_events(Path("out/journal.jsonl")) if event["event"] == "shutdown"][-1]


@pytest.mark.parametrize("runner_dies", [False, True])
def test_the_guardian_outlasts_an_outage_and_pages_somebody(served, runner_dies):
    pager = [sys.executable, "-c", PAGER, "$HOME; & %PATH%"]
    write_toml(served.file, toml_file.read_table(served.file) | {"alarm_command": pager})
    source = served.bench.scpi["source"].server
    with start_gridbench("run", lab.sequence("hold"), "--bench", served.file, "--out", "out") as runner:
        wait_for(Path("live").exists, 200)
        source.start_outage("refused")
        if runner_dies:
            runner.kill()
        # This returns although the guardian stays.
        said = runner.communicate(timeout=120)[1]
    assert "THE BENCH MAY STILL BE LIVE" in said
    wait_for(Path("paged").exists)
    argument, variable, read = Path("paged").read_text(encoding="utf-8").split("|")
    assert (argument, read.strip()) == ("$HOME; & %PATH%", variable)
    assert "the source may be on" in variable
    assert served.state().relay_closed

    source.end_outage()
    reachable_s = time.monotonic()
    served.wait_until_off()
    assert served.state().relay_opened_monotonic_s - reachable_s < OFF_WITHIN_S
    wait_for(lambda: not last_shutdown()["problems"])
    assert last_shutdown()["by"] == "guardian"


def test_an_alarm_command_that_could_not_run_is_refused_in_a_dry_run(served, cli):
    write_toml(served.file, toml_file.read_table(served.file) | {"alarm_command": ["no-such-pager"]})
    refused = cli("run", lab.sequence("brief"), "--bench", served.file, "--dry-run")
    assert refused.status == 2
    assert "alarm_command" in refused.err
    assert cli("bench", "safe", "--bench", served.file).status == 0


def test_a_frozen_guardian_ends_the_run(served):
    with start_gridbench("run", lab.sequence("hold"), "--bench", served.file, "--out", "out") as runner:
        wait_for(Path("live").exists, 200)
        frozen = lab.guardian_of(runner.pid)
        frozen.suspend()
        try:
            said = runner.communicate(timeout=60)[1]
        finally:
            Path("live").unlink()
            if frozen.is_running():
                frozen.kill()
    assert (runner.returncode, served.state().is_off) == (4, True)
    assert "the guardian has hung" in said


def test_a_guardian_that_wakes_does_not_kill_a_run_that_has_finished(served):
    write_toml(served.file, toml_file.read_table(served.file) | {"limits": {"heartbeat_s": 3}})
    with start_gridbench("run", lab.sequence("hold"), "--bench", served.file, "--out", "out") as runner:
        wait_for(Path("live").exists, 200)
        frozen = lab.guardian_of(runner.pid)
        Path("live").unlink()
        wait_for(lambda: not served.state().device_running)
        frozen.suspend()
        time.sleep(3.2)
        if frozen.is_running():
            frozen.resume()
        said = runner.communicate(timeout=120)[1]
    assert runner.returncode == 0, said


@pytest.mark.parametrize("function", ["endless", "stubborn"])
def test_a_step_that_never_ends_is_stopped(served, cli, monkeypatch, function):
    monkeypatch.setattr(time_limit, "EXTRA_S", 2.0)
    monkeypatch.setattr("sequences.live.supervisor.NOTICE_S", 0.5)
    ended = cli("run", lab.sequence(function), "--bench", served.file, "--json")
    assert (ended.status, served.state().is_off) == (4, True)
    assert "past its time limit" in ended.json["error"]


def test_a_schedule_stops_its_job_gently(served, monkeypatch):
    wait = launch._wait

    def interrupted(process, patience_s):
        monkeypatch.setattr(launch, "_wait", wait)
        wait_for(Path("live").exists, 200)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(launch, "_wait", interrupted)
    job = Job(name="night", cron="0 2 * * *", sequence=str(lab.sequence("hold")), bench=str(served.file))
    with pytest.raises(KeyboardInterrupt):
        launch.launch(job, Path(), Path("out"), None)
    assert (last_shutdown()["by"], served.state().is_off) == ("runner", True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has its own call, and its own test")
def test_systemd_is_asked_to_keep_the_pc_awake_during_a_run(served, cli, tmp_path, monkeypatch):
    inhibit = tmp_path / "systemd-inhibit"
    inhibit.write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/awake\ncat\nrm {tmp_path}/awake\n', encoding="utf-8"
    )
    inhibit.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    asked = []
    lab.when_live(served, lambda: (asked.append(Path("awake").read_text("utf-8")), Path("live").unlink()))
    assert cli("run", lab.sequence("hold"), "--bench", served.file).status == 0
    assert asked == ["--what=sleep:idle\n"]
    wait_for(lambda: not Path("awake").exists())

    inhibit.write_text("#!/bin/sh\necho Access denied >&2\n", encoding="utf-8")
    monkeypatch.setattr("harness.benches.awake.WHEN_SYSTEMD_RUNS", tmp_path)
    warnings = []
    with staying_awake(warnings.append):
        wait_for(lambda: warnings)
    assert "Access denied" in warnings[0]


def leave_a_guardian_at_work(served, cli):
    served.bench.plant.relay_closed = True
    source = served.bench.scpi["source"].server
    source.start_outage("refused")
    assert cli("bench", "safe", "--bench", served.file).status == 4
    return source


def wait_until_no_guardian(served):
    with guardian_lock(load_bench(served.file).build().resources, 60):
        assert served.state().is_off


def test_another_bench_file_relieves_the_guardian_only_of_what_it_names(served, cli, tmp_path):
    source = leave_a_guardian_at_work(served, cli)
    (tmp_path / "spare").mkdir()
    with served_bench(tmp_path / "spare") as spare:
        table = toml_file.read_table(served.file)
        table["instruments"]["source"] = toml_file.read_table(spare.file)["instruments"]["source"]
        other = write_toml(Path("other.toml"), table)
        cleared = cli("bench", "clear", "--bench", other)
        assert cli("bench", "safe", "--bench", other, "--json").json == {"safe": True, "latched": False}
    source.end_outage()
    wait_until_no_guardian(served)
    assert (cleared.status, "MAY STILL BE LIVE" in cleared.err) == (4, True)
    assert cli("bench", "safe", "--bench", served.file, "--json").json["latched"]


# A frozen guardian could be holding an instrument's only connection.
@pytest.mark.parametrize("served", [False], ids=["several connections"], indirect=True)
def test_whoever_relieves_a_guardian_tells_the_run_s_journal(served, cli):
    source = served.bench.scpi["source"].server
    lab.when_live(served, lambda: source.start_outage("refused"))
    assert cli("run", lab.sequence("hold"), "--bench", served.file, "--out", "run").status == 4
    # Frozen, so that it is not the guardian that finds the source again.
    guardian = lab.guardian_of(os.getpid())
    guardian.suspend()
    try:
        source.end_outage()
        assert cli("bench", "safe", "--bench", served.file).status == 0
        assert RunFolder(Path("run")).was_shut_down()
    finally:
        guardian.kill()


def test_killing_the_command_that_relieved_a_guardian_leaves_another(served, cli):
    source = leave_a_guardian_at_work(served, cli)
    latch = Latch(load_bench(served.file).build().resources)
    session = latch.read().session
    with start_gridbench("bench", "safe", "--bench", served.file) as safe:
        wait_for(lambda: not latch.held_by(session), 200)
        safe.kill()
    time.sleep(1)  # for the first guardian to go
    source.end_outage()
    wait_for(lambda: latch.read().state == "off")
    wait_until_no_guardian(served)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_step_s_forked_child_does_not_keep_the_instruments_from_the_guardian(served):
    with start_gridbench("run", lab.sequence("forks"), "--bench", served.file) as runner:
        wait_for(Path("live").exists, 200)
        runner.kill()
    wait_for(lambda: served.state().is_off, 20)
    wait_until_no_guardian(served)


def test_bench_safe_is_not_held_up_by_a_mistake_that_has_no_part_in_switching_off(served, cli):
    table = toml_file.read_table(served.file) | {"sensors": {}, "nots": "x", "alarm_command": "mail"}
    table["limits"] |= {"power_pu": 110, "curent_pu": 1}
    served.bench.plant.relay_closed = True
    done = cli("bench", "safe", "--bench", write_toml(served.file, table))
    assert (done.status, served.state().is_off, "nots" in done.err) == (0, True, True)
    assert cli("bench", "clear", "--bench", served.file).status == 2


def test_a_schedule_keeps_the_pc_awake_between_its_jobs(served, cli, monkeypatch):
    seen = []

    @contextlib.contextmanager
    def awake(warn):
        seen.append("awake")
        yield

    def serve(scheduler):
        seen.append("serving")
        raise KeyboardInterrupt

    monkeypatch.setattr("harness.cli.schedule.staying_awake", awake)
    monkeypatch.setattr("harness.cli.schedule.Scheduler.serve", serve)
    cli("schedule", lab.schedule(served, "brief"))
    assert seen == ["awake", "serving"]
