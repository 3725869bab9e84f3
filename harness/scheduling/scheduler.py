"""Decides what runs when: one job at a time, late within the grace period, and never twice to catch up."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from analysis.errors import InputError
from harness.benches.custody import new_record
from harness.benches.file import load_bench
from harness.benches.lock import BenchBusy
from harness.benches.opening import open_recovery
from harness.benches.recovery import Latched
from harness.comparison.index import write_index
from harness.scheduling.end_command import EndCommands, JobEnd
from harness.scheduling.file import Job, Schedule
from harness.scheduling.launch import launch
from harness.storage.journal import append_event, read_events
from harness.storage.run_folder import new_run_path
from instruments.errors import BenchFault

# Version 1 had no latch, so its `unsafe` entries stand for one.
FORMAT_VERSION = 2
# Short enough to notice that the clock was set, or that the PC slept.
NAP_S = 1.0
_ENTRY_KEYS = {"format_version", "job", "due", "folder", "outcome"}


def read_history(out: Path) -> list[dict[str, Any]]:
    """One entry for each time that a job was due, as it last stood."""
    entries = {}
    for event in read_events(out / "schedule.jsonl"):
        if event.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{out}: format {event['format_version']} needs a newer gridbench")
        if event.keys() >= _ENTRY_KEYS:
            entries[event["job"], event["due"], event["folder"]] = event
    return list(entries.values())


class Scheduler:
    def __init__(
        self,
        schedule: Schedule,
        beside: Path,
        say: Callable[[str], None],
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.out = beside / schedule.out
        self._schedule, self._beside, self._say, self._clock = schedule, beside, say, clock
        self.end_commands = EndCommands(beside, self.out, say)
        self._tolerant_as = str(self.out.resolve()) if schedule.on_fault == "continue" else None
        last_due = {entry["job"]: datetime.fromisoformat(entry["due"]) for entry in read_history(self.out)}
        # For each job, the earliest time that has been neither served nor listed as missed.
        self._unserved = {
            job: schedule.next_time(job, last_due.get(job.name, clock())) for job in schedule.jobs
        }

    def next_due(self, job: Job, now: datetime) -> datetime:
        """The time that the job's next run serves. One that is not after `now` means at once."""
        too_late = now - timedelta(minutes=self._schedule.grace_minutes)
        due = self._unserved[job]
        if due < too_late:
            due = self._schedule.next_time(job, too_late)
        # Times that have all passed are served by one run.
        while (following := self._schedule.next_time(job, due)) <= now:
            due = following
        return due

    def serve(self) -> NoReturn:
        while True:
            self.run_due()
            time.sleep(NAP_S)

    def run_due(self) -> None:
        schedule = self._schedule
        while True:
            job, now = min(self._unserved, key=self._unserved.__getitem__), self._clock()
            unserved, due = self._unserved[job], self.next_due(job, now)
            if unserved < now - timedelta(minutes=schedule.grace_minutes):
                self._unserved[job] = due
                reason = f"It could not start in time, nor could any other before {schedule.local(due)}"
                self._end(job, unserved, None, outcome="missed", error=reason)
            elif due <= now:
                self._unserved[job] = schedule.next_time(job, due)
                self.run(job, due)
            else:
                return

    def check_benches(self) -> None:
        """At the start, so that a bench that a crash of the PC left on is switched off at once."""
        self._latch_after_version_1()
        for job in self._schedule.jobs:
            if latched := self._latch_of(job):
                raise latched

    def run(self, job: Job, due: datetime) -> dict[str, Any]:
        folder = new_run_path(self.out, job.name)
        self._note(job, due, folder.name, outcome="started")
        ended = launch(job, self._beside, folder, self._tolerant_as)
        latched = self._latch_of(job) if "error" in ended else None
        if latched and latched.record.was_unconfirmed:
            ended["outcome"] = "unsafe"
        self._end(job, due, folder.name, **ended)
        if latched:
            raise BenchFault(f"the schedule has stopped: {latched}")
        if (ended["outcome"], self._schedule.on_fault) == ("fault", "stop"):
            raise BenchFault(f"the schedule has stopped, since {job.name} ended in a fault: {ended['error']}")
        return {"job": job.name, "folder": folder, **ended}

    def _latch_of(self, job: Job) -> Latched | None:
        # A bench that is in use, or whose file is at fault, refuses the job when its time comes.
        with suppress(BenchBusy, InputError):
            definition = load_bench(job.bench, job.device, self._beside)
            if definition.simulation is None:
                try:
                    with open_recovery(definition, "schedule") as recovery:
                        recovery.refuse_if_latched(self._tolerant_as)
                except Latched as latched:
                    return latched
        return None

    def _latch_after_version_1(self) -> None:
        for last in read_history(self.out)[-1:]:
            job = next((job for job in self._schedule.jobs if job.name == last["job"]), None)
            if job and (last["format_version"], last["outcome"]) == (1, "unsafe"):
                definition = load_bench(job.bench, job.device, self._beside)
                if definition.simulation is None:
                    with open_recovery(definition, "schedule") as recovery:
                        recovery.latch.write(new_record(job.name).unconfirmed([last["error"]]))
                due = datetime.fromisoformat(last["due"])
                self._note(job, due, last["folder"], outcome="unsafe", error=last["error"])

    def _end(self, job: Job, due: datetime, folder: str | None, **facts: Any) -> None:
        self._note(job, due, folder, **facts)
        if job.end_command:
            ending = JobEnd(job.name, facts["outcome"], _summary(job, facts), self.out, folder)
            self.end_commands.start(job.end_command, job.end_command_timeout_s, ending)

    def _note(self, job: Job, due: datetime, folder: str | None, **facts: Any) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        when = self._schedule.local(due)
        entry = {"format_version": FORMAT_VERSION, "job": job.name, "due": when, "folder": folder, **facts}
        append_event(self.out / "schedule.jsonl", "job", **entry)
        self._say(f"{when} {_summary(job, facts)}")
        try:
            write_index(self.out, read_history(self.out))
        except (InputError, OSError) as error:
            self._say(f"The index was not written: {error}")


def _summary(job: Job, facts: dict[str, Any]) -> str:
    virtual = " (on a virtual bench)" if facts.get("virtual") else ""
    details = [facts.get("error", ""), *facts.get("remarks", ())]
    return " ".join(filter(None, [f"{job.name}: {facts['outcome']}{virtual}.", *details]))
