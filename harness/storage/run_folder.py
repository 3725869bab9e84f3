"""A run folder: what was run, the journal of its steps, and their captures."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from analysis.errors import InputError
from analysis.judging.checks import Measurement
from analysis.signals.recording import Recording
from harness.storage.capture_file import open_capture
from harness.storage.evidence.audit import Change, Record, file_digest
from harness.storage.evidence.cross_check import cross_check
from harness.storage.evidence.lab_record import LabRecord
from harness.storage.evidence.layout import (
    CAPTURES,
    INPUTS,
    JOURNAL,
    LOG_SUFFIX,
    MANIFEST,
    STEP_EVENTS,
    Event,
)
from harness.storage.evidence.manifest import Manifest, Provenance, StepEntry, read_manifest
from harness.storage.history import ended_off, failures_cut_short, faults_in, measurements_in
from harness.storage.journal import append_event
from harness.storage.json_text import to_json
from instruments.errors import FailureCause
from instruments.roles import any_virtual
from sequences.procedure import Notes

__all__ = ["MANIFEST", "Manifest", "Provenance", "RunFolder", "StepEntry", "StepRecord"]


@dataclass(frozen=True)
class StepRecord:
    """One planned step, and its latest attempt. Only a step that is `done` may be judged."""

    index: int
    name: str
    kind: str
    status: Literal["done", "changed", "fault", "not run", "not tested"]
    code: dict[str, Any] | None
    requirement: dict[str, Any] | None
    settings: dict[str, Any]  # the procedure's fields
    captures: tuple[Path, ...] = ()
    logs: tuple[Path, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # what the procedure returned
    measurements: tuple[Measurement, ...] = ()  # what it gave to rig.check
    earlier_failures: tuple[Measurement, ...] = ()  # in attempts that were cut short
    device_failure: str | None = None  # why the device was disconnected in an event: the step fails
    device_failure_cause: FailureCause | None = None
    error: str = ""
    bench_time_s: float = 0.0
    parameters: dict[str, float] = field(default_factory=dict)  # of the device, at a point of a map

    def recordings(self) -> list[Recording]:
        return [open_capture(path) for path in self.captures]


@dataclass(frozen=True)
class Sitting:
    """One session at the bench: from the run's start, or a resumption, to its last line in the journal."""

    started: str
    ended: str
    has_shutdown: bool
    identities: dict[str, str]
    record: LabRecord


def file_name(text: str) -> str:
    """A user's name, made harmless as part of a file name on any system."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:40] or "unnamed"


def new_run_path(parent: Path, name: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{file_name(name)}"
    path, number = parent / stem, 1
    while path.exists():
        number += 1
        path = parent / f"{stem}-{number}"
    return path


def refuse_if_used(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        hint = "use --resume to continue it, or name" if (path / MANIFEST).exists() else "name"
        raise InputError(f"{path} is not empty, and nothing is overwritten: {hint} a new folder")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # A user's step may change the working folder, and the guardian has its own.
        self._home = path.absolute()
        self.journal = self._home / JOURNAL
        self.manifest = read_manifest(path)
        self.provenance = self.manifest.provenance
        connections = [event["identities"] for event in self._events() if event["event"] == "connected"]
        if any(any_virtual(*each.values()) for each in (self.provenance.identities, *connections)):
            self.provenance = self.provenance.model_copy(update={"virtual": True})

    @classmethod
    def create(cls, path: Path, manifest: Manifest, inputs: Mapping[str, bytes]) -> Self:
        """`inputs` are the files that were run, by the names under which they are kept."""
        refuse_if_used(path)
        (path / INPUTS).mkdir(parents=True)
        draft = f"{MANIFEST}.part"
        contents = {f"{INPUTS}/{name}": content for name, content in inputs.items()}
        contents[draft] = to_json(manifest.model_dump(), indent=1).encode()
        for name, content in contents.items():
            with (path / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        digests = {MANIFEST if name == draft else name: file_digest(path / name) for name in contents}
        append_event(path / JOURNAL, "created", digests=digests)
        # It is a run folder only once it is whole.
        (path / draft).rename(path / MANIFEST)
        return cls(path)

    def log(self, event: str, **facts: Any) -> None:
        append_event(self.journal, event, **facts)

    def begin_session(self, **facts: Any) -> None:
        """The captures of a step that was killed get their digests now."""
        record = Record(self._home)
        cut_off = record.attempts_cut_off()
        left = [path for path in record.captures_with_no_digest() if record.name_of(path.parent) in cut_off]
        self.log("connected", **facts, digests=self._digests(left))

    def begin_step(self, index: int) -> Path:
        """A new folder for this attempt's captures. Earlier attempts keep theirs."""
        stem = f"{index + 1:03}-{file_name(self.manifest.steps[index].name)}"
        folder, attempt = self._home / CAPTURES / stem, 1
        while folder.exists():
            attempt += 1
            folder = folder.with_name(f"{stem}.{attempt}")
        folder.parent.mkdir(exist_ok=True)  # but never the run's own folder, if that has been moved
        folder.mkdir()
        self.log("step started", step=index, folder=folder.relative_to(self._home).as_posix())
        return folder

    def finish_step(
        self,
        index: int,
        files: Sequence[Path],
        details: Mapping[str, Any] | Notes | None,
        bench_time_s: float,
        checks: Sequence[Measurement] = (),
        device_failure: str | None = None,
        cause: FailureCause | None = None,
    ) -> StepRecord:
        digests = self._digests(files)
        facts = {"step": index, "files": list(digests), "details": dict(details or {}), "checks": checks}
        facts |= {"bench_time_s": bench_time_s, "digests": digests}
        facts |= {"device_failure": device_failure, "device_failure_cause": cause}
        self.log("step done", **facts)
        return self._record(index, {"event": "step done", **json.loads(to_json(facts))}, ())

    def fail_step(
        self,
        index: int,
        files: Sequence[Path],
        error: str,
        checks: Sequence[Measurement],
        bench_time_s: float = 0.0,
    ) -> StepRecord:
        digests = self._digests(filter(Path.exists, files))
        self.log(
            "step fault", step=index, error=error, checks=checks, digests=digests, bench_time_s=bench_time_s
        )
        return self._record(index, {"event": "step fault", "error": error, "bench_time_s": bench_time_s}, ())

    def adopt_step(
        self, index: int, events: Sequence[Event], files: Mapping[str, bytes]
    ) -> tuple[StepRecord, Path]:
        """Takes the journal and the captures of a run of this one step. Gives the step and its folder."""
        folder = self.begin_step(index)
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

        def moved(name: str) -> str:
            return (folder / Path(name).name).relative_to(self._home).as_posix()

        facts: Event = {}
        for event in (each for each in events if each["event"] not in ("created", "step started")):
            facts = {key: fact for key, fact in event.items() if key not in ("time", "digest")}
            facts["step"] = index
            if "files" in facts:
                facts["files"] = list(map(moved, facts["files"]))
            if "digests" in facts:
                facts["digests"] = {moved(name): digest for name, digest in facts["digests"].items()}
            self.log(**facts)
        return self._record(index, facts, ()), folder

    def note_failure(self, index: int, check: Measurement) -> None:
        """At once, or a kill and a resume would hide it."""
        self.log("check failed", step=index, checks=[check])

    def _digests(self, files: Iterable[Path]) -> dict[str, str]:
        return {path.relative_to(self._home).as_posix(): file_digest(path) for path in files}

    def _events(self) -> list[Event]:
        return Record(self._home).events

    def changes(self) -> list[Change]:
        """How the folder differs from what was recorded. This reads every capture."""
        record = Record(self._home)
        found = [*record.changes(), *(() if record.has_digests else cross_check(record, self.manifest))]
        return list(dict.fromkeys(found))

    def digest(self) -> str | None:
        """Stands for all that has been recorded so far. A run of format 1 has none."""
        record = Record(self._home)
        return record.chain[-1] if record.has_digests and record.chain else None

    def steps(self, changes: Sequence[Change] | None = None) -> list[StepRecord]:
        """Give `changes()` if it is at hand."""
        changes = self.changes() if changes is None else changes
        events = self._events()
        latest = {event["step"]: event for event in events if event["event"] in STEP_EVENTS}
        failures = failures_cut_short(events)
        return [
            replace(
                self._record(index, latest.get(index), changes),
                earlier_failures=tuple(failures.get(index, ())),
            )
            for index in range(len(self.manifest.steps))
        ]

    def steps_to_resume(self) -> list[int]:
        """A step that was done is never repeated, whatever has become of its captures."""
        if self.manifest.format_version == 1:
            raise InputError(
                f"{self.path} cannot be resumed: it is of format 1, which has no digests, so its finished "
                "steps could not be vouched for. It still opens. Run the remaining steps into a new folder"
            )
        for change in self.changes():
            if change.spoils == "run":
                raise InputError(
                    f"{self.path} cannot be resumed, since it is not as it was recorded: {change}"
                )
        return [step.index for step in self.steps(()) if step.status not in ("done", "not tested")]

    def _record(self, index: int, event: Event | None, changes: Sequence[Change]) -> StepRecord:
        entry = self.manifest.steps[index]
        record = StepRecord(
            index, entry.name, entry.kind, "not run", entry.code, entry.requirement, entry.settings
        )
        record = replace(record, parameters=entry.parameters)
        if entry.not_tested:
            return replace(record, status="not tested", error=entry.not_tested)
        if event is None:
            return record
        record = replace(record, bench_time_s=event.get("bench_time_s", 0.0))
        if event["event"] != "step done":
            return replace(record, status="fault", error=event.get("error", "the run was cut off"))
        for change in changes:
            if change.spoils == "run" or (change.spoils == "step" and change.file in event["files"]):
                return replace(record, status="changed", error=str(change))
        return replace(
            record,
            status="done",
            captures=tuple(self.path / name for name in event["files"] if not name.endswith(LOG_SUFFIX)),
            logs=tuple(self.path / name for name in event["files"] if name.endswith(LOG_SUFFIX)),
            details=event["details"],
            measurements=measurements_in(event),
            device_failure=event.get("device_failure"),
            device_failure_cause=event.get("device_failure_cause"),
        )

    def bench_time_s(self) -> float:
        """Of every session, power-up and trimming included."""
        shutdowns = (event for event in self._events() if event["event"] == "shutdown")
        return float(sum(event.get("bench_time_s", 0.0) for event in shutdowns))

    def was_shut_down(self) -> bool:
        """Whether the last session ended with a shutdown that was confirmed."""
        return ended_off(self._sessions()[-1])

    def faults(self) -> list[str]:
        """What went wrong since the run was last started or resumed."""
        return faults_in(self._sessions()[-1])

    def earlier_faults(self) -> list[str]:
        """What went wrong before that."""
        return [fault for session in self._sessions()[:-1] for fault in faults_in(session)]

    def sittings(self) -> tuple[Sitting, ...]:
        first, sittings = self.provenance, []
        for number, events in enumerate(self._sessions()):
            opening, last = (events[0], events[-1]) if events else ({}, {})
            started = str(opening.get("time", "")) if number else first.started
            sittings.append(
                Sitting(
                    started,
                    str(last.get("time", started)),
                    any(event["event"] == "shutdown" for event in events),
                    first.identities,
                    LabRecord.model_validate(opening.get("record") or first.record),
                )
            )
        return tuple(sittings)

    def _sessions(self) -> list[list[Event]]:
        sessions: list[list[Event]] = []
        for event in self._events():
            if event["event"] == "connected":
                sessions.append([])
            if sessions:
                sessions[-1].append(event)
        return sessions or [[]]
