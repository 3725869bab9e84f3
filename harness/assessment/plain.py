"""A step with no analysis of its own, such as a user's Python function."""

from dataclasses import dataclass
from typing import Any

from analysis.checks import Check
from harness.run_folder import RunFolder, StepRecord


@dataclass(frozen=True)
class PlainFindings:
    details: dict[str, Any]
    checks: tuple[Check, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"details": self.details}


def assess(folder: RunFolder, step: StepRecord) -> PlainFindings:
    if "failed" not in step.details:
        return PlainFindings(step.details, ())
    check = Check(step.name, "assert", "time", "fail", None, None, str(step.details["failed"]))
    return PlainFindings(step.details, (check,))
