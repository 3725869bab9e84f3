"""The numbers that are followed from run to run: each check's margin or value, and each figure."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from analysis.judging.checks import Verdict, finite
from analysis.reading import Reading
from sequences.findings import Worse
from sequences.section import amount

Key = tuple[str, str]
MARGIN = "margin_db"


@dataclass(frozen=True)
class Tracked:
    """As JSON has it: None stands for an interval's open end, and for a time whose event never came."""

    step: str
    name: str
    title: str
    unit: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    repeatability: float | None = None
    # With limits, nearer to them is worse instead.
    worse: Worse = "either"
    at_least: float | None = None
    at_most: float | None = None
    # None for a figure that nothing judges.
    verdict: Verdict | None = None

    def __str__(self) -> str:
        if not self.is_number:
            return self.verdict or "no value"
        return f"over {amount(self.low, self.unit)}" if self.value is None else amount(self.value, self.unit)

    @property
    def key(self) -> Key:
        return self.step, self.name

    @property
    def is_number(self) -> bool:
        """A check may have a verdict alone."""
        return self.value is not None or self.low is not None

    def reading(self, same_sensors: bool = False) -> Reading:
        """With the same sensors, its interval holds only what differs from run to run."""
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        if self.value is None:
            return Reading(math.inf, low, high)
        if same_sensors and self.repeatability is not None:
            low, high = max(low, self.value - self.repeatability), min(high, self.value + self.repeatability)
        return Reading(self.value, low, high)


def with_repeatability(values: list[Tracked], exactly: Callable[[], list[Tracked]]) -> list[Tracked]:
    """Where a kind of test gives none, it is the uncertainty that would be left with exact sensors.

    `exactly` assesses the same captures in that way.
    """
    unknown = {each.key for each in values if each.repeatability is None and each.low != each.high}
    left = {each.key: finite(each.reading().uncertainty) for each in exactly()} if unknown else {}
    return [
        replace(each, repeatability=left.get(each.key)) if each.key in unknown else each for each in values
    ]


def _of_check(step: str, check: Mapping[str, Any]) -> Tracked:
    name, verdict = check["element"], check["verdict"]
    value, low, high = (check.get(key) for key in ("value", "low", "high"))
    is_exact = low is None and high is None
    if (margin_db := check["margin_db"]) is not None:
        margin = Tracked(step, MARGIN, f"{name} margin", "dB", margin_db, worse="lower", verdict=verdict)
        if (spread_db := check.get("uncertainty_db")) is None and not is_exact:
            return margin
        low, high = margin_db - (spread_db or 0), margin_db + (spread_db or 0)
        return replace(margin, low=low, high=high, repeatability=check.get("repeatability_db"))
    interval = (value, value) if is_exact else (low, high)
    judged = Tracked(step, name, name, check.get("unit") or "", value, *interval, verdict=verdict)
    return replace(judged, at_least=check.get("at_least"), at_most=check.get("at_most"))


def _of_step(step: Mapping[str, Any]) -> Iterator[Tracked]:
    described = step.get("tracking", {})
    figures = [
        Tracked(step["name"], name, **{"title": name, **figure, **described.get(name, {})})
        for name, figure in step.get("figures", {}).items()
    ]
    judged = set()
    for check in (_of_check(step["name"], each) for each in step["checks"]):
        # A figure and the check of it are one number.
        same = (each for each in figures if (each.title, each.value) == (check.title, check.value))
        if figure := next(same, None):
            judged.add(figure.name)
            check = replace(check, name=figure.name, repeatability=figure.repeatability)
        yield check
    yield from (figure for figure in figures if figure.name not in judged)


def tracked_in(steps: Iterable[Mapping[str, Any]]) -> list[Tracked]:
    """From the steps of a result.json of any format. A name that a step repeats is numbered."""
    found, seen = [], Counter[Key]()
    for each in (each for step in steps for each in _of_step(step)):
        seen[each.key] += 1
        suffix = f" #{seen[each.key]}" * (seen[each.key] > 1)
        found.append(replace(each, name=each.name + suffix, title=each.title + suffix) if suffix else each)
    return found
