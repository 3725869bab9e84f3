"""Holds a run's values against those of its baseline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from analysis.judging.checks import Verdict, finite
from analysis.reading import Reading
from harness.assessment.baseline import Baseline
from harness.assessment.tolerance import Tolerances
from harness.assessment.tracked import Tracked
from sequences.section import amount

Change = Literal["worse", "better", "same", "missing"]
WORDS = {"fail": "REGRESSION", "inconclusive": "NOT FULLY COMPARED", "pass": "no regression"}
# Findings also go to terminals and to other programs.
_PLAIN = str.maketrans("\N{MINUS SIGN}\N{NO-BREAK SPACE}", "- ")


@dataclass(frozen=True)
class Moved:
    """One value of the baseline, and what became of it."""

    before: Tracked
    after: Tracked | None
    change: Change
    # Of both runs together, in the direction of the change.
    uncertainty: float | None = None
    tolerance: float | None = None
    # Why two numbers are not compared.
    obstacle: str = ""

    @property
    def difference(self) -> float | None:
        if (
            self.change == "missing"
            or not self.after
            or self.after.value is None
            or self.before.value is None
        ):
            return None
        return self.after.value - self.before.value

    @property
    def by(self) -> str:
        before, difference = self.before, self.difference
        if difference is None:
            return ""
        share = f" ({amount(100 * difference / abs(before.value), '%', '+.1f')})" if before.value else ""
        return amount(difference, before.unit, "+.3g") + ("" if before.unit == "dB" else share)

    def __str__(self) -> str:
        before = self.before
        was = f"{before.step}: {before.title} was {before}"
        if self.after is None:
            return f"{was}, and this run does not have it"
        text = f"{was}, and is {self.after}"
        if self.change == "missing":
            return f"{text}, but {self.obstacle}" if self.obstacle else text
        if not self.by:
            return text
        uncertainty, tolerance = (
            amount(each, before.unit, ".3g") for each in (self.uncertainty, self.tolerance)
        )
        return f"{text}: {self.by}, with an uncertainty of {uncertainty} and a tolerance of {tolerance}"

    def to_dict(self) -> dict[str, Any]:
        before = self.before
        return {
            **{key: getattr(before, key) for key in ("step", "name", "title", "unit")},
            "baseline": before.value,
            "value": self.after and self.after.value,
            **{key: getattr(self, key) for key in ("change", "difference", "uncertainty", "tolerance")},
        }


def _headroom(reading: Reading, value: Tracked) -> tuple[float, float]:
    """The least and the most distance from a reading's interval to the nearest of these limits."""
    lowest = -math.inf if value.at_least is None else value.at_least
    highest = math.inf if value.at_most is None else value.at_most
    if value.at_most is None:
        return reading.low - lowest, reading.high - lowest
    if value.at_least is None:
        return highest - reading.high, highest - reading.low
    best = min(max((lowest + highest) / 2, reading.low), reading.high)
    return min(reading.low - lowest, highest - reading.high), min(best - lowest, highest - best)


def _change(old: Reading, new: Reading, value: Tracked, tolerance: float) -> Change:
    """Nothing has moved until the gap between the two intervals is wider than the tolerance."""
    if value.at_least is not None or value.at_most is not None:
        (old_least, old_most), (new_least, new_most) = _headroom(old, value), _headroom(new, value)
        if old_least - new_most > tolerance:
            return "worse"
        return "better" if new_least - old_most > tolerance else "same"
    fell, rose = old.low - new.high > tolerance, new.low - old.high > tolerance
    if not (fell or rose):
        return "same"
    return "worse" if value.worse in ("either", "lower" if fell else "higher") else "better"


def _is_hidden_by_open_end(old: Reading, new: Reading, value: Tracked, tolerance: float) -> bool:
    """An open interval proves nothing, so the value itself has to be as good as it was."""
    if math.isinf(old.high - old.low):
        old = Reading(old.value, *(end if math.isfinite(end) else old.value for end in (old.low, old.high)))
    elif math.isinf(new.high - new.low):
        new = Reading.around(new.value, 0)
    return _change(old, new, value, tolerance) == "worse"


def _moved(before: Tracked, after: Tracked | None, tolerances: Tolerances, same_sensors: bool) -> Moved:
    if after and not (before.is_number and after.is_number):
        if after.verdict == "fail" and before.verdict != "fail":
            return Moved(before, after, "worse")
        is_lost = before.is_number or (after.verdict == "inconclusive" and before.verdict != "inconclusive")
        return Moved(before, after, "missing" if is_lost else "same")
    if after is None:
        return Moved(before, after, "missing")
    if after.unit != before.unit:
        return Moved(before, after, "missing", obstacle="its unit has changed")
    old, new = before.reading(same_sensors), after.reading(same_sensors)
    # Both are held against today's limits.
    tolerance = tolerances.of(replace(before, at_least=after.at_least, at_most=after.at_most))
    change = _change(old, new, after, tolerance)
    if change != "worse" and _change(old, new, before, tolerances.of(before)) == "worse":
        return Moved(before, after, "missing", obstacle="its limits have changed")
    if change == "same" and _is_hidden_by_open_end(old, new, after, tolerance):
        return Moved(before, after, "missing", obstacle="its uncertainty has no bound")
    lower, upper = sorted((old, new), key=lambda reading: reading.value)
    return Moved(before, after, change, finite(lower.high - lower.value + upper.value - upper.low), tolerance)


def _is_compared(value: Tracked) -> bool:
    """A failed or undecided check that has no number may go away: that is no loss."""
    if value.verdict is None:
        return value.is_number and value.worse != "neither"
    return value.is_number or value.verdict == "pass"


@dataclass(frozen=True)
class AgainstBaseline:
    # None if it cannot be read. `doubts` then says why.
    baseline: Baseline | None
    moves: tuple[Moved, ...] = ()
    # What only this run has.
    added: tuple[Tracked, ...] = ()
    doubts: tuple[str, ...] = ()
    same_sensors: bool = False

    def where(self, *changes: Change) -> list[Moved]:
        return [each for each in self.moves if each.change in changes]

    @property
    def verdict(self) -> Verdict:
        if self.where("worse"):
            return "fail"
        return "inconclusive" if self.where("missing") or self.doubts else "pass"

    @property
    def word(self) -> str:
        return WORDS[self.verdict]

    @property
    def tolerance(self) -> str:
        return str(Tolerances(self.baseline.tolerances if self.baseline else ()))

    @property
    def summary(self) -> str:
        worse = len(self.where("worse"))
        counts = f"{worse} of {len(self.moves)} values {'has' if worse == 1 else 'have'} worsened"
        counts += f", and {lost} could not be compared" if (lost := len(self.where("missing"))) else ""
        counts += f". The baseline lacks {len(self.added)} of this run's values" if self.added else ""
        if not self.same_sensors:
            counts += ". It was made with other sensors, so the whole uncertainty of both runs is allowed for"
        return f"Against the baseline {self.baseline}, {counts}." if self.baseline else ""

    @property
    def lines(self) -> list[str]:
        return list(filter(None, [*self.findings, self.summary]))

    @property
    def findings(self) -> list[str]:
        """All that keeps it from a pass."""
        sentences = [f"Regression: {each}." for each in self.where("worse")]
        sentences += [f"Not compared: {each}." for each in (*self.doubts, *self.where("missing"))]
        return [sentence.translate(_PLAIN) for sentence in sentences]

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "folder": self.baseline and self.baseline.folder,
            "digest": self.baseline and self.baseline.digest,
            "tolerance": self.tolerance,
            "same_sensors": self.same_sensors,
            "findings": self.findings,
            "values": [each.to_dict() for each in self.moves],
            "added": [{"step": each.step, "name": each.name} for each in self.added],
        }


def hold_against(
    baseline: Baseline, values: Sequence[Tracked], in_doubt: Iterable[str], same_sensors: bool
) -> AgainstBaseline:
    """`in_doubt` are the steps of this run whose measurement is."""
    tolerances, now = Tolerances(baseline.tolerances), {each.key: each for each in values}
    compared = list(filter(_is_compared, baseline.values))
    known = {each.key for each in compared}
    return AgainstBaseline(
        baseline,
        tuple(_moved(each, now.get(each.key), tolerances, same_sensors) for each in compared),
        tuple(each for each in values if each.key not in known and _is_compared(each)),
        tuple(_new_doubts(baseline, in_doubt)),
        same_sensors,
    )


def _new_doubts(baseline: Baseline, in_doubt: Iterable[str]) -> Iterator[str]:
    for step in in_doubt:
        if step not in baseline.in_doubt:
            yield f"{step}: its measurement is in doubt, and the baseline's was not"
