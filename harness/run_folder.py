"""A run folder: what was run, the journal of its steps, and their captures."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from analysis.codes import Code, Requirement
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.recording import Recording, SensorTolerances
from analysis.settings import Settings
from harness.capture_file import open_capture
from harness.journal import append_event, read_events
from harness.json_text import CONVENTIONS, to_json
from harness.toml_file import validate

FORMAT_VERSION = 1
MANIFEST = "run.json"
LOG_SUFFIX = ".log.h5"


class Provenance(Settings):
    started: str
    sequence: str
    bench: str
    device: str
    notes: str = ""
    virtual: bool
    rating: Rating
    tolerances: SensorTolerances
    identities: dict[str, str]
    versions: dict[str, str]
    seeds: dict[str, int]


class StepEntry(Settings):
    """A step as the manifest keeps it, with the code that judges it."""

    name: str
    kind: str
    code: Code | None
    requirement: Requirement | None
    p_pu: float
    q_pu: float
    settings: dict[str, Any]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    conventions: str = CONVENTIONS
    provenance: Provenance
    # Digests of the bench and of the sequence, which a resumed run has to match.
    fingerprints: dict[str, str]
    steps: tuple[StepEntry, ...]


@dataclass(frozen=True)
class StepRecord:
    """One planned step, and its latest attempt. Only a step that is `done` may be judged."""

    index: int
    name: str
    kind: str
    status: Literal["done", "fault", "not run"]
    code: Code | None
    requirement: Requirement | None
    settings: dict[str, Any]  # the procedure's fields
    captures: tuple[Path, ...] = ()
    logs: tuple[Path, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # what the procedure returned
    error: str = ""
    bench_time_s: float = 0.0

    def recordings(self) -> list[Recording]:
        return [open_capture(path) for path in self.captures]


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
        self.journal = path / "journal.jsonl"
        try:
            stored = json.loads((path / MANIFEST).read_bytes())
            version = int(stored["format_version"])
        except FileNotFoundError:
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path / MANIFEST} is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: format {version} needs a newer gridbench")
        self.manifest = validate(Manifest, stored, path / MANIFEST)
        self.provenance = self.manifest.provenance

    @classmethod
    def create(cls, path: Path, manifest: Manifest, inputs: Mapping[str, bytes]) -> Self:
        """`inputs` are the files that were run, by the names under which they are kept."""
        refuse_if_used(path)
        (path / "inputs").mkdir(parents=True)
        for name, content in inputs.items():
            (path / "inputs" / name).write_bytes(content)
        draft = path / f"{MANIFEST}.part"
        with draft.open("x", encoding="utf-8") as file:
            file.write(to_json(manifest.model_dump(), indent=1))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path / MANIFEST)
        return cls(path)

    def log(self, event: str, **facts: Any) -> None:
        append_event(self.journal, event, **facts)

    def begin_step(self, index: int) -> Path:
        """A new folder for this attempt's captures. Earlier attempts keep theirs."""
        stem = f"{index + 1:03}-{file_name(self.manifest.steps[index].name)}"
        folder, attempt = self.path / "captures" / stem, 1
        while folder.exists():
            attempt += 1
            folder = folder.with_name(f"{stem}.{attempt}")
        folder.mkdir(parents=True)
        self.log("step started", step=index, folder=folder.relative_to(self.path).as_posix())
        return folder

    def finish_step(
        self, index: int, files: Sequence[Path], details: Mapping[str, Any], bench_time_s: float
    ) -> StepRecord:
        names = [path.relative_to(self.path).as_posix() for path in files]
        facts = {"step": index, "files": names, "details": details, "bench_time_s": bench_time_s}
        self.log("step done", **facts)
        return self._record(index, {"event": "step done", **json.loads(to_json(facts))})

    def steps(self) -> list[StepRecord]:
        latest = {event["step"]: event for event in read_events(self.journal) if "step" in event}
        return [self._record(index, latest.get(index)) for index in range(len(self.manifest.steps))]

    def _record(self, index: int, event: Mapping[str, Any] | None) -> StepRecord:
        entry = self.manifest.steps[index]
        record = StepRecord(
            index, entry.name, entry.kind, "not run", entry.code, entry.requirement, entry.settings
        )
        if event is None:
            return record
        if event["event"] != "step done":
            return replace(record, status="fault", error=event.get("error", "the run was cut off"))
        return replace(
            record,
            status="done",
            captures=tuple(self.path / name for name in event["files"] if not name.endswith(LOG_SUFFIX)),
            logs=tuple(self.path / name for name in event["files"] if name.endswith(LOG_SUFFIX)),
            details=event["details"],
            bench_time_s=event["bench_time_s"],
        )

    def bench_time_s(self) -> float:
        """Of every session, power-up and trimming included."""
        shutdowns = (event for event in read_events(self.journal) if event["event"] == "shutdown")
        return float(sum(event.get("bench_time_s", 0.0) for event in shutdowns))

    def was_shut_down(self) -> bool:
        """Whether the journal ends with a shutdown that was confirmed."""
        events = read_events(self.journal)
        return bool(events) and events[-1]["event"] == "shutdown" and not events[-1]["problems"]

    def faults(self) -> list[str]:
        """What went wrong outside any step since the run was last started or resumed."""
        faults: list[str] = []
        live = False
        for event in read_events(self.journal):
            if event["event"] == "connected":
                faults, live = [], True
            elif event["event"] == "fault":
                faults.append(event["error"])
            elif event["event"] == "shutdown":
                faults += [f"Shutdown was not confirmed: {problem}" for problem in event["problems"]]
                live = False
        return [*faults, "The journal records no shutdown"] if live else faults
