from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness.benches.file import load_bench
from harness.scheduling import scheduler
from harness.scheduling.file import Job, Schedule
from harness.scheduling.scheduler import Scheduler, read_history
from harness.storage.journal import append_event
from instruments.errors import BenchFault
from tests.support.served_bench import QUICK_SCAN, write_toml

JOB = {"name": "nightly", "cron": "30 2 * * *", "sequence": "aemo", "bench": "virtual"}


class Night:
    """A scheduler on a made-up clock, whose runs only take time."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now = folder, datetime(2026, 1, 1, tzinfo=UTC)
        self.takes, self.outcome = timedelta(minutes=1), "pass"
        monkeypatch.setattr(scheduler, "launch", self.launch)
        monkeypatch.setattr(scheduler, "write_index", lambda *arguments: None)

    def launch(self, job, beside, out, tolerant_schedule):
        out.mkdir()
        self.now += self.takes
        return {"outcome": self.outcome} | ({"error": "it broke"} if self.outcome == "fault" else {})

    def start(self, jobs, **keys):
        schedule = Schedule(time_zone="Europe/Berlin", jobs=jobs, **keys)
        self.scheduler = Scheduler(schedule, self.folder, lambda text: None, lambda: self.now)

    def pass_until(self, *moment):
        while self.now < datetime(*moment, tzinfo=UTC):
            self.scheduler.run_due()
            self.now += timedelta(minutes=1)
        return [
            (entry["job"], entry["due"][5:], entry["outcome"]) for entry in read_history(self.folder / "runs")
        ]


@pytest.fixture
def night(tmp_path, monkeypatch):
    return Night(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("month", "day", "times"),
    [
        (3, 28, ["03-28T02:30:00+01:00", "03-29T03:00:00+02:00", "03-30T02:30:00+02:00"]),
        (10, 24, ["10-24T02:30:00+02:00", "10-25T02:30:00+02:00", "10-26T02:30:00+01:00"]),
    ],
)
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_run(night, month, day, times):
    night.now = datetime(2026, month, day, tzinfo=UTC)
    night.start([JOB])
    assert [due for _, due, _ in night.pass_until(2026, month, day + 2, 12)] == times


@pytest.mark.parametrize(("minutes", "second"), [(5, "pass"), (15, "missed")])
def test_an_overlapping_run_waits_for_the_grace_period_only(night, minutes, second):
    night.takes = timedelta(minutes=minutes)
    night.start([JOB, JOB | {"name": "other"}])
    assert [outcome for *_, outcome in night.pass_until(2026, 1, 1, 12)] == ["pass", second]


def test_a_restart_neither_repeats_a_run_nor_catches_up(night):
    night.start([JOB])
    night.pass_until(2026, 1, 1, 1, 33)
    night.start([JOB])
    assert len(night.pass_until(2026, 1, 1, 12)) == 1
    night.now += timedelta(days=3)
    night.start([JOB])
    assert [(due[:5], outcome) for _, due, outcome in night.pass_until(2026, 1, 5, 12)] == [
        ("01-01", "pass"),
        ("01-02", "missed"),
        ("01-05", "pass"),
    ]


@pytest.mark.parametrize(("minutes_late", "day"), [(3, 2), (11, 3)])
def test_the_time_that_is_announced_is_the_time_that_runs(night, minutes_late, day):
    night.start([JOB])
    night.pass_until(2026, 1, 1, 12)
    night.now = datetime(2026, 1, 2, 1, 30 + minutes_late, tzinfo=UTC)
    night.start([JOB])
    announced = night.scheduler.next_due(Job(**JOB), night.now)
    assert announced == datetime(2026, 1, day, 1, 30, tzinfo=UTC)
    ran = [due for _, due, outcome in night.pass_until(2026, 1, 3, 12) if outcome == "pass"]
    assert ran[1] == f"01-0{day}T02:30:00+01:00"


def test_a_dry_run_says_that_a_late_job_would_start_at_once(cli):
    due = (datetime.now(UTC) - timedelta(minutes=3)).replace(second=0, microsecond=0)
    job = JOB | {"cron": f"{due.minute} {due.hour} * * *"}
    yesterday = {"job": "nightly", "due": (due - timedelta(days=1)).isoformat(), "folder": None}
    Path("runs").mkdir()
    Path("runs/schedule.jsonl").write_text("{}\n", encoding="utf-8")
    append_event(Path("runs/schedule.jsonl"), "job", format_version=1, outcome="pass", **yesterday)
    arguments = "schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--dry-run"
    assert cli(*arguments, "--json").json["next"] == {"nightly": due.isoformat()}
    assert "STARTS AT ONCE" in cli(*arguments).out


def test_a_fault_stops_the_schedule(night):
    night.outcome = "fault"
    night.start([JOB])
    with pytest.raises(BenchFault, match="it broke"):
        night.pass_until(2026, 1, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time_zone": "Berlin"}, "not a time zone"),
        ({"jobs": [JOB | {"cron": "61 * * * *"}]}, "jobs[1].cron"),
        ({"jobs": [JOB | {"cron": "0 0 30 2 *"}]}, "names no time"),
        ({"jobs": [JOB, JOB]}, "a name of its own"),
        ({"jobs": [JOB | {"bench": "manual.toml"}]}, "needs an operator (for contactor)"),
    ],
)
def test_a_schedule_that_could_not_run_is_refused(cli, change, message):
    virtual = load_bench("virtual")
    tables = virtual.simulation.planned_tables() | {"contactor": {"driver": "manual-contactor"}}
    write_toml(Path("manual.toml"), virtual.served(tables))
    refused = cli("schedule", write_toml(Path("s.toml"), {"time_zone": "UTC", "jobs": [JOB]} | change))
    assert refused.status == 2
    assert message in refused.err


def test_a_job_runs_and_is_indexed(cli):
    Path("lab").mkdir()
    write_toml(Path("lab/quick.toml"), {"steps": [QUICK_SCAN]})
    job = JOB | {"name": "<b>$x$", "sequence": "quick.toml", "device": "gfm-weak"}
    ended = cli("schedule", write_toml(Path("lab/s.toml"), {"time_zone": "UTC", "jobs": [job]}), "--once")
    assert ended.status == 1, ended.err
    (entry,) = read_history(Path("lab/runs"))
    assert entry["checks"][0]["margin_db"] == pytest.approx(-9.3, abs=0.5)
    index = Path("lab/runs/index.html").read_text(encoding="utf-8")
    assert f'href="{entry["folder"]}/report.html"' in index
    assert "&lt;b&gt;$x$" in index
    assert "<img" in index
