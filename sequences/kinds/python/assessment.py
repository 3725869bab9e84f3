"""What a user's own step shows: how it ended, what it returned, and its captures."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from analysis.judging.checks import Check, Verdict
from analysis.judging.codes import Requirement
from sequences.findings import Evidence, Findings
from sequences.kinds.plots import whole_capture
from sequences.kinds.python.procedure import Ending
from sequences.section import Part, Text

MOST_PLOTS = 6


@dataclass(frozen=True, eq=False)
class CustomFindings(Findings):
    evidence: Evidence[Requirement]
    ending: Ending

    @cached_property
    def checks(self) -> Sequence[Check]:
        outcomes: list[tuple[str, Verdict, str | None]] = [
            ("assert", "fail", self.ending.failed),
            ("end", "inconclusive", self.ending.unfinished),
        ]
        return [
            Check(self.evidence.name, name, "time", verdict, None, None, reason)
            for name, verdict, reason in outcomes
            if reason is not None
        ]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        if self.ending.returned is not None:
            yield Text("The step returned:")
            yield Text(json.dumps(self.ending.returned, indent=1), "verbatim")
        drawn = [each for each in self.evidence.recordings[:MOST_PLOTS] if len(each.samples)]
        yield from (whole_capture(recording, self.evidence.rating) for recording in drawn)
        if left := len(self.evidence.recordings) - len(drawn):
            yield Text(f"Captures of this step that are in the run folder, and not drawn: {left}.", "note")

    def as_whole_result(self, name: str, kind: str) -> None:
        return None

    def to_dict(self) -> dict[str, Any]:
        return {"details": self.evidence.details}


def assess(evidence: Evidence[Requirement]) -> CustomFindings:
    return CustomFindings(evidence, Ending.model_validate(evidence.details))
