"""The names in a run folder, and the events in its journal."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from harness.storage.evidence.lab_record import LabRecord
from instruments.errors import FailureCause

FORMAT_VERSION = 2
MANIFEST = "run.json"
JOURNAL = "journal.jsonl"
INPUTS = "inputs"
CAPTURES = "captures"
RESULT = "result.json"
REPORT = "report.html"
LOG_SUFFIX = ".log.h5"
# The key in a capture's provenance that gives its run's format. The captures of format 1 have none.
RUN_FORMAT_KEY = "run_format"
STEP_EVENTS = ("step started", "step done", "step fault")

Event = dict[str, Any]


class _AnyEvent(BaseModel, strict=True):
    # SHA-256, by the file's path within the run.
    digests: dict[str, str] = {}


class _Connected(_AnyEvent):
    identities: dict[str, str]
    record: LabRecord | None = Field(None, strict=False)


class _Check(BaseModel, strict=True, extra="forbid"):
    name: str
    value: float | None
    at_least: float | None
    at_most: float | None
    unit: str


class _OfStep(_AnyEvent):
    step: int
    folder: str = ""
    error: str = ""
    checks: list[_Check] = []


class _StepDone(_OfStep):
    files: list[str]
    details: dict[str, Any]
    device_failure: str | None = None
    device_failure_cause: FailureCause | None = None
    bench_time_s: float


class _Fault(_AnyEvent):
    error: str


class _Shutdown(_AnyEvent):
    problems: list[str]
    bench_time_s: float = 0.0


_SHAPES: dict[str, type[_AnyEvent]] = {
    "connected": _Connected,
    "step started": _OfStep,
    "step done": _StepDone,
    "step fault": _OfStep,
    "check failed": _OfStep,
    "fault": _Fault,
    "shutdown": _Shutdown,
}


def is_run_event(event: Event, sealed: bool) -> bool:
    """A line with a digest was written by gridbench, so it may be of a kind that nothing here reads."""
    try:
        _SHAPES.get(event["event"], _AnyEvent).model_validate(event)
    except ValidationError:
        return False
    return sealed or event["event"] in _SHAPES
