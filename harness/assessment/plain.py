"""A step with no analysis of its own, such as a user's Python function."""

from dataclasses import dataclass, replace
from typing import Any

from analysis.judging.checks import Check, Verdict
from analysis.signals.recording import Recording
from harness.storage.run_folder import RunFolder, StepRecord

# What a step's details may say of it: the check's name, and its verdict.
_OUTCOMES: dict[str, tuple[str, Verdict]] = {
    "failed": ("assert", "fail"),
    "unfinished": ("end", "inconclusive"),
}


@dataclass(frozen=True)
class PlainFindings:
    details: dict[str, Any]
    checks: tuple[Check, ...]
    recordings: tuple[Recording, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"details": self.details}


def assess(folder: RunFolder, step: StepRecord) -> PlainFindings:
    checks = [measurement.judged(step.name) for measurement in step.measurements]
    checks += [
        Check(step.name, element, "time", verdict, None, None, str(step.details[key]))
        for key, (element, verdict) in _OUTCOMES.items()
        if key in step.details
    ]
    # The fault that cut that attempt short may have been the cause, so it is no proof of a fail either.
    checks += [
        replace(check, verdict="inconclusive", reason=f"in an attempt that was cut short, {check.reason}")
        for check in (failure.judged(step.name) for failure in step.earlier_failures)
    ]
    return PlainFindings(step.details, tuple(checks), tuple(step.recordings()))
