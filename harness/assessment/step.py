"""What became of one step of a run, or of one set of files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from analysis.judging.checks import Check, Verdict, overall
from harness.assessment.tracked import Tracked, tracked_in
from harness.storage.json_text import plain
from harness.storage.run_folder import StepRecord
from sequences.findings import Figure, Findings
from sequences.kind import Kind


@dataclass(frozen=True, eq=False)
class Assessment:
    """It has findings or a problem."""

    name: str
    of_kind: Kind
    checks: tuple[Check, ...]
    findings: Findings | None
    problem: str = ""
    record: StepRecord | None = None

    @property
    def kind(self) -> str:
        return self.of_kind.name

    @property
    def verdict(self) -> Verdict | None:
        return overall(self.checks)

    @property
    def not_tested(self) -> str | None:
        """Why the bench could not do it, or that the run ended before it."""
        match self.record:
            case StepRecord(status="not tested", error=reason):
                return reason
            case StepRecord(status="not run"):
                return "the run ended before this step"
        return None

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.findings and self.findings.doubts)

    @property
    def _figures(self) -> Mapping[str, Figure]:
        return self.findings.figures if self.findings else {}

    def tracked(self) -> list[Tracked]:
        return tracked_in([plain(self._figures_dict() | self.heading_dict())])

    def _figures_dict(self) -> dict[str, Any]:
        return {"figures": {name: figure.to_dict() for name, figure in self._figures.items()}}

    def findings_dict(self) -> dict[str, Any]:
        if self.findings is None:
            return {}
        if self.record and self.record.parameters:
            return self._figures_dict()  # A map has thousands of steps.
        return self.findings.to_dict() | self._figures_dict()

    def heading_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "status": self.record.status if self.record else "done",
            "problem": self.problem or None,
            "checks": self.checks,
            "tracking": {
                name: {"title": each.title, "worse": each.worse, "repeatability": each.reading.repeatability}
                for name, each in self._figures.items()
            },
        }
