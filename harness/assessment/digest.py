"""A result in few lines: a campaign's overview, and a printed summary with no room for the whole matrix."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from analysis.judging.checks import Check
from harness.assessment.step import Assessment

_WORST_FIRST = ("fail", "inconclusive", "not tested", "pass")


def _nearness(check: Check) -> float:
    """Ranks any two checks. Twice a minimum is as near as half a maximum. A range counts from its middle."""
    limit = abs(check.at_least or check.at_most or 0)
    limit = limit and max(limit, abs(check.value or 0))
    if check.at_least is not None and check.at_most is not None:
        limit = (check.at_most - check.at_least) / 2
    return check.headroom / limit if check.headroom is not None and limit else math.inf


@dataclass(frozen=True)
class DigestLine:
    title: str
    # Each with its verdict or "not tested", the worst first.
    checks: list[tuple[str, Check]]

    @property
    def deciding(self) -> Check:
        return self.checks[0][1]

    @property
    def is_tested(self) -> bool:
        return self.checks[0][0] != "not tested"

    @property
    def counts(self) -> str:
        return ", ".join(
            f"{count} {word}" for word, count in Counter(word for word, _ in self.checks).items()
        )


def digest_of(steps: Sequence[Assessment], most_lines: int) -> list[DigestLine]:
    """With too many checks, those of a requirement share a line. With too many of those, the worst lead."""
    is_brief = sum(len(step.checks) for step in steps) <= most_lines
    groups: dict[str, list[tuple[str, Check]]] = {}
    for step in steps:
        for check in step.checks:
            shared = f"{check.code} {check.requirement.partition(',')[0]}".rstrip()
            title = f"{check.label} ({step.of_kind.title})" if is_brief else shared
            groups.setdefault(title, []).append(("not tested" if step.not_tested else check.verdict, check))
    lines = [
        DigestLine(title, sorted(checks, key=lambda each: (_WORST_FIRST.index(each[0]), _nearness(each[1]))))
        for title, checks in groups.items()
    ]
    if len(lines) > most_lines:
        lines.sort(key=lambda line: _WORST_FIRST.index(line.checks[0][0]))
    return lines
