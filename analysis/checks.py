"""A verdict on one requirement, and how verdicts add up."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive"]
Domain = Literal["frequency", "time"]


@dataclass(frozen=True)
class Check:
    code: str
    element: str
    domain: Domain
    verdict: Verdict
    margin_db: float | None
    worst_hz: float | None
    reason: str
    # Expanded uncertainty of the margin.
    uncertainty_db: float | None = None


def overall(checks: Iterable[Check]) -> Verdict | None:
    """None when nothing was checked, which is not a pass."""
    verdicts = {check.verdict for check in checks}
    worst_first: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    return next((verdict for verdict in worst_first if verdict in verdicts), None)
