"""What an index knows of each run in a folder. It reads run.json and result.json, and nothing else."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from analysis.errors import InputError
from harness.assessment.result import FORMAT_VERSION
from harness.assessment.tracked import Key, Tracked, tracked_in
from harness.storage.evidence.layout import CAPTURES, JOURNAL, MANIFEST, REPORT, RESULT
from harness.storage.evidence.manifest import Manifest, Provenance, read_manifest
from harness.storage.evidence.seals import is_intact

# What a file of the wrong shape raises.
_DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError)
# A result of format 1 has no checksum to vouch for its numbers.
_VALUES = TypeAdapter(tuple[Tracked, ...], config=ConfigDict(allow_inf_nan=False))


@dataclass(frozen=True)
class Listed:
    # From the index, with forward slashes. None for a scheduled job that made no folder.
    folder: str | None
    outcome: str
    started: datetime | None = None
    # The scheduled job, the pytest test, or else the sequence.
    test: str = ""
    provenance: Provenance | None = None
    firmware: str = ""
    # That of the last run in its series which gave one, if it was another.
    firmware_before: str = ""
    qualification: str = ""
    details: tuple[str, ...] = ()
    # About the record. They are shown however many details there are.
    warnings: tuple[str, ...] = ()
    values: tuple[Tracked, ...] = ()
    regressed: frozenset[Key] = field(default_factory=frozenset)
    has_report: bool = False

    @property
    def series(self) -> tuple[str, ...] | None:
        """Runs of one test, on one unit and one bench, make a trend."""
        if (origin := self.provenance) is None:
            return None
        bench = origin.bench + " (virtual)" * origin.virtual
        return self.test, bench, origin.record.stated("serial_number"), repr(origin.rating)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{key: getattr(self, key) for key in ("folder", "outcome", "test", "details", "warnings")},
            "started": self.started and self.started.isoformat(),
            "firmware": self.firmware or None,
            "firmware_changed": bool(self.firmware_before),
        }


def _run_folders(top: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(top):
        if {MANIFEST, JOURNAL} & set(files) or (RESULT in files and CAPTURES in inner):
            inner.clear()
            yield Path(folder)
        inner[:] = sorted(name for name in inner if not name.startswith("."))


def _read(path: Path, name: str) -> Listed:
    listed = Listed(name, "unfinished", has_report=(path / REPORT).is_file())
    try:
        manifest = read_manifest(path)
        origin = manifest.provenance
        listed = replace(
            listed,
            started=_moment(origin.started),
            test=origin.record.test or origin.sequence,
            provenance=origin,
            firmware=origin.record.stated("firmware"),
        )
        return _with_result(listed, manifest, json.loads((path / RESULT).read_bytes()))
    except FileNotFoundError:
        return replace(listed, details=(f"It has no {RESULT}: it is still running, or was cut off.",))
    except InputError as error:
        return replace(listed, outcome="damaged", details=(str(error),))
    except _DAMAGE:
        advice = f"{RESULT} cannot be read: `gridbench report` writes it afresh"
        problem = advice if listed.provenance else f"{MANIFEST} cannot be read"
        return replace(listed, outcome="damaged", details=(problem,))


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.astimezone()


def _with_result(listed: Listed, manifest: Manifest, result: Mapping[str, Any]) -> Listed:
    if result["format_version"] > FORMAT_VERSION:
        raise InputError(f"{RESULT}: format {result['format_version']} needs a newer gridbench")
    if (manifest.format_version > 1 or "checksum" in result) and not is_intact(result):
        raise InputError(f"{RESULT} was changed: `gridbench report` writes it afresh")
    # The journal may mark a run as virtual, too.
    if (
        Provenance.model_validate(result["provenance"] | {"virtual": manifest.provenance.virtual})
        != manifest.provenance
    ):
        raise InputError(f"{RESULT} and {MANIFEST} do not describe the same run")
    for change in result.get("changes", ()):
        raise InputError(f"It is not as it was recorded: {change}")
    against, record = result.get("baseline") or {}, result.get("record") or {}
    unmet = [
        f"{step['name']}: {check['element']}, {check['verdict']}"
        for step in result["steps"]
        for check in step["checks"]
        if check["verdict"] != "pass"
    ]
    values = _VALUES.validate_python(
        [vars(each) for each in tracked_in(result["steps"]) if each.value is not None]
    )
    return replace(
        listed,
        outcome=outcome_of(result),
        firmware=str(record.get("firmware") or listed.firmware),
        qualification=str(result.get("headline", "")).partition(" (")[2].removesuffix(")"),
        details=tuple(map(str, [*result["faults"], *against.get("findings", ()), *unmet])),
        warnings=tuple(map(str, record.get("remarks", ()))),
        values=values,
        regressed=frozenset(
            (each["step"], each["name"]) for each in against.get("values", ()) if each["change"] == "worse"
        ),
    )


def outcome_of(result: Mapping[str, Any]) -> str:
    """One word for a result's JSON: its verdict, `done`, `regression` or `unsafe`."""
    if not result.get("was_shut_down", True):
        return "unsafe"
    verdict, against = str(result["verdict"] or "done"), (result.get("baseline") or {}).get("verdict", "pass")
    if verdict == "fail" or against == "pass":
        return verdict
    return "regression" if against == "fail" else "inconclusive"


def _scheduled(run: Listed | None, entry: Mapping[str, Any]) -> Listed:
    """A schedule knows the job's name, and how a run ended that left no result."""
    outcome, error = str(entry["outcome"]), (str(entry["error"]),) if entry.get("error") else ()
    if run is None:
        run = Listed(None, outcome, details=("Its folder is no longer here.",) * ("checks" in entry))
    elif run.outcome == "unfinished" or (error and run.outcome != "damaged"):
        run = replace(run, outcome=outcome)
    try:
        started = run.started or _moment(entry["due"])
    except _DAMAGE:
        started = None
    return replace(
        run, test=str(entry["job"]), started=started, details=tuple(dict.fromkeys((*error, *run.details)))
    )


def _with_firmware_changes(runs: Iterable[Listed]) -> Iterator[Listed]:
    latest: dict[tuple[str, ...], str] = {}
    for run in runs:
        if run.series and run.firmware:
            before, latest[run.series] = latest.get(run.series, run.firmware), run.firmware
            run = replace(run, firmware_before=before if before != run.firmware else "")
        yield run


def list_runs(top: Path, history: Iterable[Mapping[str, Any]] = ()) -> list[Listed]:
    """Oldest first. `history` is that of a schedule whose folder this is."""
    found = {
        name: _read(path, name) for path in _run_folders(top) for name in [path.relative_to(top).as_posix()]
    }
    runs = [_scheduled(found.pop(str(entry["folder"]), None), entry) for entry in history]
    runs += found.values()
    # One whose date is lost comes last, and so stands at the top of the page.
    runs.sort(key=lambda run: (run.started.timestamp() if run.started else math.inf, run.folder or ""))
    return list(_with_firmware_changes(runs))
