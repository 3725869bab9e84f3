"""A verdict on one requirement, and how verdicts add up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from analysis.errors import InputError
from analysis.reading import Reading

Verdict = Literal["pass", "fail", "inconclusive"]
# Whatever its verdict, a run whose shutdown was not confirmed is unsafe.
Outcome = Verdict | Literal["unsafe"]
Domain = Literal["frequency", "time"]
_NEGLIGIBLE_SHARE = 1e-3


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
    # With a pass against an envelope: the damping ratio of the sharpest notch that the tones rule out.
    notch_damping: float | None = None
    # The measured value that decides, and its limits. Of several, the one with the least margin.
    value: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    unit: str | None = None
    # The interval that holds the true value. None where it is open, or not known.
    low: float | None = None
    high: float | None = None
    # What the value is, such as "rise".
    quantity: str = ""
    # The title of the code's requirement, and its clause. Empty for a check that no code asks for.
    requirement: str = ""
    clause: str = ""
    # The part of `uncertainty_db` that differs from run to run on one bench, where that is known.
    repeatability_db: float | None = None

    @property
    def headroom(self) -> float | None:
        """From the value to its nearest limit, in the value's unit. It is negative beyond the limit."""
        if self.value is None:
            return None
        above = math.inf if self.at_least is None else self.value - self.at_least
        below = math.inf if self.at_most is None else self.at_most - self.value
        return finite(min(above, below))

    def plain_value(self, value: float | None) -> float | None:
        return value and beside_limits(value, self.at_least, self.at_most)

    @property
    def label(self) -> str:
        """Its code, its requirement and its own name, with no word said twice."""
        is_named = self.element in (self.requirement, self.requirement.partition(",")[0])
        return " ".join(filter(None, (self.code, self.requirement, "" if is_named else self.element)))


@dataclass(frozen=True)
class Measurement:
    """A value that a user's step found, and its limits. The value is None if it was not finite."""

    name: str
    value: float | None
    at_least: float | None
    at_most: float | None
    unit: str

    @classmethod
    def given(cls, name: str, value: Any, at_least: Any, at_most: Any, unit: str) -> Self:
        """From the arguments of `rig.check`."""
        low = -math.inf if at_least is None else _real(name, "at_least", at_least)
        high = math.inf if at_most is None else _real(name, "at_most", at_most)
        if not (low <= high and (math.isfinite(low) or math.isfinite(high))):
            raise InputError(
                f"rig.check({name!r}) needs a finite at_least or at_most, the first not above the second. "
                f"It got {at_least} and {at_most}"
            )
        measured = _real(name, "the value", value)
        return cls(str(name), finite(measured), finite(low), finite(high), str(unit or ""))

    def judged(self, step_name: str) -> Check:
        verdict, reason = self.outcome()
        check = Check(step_name, self.name, "time", verdict, None, None, reason)
        return replace(check, value=self.value, at_least=self.at_least, at_most=self.at_most, unit=self.unit)

    def outcome(self) -> tuple[Verdict, str]:
        if self.value is None:
            return "fail", "the value is not a finite number"
        value = self._shown(self.value)
        if self.at_least is not None and self.value < self.at_least:
            return "fail", f"{value} is under the limit of {self._shown(self.at_least)}"
        if self.at_most is not None and self.value > self.at_most:
            return "fail", f"{value} is over the limit of {self._shown(self.at_most)}"
        limits = {"at least": self.at_least, "at most": self.at_most}
        met = (f"{words} {self._shown(limit)}" for words, limit in limits.items() if limit is not None)
        return "pass", f"{value} is {' and '.join(met)}"

    def _shown(self, number: float) -> str:
        return f"{number:.6g} {self.unit}".rstrip()


def _real(name: str, what: str, given: Any) -> float:
    if np.ma.is_masked(given):
        return math.nan
    array = np.asarray(given)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"rig.check({name!r}): {what} has to be one real number, not {given!r:.60}")
    return float(array.item())


def verdict_within(reading: Reading, at_least: float | None, at_most: float | None) -> Verdict:
    """A pass needs the whole interval within the limits, and a fail the whole interval outside them."""
    lowest = -math.inf if at_least is None else at_least
    highest = math.inf if at_most is None else at_most
    if not reading.low <= reading.value <= reading.high:  # true of NaN as well
        return "inconclusive"
    if lowest <= reading.low and reading.high <= highest:
        return "pass"
    return "fail" if reading.high < lowest or reading.low > highest else "inconclusive"


def beside_limits(value: float, *limits: float | None) -> float:
    """As it is shown: zero, if it is nothing beside the smallest limit."""
    smallest = min((abs(limit) for limit in limits if limit is not None), default=0.0)
    return 0.0 if abs(value) < _NEGLIGIBLE_SHARE * smallest else value


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def overall(checks: Iterable[Check]) -> Verdict | None:
    """None when nothing was checked, which is not a pass."""
    return worst_of(check.verdict for check in checks)


def worst_of(given: Iterable[Verdict | None]) -> Verdict | None:
    verdicts = set(given)
    worst_first: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    return next((verdict for verdict in worst_first if verdict in verdicts), None)
