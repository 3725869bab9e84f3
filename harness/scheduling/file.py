"""Reads a schedule, and refuses one that could not run unattended."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from analysis.errors import InputError
from analysis.settings import Settings
from harness.benches.file import load_bench
from harness.configuration import toml_file
from harness.runs.plan import plan_steps
from harness.runs.routine import Routine
from harness.runs.sequence_file import load_sequence
from harness.scheduling.end_command import program_of
from harness.storage.evidence.lab_record import Particulars


def _cron(expression: str) -> str:
    if len(expression.split()) != 5:
        raise ValueError("a cron expression has five fields: minute, hour, day, month, weekday")
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{expression!r} names no time: {error}") from error
    return expression


def _time_zone(name: str) -> str:
    known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        raise ValueError(f"{name!r} is not a time zone's name, such as Europe/Berlin or America/Chicago")
    return known[name.lower()]


class Job(Settings):
    name: str = Field(min_length=1)
    cron: Annotated[str, AfterValidator(_cron)]
    sequence: str
    bench: str
    device: str | None = None
    record: Particulars = Particulars()
    baseline: str | None = None
    baseline_tolerances: tuple[str, ...] = ()
    # A program and its arguments.
    end_command: tuple[str, ...] = ()
    end_command_timeout_s: float = Field(60.0, gt=0, le=3600)


class Schedule(Settings):
    time_zone: Annotated[str, AfterValidator(_time_zone)]
    out: str = "runs"
    # How late a run may still start. Nobody expects the bench to come on hours after its time.
    grace_minutes: float = Field(10.0, ge=0.5, le=24 * 60)
    on_fault: Literal["stop", "continue"] = "stop"
    jobs: tuple[Job, ...] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({job.name for job in self.jobs}) < len(self.jobs):
            raise ValueError("each job needs a name of its own")
        return self

    def next_time(self, job: Job, after: datetime) -> datetime:
        """In UTC, where the hour that a clock change repeats still compares correctly."""
        return next(CronSim(job.cron, after.astimezone(ZoneInfo(self.time_zone)))).astimezone(UTC)

    def local(self, moment: datetime) -> str:
        return moment.astimezone(ZoneInfo(self.time_zone)).isoformat(timespec="seconds")


def load_schedule(path: Path) -> Schedule:
    schedule = toml_file.load(Schedule, path)
    for job in schedule.jobs:
        try:
            _check(job, path.parent)
        except InputError as error:
            raise InputError(f"{path}: job {job.name!r}: {error}") from error
    return schedule


def _check(job: Job, beside: Path) -> None:
    planned_times_s(job, beside)
    if job.end_command:
        program_of(job.end_command, beside)
    if job.baseline is not None or job.baseline_tolerances:
        sequence, definition = load_sequence(job.sequence, beside), load_bench(job.bench, job.device, beside)
        baseline = None if job.baseline is None else beside / job.baseline
        Routine.of(sequence, definition, baseline=baseline, tolerances=job.baseline_tolerances)


def planned_times_s(job: Job, beside: Path) -> list[float]:
    definition = load_bench(job.bench, job.device, beside)
    if manual := definition.build().manual_instruments:
        raise InputError(
            f"the bench needs an operator (for {', '.join(manual)}), so it cannot run unattended"
        )
    plans = plan_steps(load_sequence(job.sequence, beside), definition)
    return [plan.bench_time_s + plan.most_waiting_s for plan in plans]
