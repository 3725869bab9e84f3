"""Where a sequence passes, over a grid of the device's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from analysis.judging.checks import Verdict, overall
from harness.assessment.step import Assessment
from harness.storage.evidence.manifest import point_suffix


@dataclass(frozen=True, eq=False)
class MapPoint:
    parameters: dict[str, float]
    steps: Sequence[Assessment]

    @property
    def verdict(self) -> Verdict | None:
        return overall([check for step in self.steps for check in step.checks])

    def reasons(self, verdict: Verdict) -> dict[str, str]:
        """For each step with this verdict, by its name in the sequence: the first check that gave it."""
        return {
            step.name.removesuffix(point_suffix(self.parameters)): next(
                check.reason for check in step.checks if check.verdict == verdict
            )
            for step in self.steps
            if step.verdict == verdict
        }

    @property
    def to_blame(self) -> dict[str, str]:
        return self.reasons("fail") or self.reasons("inconclusive")

    def to_dict(self) -> dict[str, Any]:
        return {
            "parameters": self.parameters,
            "verdict": self.verdict,
            "failed": self.reasons("fail"),
            "inconclusive": self.reasons("inconclusive"),
        }


@dataclass(frozen=True, eq=False)
class ParameterMap:
    points: Sequence[MapPoint]

    @classmethod
    def of(cls, steps: Sequence[Assessment]) -> "ParameterMap | None":
        by_point: dict[tuple[tuple[str, float], ...], list[Assessment]] = {}
        for step in steps:
            if step.record and step.record.parameters:
                by_point.setdefault(tuple(step.record.parameters.items()), []).append(step)
        points = [MapPoint(dict(point), by_point[point]) for point in sorted(by_point)]
        return cls(points) if points else None

    @property
    def values(self) -> dict[str, list[float]]:
        names = self.points[0].parameters
        return {name: sorted({point.parameters[name] for point in self.points}) for name in names}

    @property
    def summary(self) -> str:
        passed = sum(point.verdict == "pass" for point in self.points)
        return f"The sequence passes at {passed} of {len(self.points)} points of the map."

    def lines(self) -> list[str]:
        """For a terminal."""
        lines = []
        for point in self.points:
            where = point_suffix(point.parameters).strip(" []")
            blamed = f"; {', '.join(point.to_blame)}" if point.to_blame else ""
            lines.append(f"{where}: {(point.verdict or 'not judged').upper()}{blamed}")
        return [*lines, self.summary]

    def to_dict(self) -> dict[str, Any]:
        return {"parameters": self.values, "points": [point.to_dict() for point in self.points]}
