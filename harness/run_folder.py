"""A run folder: what was run, the journal of its steps, and their captures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from analysis.codes import Code, Requirement
from analysis.rating import Rating
from analysis.recording import Recording, SensorTolerances
from analysis.settings import Settings


class Provenance(Settings):
    format_version: int = 1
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
    details: dict[str, Any] = field(default_factory=dict)  # what the procedure returned
    error: str = ""
    bench_time_s: float = 0.0

    def recordings(self) -> list[Recording]:
        raise NotImplementedError


class RunFolder:
    path: Path
    provenance: Provenance

    def __init__(self, path: Path) -> None:
        raise NotImplementedError

    def steps(self) -> list[StepRecord]:
        raise NotImplementedError

    def faults(self) -> list[str]:
        """What went wrong outside any step, such as a shutdown that was not confirmed."""
        raise NotImplementedError
