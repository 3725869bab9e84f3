"""Decides what runs when: one job at a time, late within the grace period, and never twice to catch up."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from analysis.errors import InputError
from harness.journal import append_event, read_events
from harness.run_folder import new_run_path
from harness.scheduling.file import Job, Schedule
from harness.scheduling.index import write_index
from harness.scheduling.launch import launch
from instruments.errors import BenchFault

FORMAT_VERSION = 1
# Short enough to notice that the clock was set, or that the PC slept.
NAP_S = 1.0


def read_history(out: Path) -> list[dict[str, Any]]:
    """One entry for each time that a job was due, as it last stood."""
    entries = {}
    for event in read_events(out / "schedule.jsonl"):
        if event["format_version"] > FORMAT_VERSION:
            raise InputError(f"{out}: format {event['format_version']} needs a newer gridbench")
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
        last_due = {entry["job"]: datetime.fromisoformat(entry["due"]) for entry in read_history(self.out)}
        self.due = {job: schedule.next_time(job, last_due.get(job.name, clock())) for job in schedule.jobs}

    def serve(self) -> NoReturn:
        while True:
            self.run_due()
            time.sleep(NAP_S)

    def run_due(self) -> None:
        schedule = self._schedule
        while True:
            job, now = min(self.due, key=self.due.__getitem__), self._clock()
            due, too_late = self.due[job], now - timedelta(minutes=schedule.grace_minutes)
            if due > now:
                return
            if due < too_late:
                self.due[job] = schedule.next_time(job, too_late)
                reason = f"It could not start in time, nor could any other up to {schedule.local(too_late)}"
                self._note(job, due, None, outcome="missed", error=reason)
                continue
            # Times that have all passed are served by one run.
            while self.due[job] <= now:
                due, self.due[job] = self.due[job], schedule.next_time(job, self.due[job])
            self.run(job, due)

    def run(self, job: Job, due: datetime) -> dict[str, Any]:
        folder = new_run_path(self.out, job.name)
        self._note(job, due, folder.name, outcome="started")
        ended = launch(job, self._beside, folder)
        self._note(job, due, folder.name, **ended)
        if ended["outcome"] == "unsafe" or (ended["outcome"], self._schedule.on_fault) == ("fault", "stop"):
            raise BenchFault(f"the schedule has stopped, since {job.name} ended in a fault: {ended['error']}")
        return {"job": job.name, "folder": folder, **ended}

    def _note(self, job: Job, due: datetime, folder: str | None, **facts: Any) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        when = self._schedule.local(due)
        entry = {"format_version": FORMAT_VERSION, "job": job.name, "due": when, "folder": folder, **facts}
        append_event(self.out / "schedule.jsonl", "job", **entry)
        self._say(f"{when} {job.name}: {facts['outcome']}. {facts.get('error', '')}".strip())
        write_index(self.out, read_history(self.out), self._schedule.time_zone)
