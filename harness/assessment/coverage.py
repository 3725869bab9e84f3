"""Which tests of a result judge each requirement of its codes, and which are missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from analysis.judging.checks import Check, overall
from analysis.judging.codes import Code, Confirmed, Requirement
from harness.assessment.step import Assessment
from sequences.findings import Prediction
from sequences.kind import find_kind, is_known


@dataclass(frozen=True, eq=False)
class Covered:
    """One requirement, with the checks of each test that it needs, by that test's title."""

    code: Code
    requirement: Requirement
    checks: dict[str, list[Check]]
    steps: Sequence[Assessment]

    @property
    def missing(self) -> list[str]:
        return [title for title, checks in self.checks.items() if not checks]

    @property
    def source(self) -> str:
        return self.requirement.source or self.code.source

    def left_out(self, check: Check) -> str | None:
        """Why the step that this check stands for was not tested, if it was not."""
        return next(
            (step.not_tested for step in self.steps if step.not_tested and check in step.checks), None
        )

    def to_dict(self) -> dict[str, Any]:
        requirement, made = self.requirement, [check for checks in self.checks.values() for check in checks]
        is_tested = not all(map(self.left_out, made))
        is_partial_pass = self.missing and overall(made) == "pass"
        return {
            "code": self.code.name,
            "requirement": requirement.title(),
            "clause": requirement.clause,
            "source": self.source,
            "confirmed": requirement.confirmed,
            "ours": requirement.our_values,
            "verdict": "not tested"
            if not is_tested
            else "inconclusive"
            if is_partial_pass
            else overall(made),
        }

    @property
    def predicted(self) -> Prediction | None:
        found = (
            step.findings.prediction(self.code, self.requirement) for step in self.steps if step.findings
        )
        return next(filter(None, found), None)

    @property
    def disagreement(self) -> str | None:
        verdicts = {title: overall(checks) for title, checks in self.checks.items()}
        if not {"pass", "fail"} <= set(verdicts.values()):
            return None
        said = " and ".join(f"the {title} gives {verdict}" for title, verdict in verdicts.items())
        return (
            f"The domains disagree on {self.code.name} {self.requirement.title()}: {said}. "
            f"The code's own limits are those of the {list(verdicts)[-1]}."
        )


def coverage(codes: Sequence[Code], steps: Sequence[Assessment]) -> Iterator[Covered]:
    # A check made with `rig.check` names no requirement, so it never stands in for a code's test.
    made: dict[tuple[str, str, str], list[Check]] = {}
    for step in steps:
        for check in step.checks:
            made.setdefault((step.kind, check.code, check.requirement), []).append(check)
    titles = {step.kind: step.of_kind.title for step in steps}
    for code in codes:
        for requirement in code.requirements:
            for kind in set(requirement.tests) - set(titles):
                titles[kind] = find_kind(kind).kind.title if is_known(kind) else f"{kind} test"
            checks = {
                titles[kind]: made.get((kind, code.name, requirement.title(kind)), [])
                for kind in requirement.tests
            }
            yield Covered(code, requirement, checks, steps)


def gap(code: Code, covered: Sequence[Covered]) -> str | None:
    # By the title that each test gives it, since one scan serves both directions of a jump.
    tests: dict[str, dict[str, None]] = {}
    for each in (each for each in covered if each.code is code):
        for kind, test in zip(each.requirement.tests, each.checks, strict=True):
            if test in each.missing:
                tests.setdefault(each.requirement.title(kind), {})[test] = None
    missing = [f"{' or '.join(names)} of {title}" for title, names in tests.items()]
    return (
        f"This covers only part of {code.name}: there is no {', and no '.join(missing)}." if missing else None
    )


def resting_on(confirmed: Confirmed, covered: Sequence[Covered]) -> list[str]:
    """The requirements that were judged, and whose figures are this well confirmed."""
    return [
        f"{each.code.name} {each.requirement.title()}"
        for each in covered
        if each.requirement.confirmed == confirmed
        and any(not each.left_out(check) for checks in each.checks.values() for check in checks)
    ]
