"""What a kind of test is given to assess, and what it gives back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar, get_args

import numpy as np

from analysis.arrays import Floats
from analysis.frequency.response import Response
from analysis.judging.checks import Check, Domain, Verdict, beside_limits, finite, verdict_within
from analysis.judging.codes import AnyRequirement, Code, Requirement
from analysis.rating import Rating
from analysis.reading import Reading, readable_unit
from analysis.signals.recording import Recording, SensorTolerances
from instruments.errors import FailureCause
from sequences.section import Part, Plot, Table, amount, span, warnings

Item = TypeVar("Item")
Worse = Literal["lower", "higher", "either", "neither"]


def _require_all(given: Iterable[Item], wanted: type[Item], what: str) -> list[Item]:
    """A mistake in a lab's own assessment then spoils its step, and not later the whole report."""
    if isinstance(given, wanted) or not isinstance(given, Iterable):
        raise TypeError(f"{what}: give a list, not one {type(given).__name__}")
    items = list(given)
    for item in items:
        if not isinstance(item, wanted):
            raise TypeError(f"{what}: {item!r:.40} is no {wanted.__name__}")
    return items


@dataclass(frozen=True)
class Figure:
    """A measured value with its 95 % interval. A time is infinite if its event never came."""

    title: str
    reading: Reading
    unit: str
    # Which change from a baseline is a regression. A figure that a check judges follows its limits instead.
    worse: Worse = "either"
    # What a check says in place of the interval, if that leaves it inconclusive.
    if_undecided: str = ""

    def __post_init__(self) -> None:
        _require_all([self.title, self.unit, self.if_undecided], str, "a Figure's title and unit")
        _require_all([self.reading], Reading, "a Figure's reading")
        if self.worse not in get_args(Worse):
            raise ValueError(
                f"a Figure's worse is one of {', '.join(get_args(Worse))}, not {self.worse!r:.40}"
            )

    def to_dict(self) -> dict[str, Any]:
        reading = self.reading
        return {"value": reading.value, "low": reading.low, "high": reading.high, "unit": self.unit}

    def shown(self, value: float) -> str:
        factor, unit = readable_unit(self.unit, value)
        return f"{factor * value:z.4g} {unit}".rstrip()

    def __str__(self) -> str:
        if math.isinf(self.reading.value):
            return f"over {self.shown(self.reading.low)}"
        return self.shown(self.reading.value)


@dataclass(frozen=True, eq=False)
class Evidence(Generic[AnyRequirement]):
    """All that was stored of one step, or the recordings of another tool."""

    name: str
    rating: Rating
    tolerances: SensorTolerances
    recordings: Sequence[Recording]
    code: Code | None = None
    requirement: AnyRequirement | None = None
    # The procedure's fields, and what its `run` returned.
    settings: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    # Each as arrays by channel.
    logs: Sequence[Mapping[str, Floats]] = ()
    # Why the bench disconnected the device, if it did.
    device_failure: str | None = None
    device_failure_cause: FailureCause | None = None

    def judge(
        self,
        figure: Figure,
        at_least: float | None = None,
        at_most: float | None = None,
        *,
        doubts: Sequence[str] = (),
        domain: Domain = "time",
    ) -> Check:
        """Inconclusive if the figure's interval straddles a limit, or if there is any doubt."""
        limits = {"at least": at_least, "at most": at_most}
        wanted = [f"{words} {figure.shown(limit)}" for words, limit in limits.items() if limit is not None]
        if not wanted:
            raise ValueError(f"the check of {figure.title} has no limit")
        reading, requirement = figure.reading, self.requirement
        verdict = verdict_within(reading, at_least, at_most)
        is_nothing = not beside_limits(reading.value, at_least, at_most)
        reason = f"{figure.shown(0) if is_nothing else figure}, against {' and '.join(wanted)}"
        if verdict == "pass" and (reading.low == math.inf or reading.high == -math.inf):
            verdict = "inconclusive"  # No measurement gives that, but a division by zero does.
        if verdict == "inconclusive":
            interval = f"its interval is {figure.shown(reading.low)} to {figure.shown(reading.high)}"
            reason += f": {figure.if_undecided or interval}"
        return Check(
            self.code.name if self.code else self.name,
            figure.title,
            domain,
            "inconclusive" if doubts else verdict,
            margin_db=None,
            worst_hz=None,
            reason="; ".join([*_require_all(doubts, str, "doubts"), reason]),
            quantity=figure.title,
            value=finite(reading.value),
            low=finite(reading.low),
            high=finite(reading.high),
            at_least=at_least,
            at_most=at_most,
            unit=figure.unit,
            requirement=requirement.title() if requirement else "",
            clause=requirement.clause if requirement else "",
        )


class Prediction(Protocol):
    """What one test says of another. It is never a verdict."""

    @property
    def would(self) -> Verdict: ...

    @property
    def summary(self) -> str: ...


class Findings:
    """What one step shows. A subclass may work each member out when it is first asked for."""

    def __init__(
        self,
        checks: Sequence[Check] = (),
        figures: Mapping[str, Figure] | None = None,
        plots: Sequence[Plot] = (),
        traces: Mapping[str, Floats] | None = None,
        doubts: Sequence[str] = (),
    ) -> None:
        self.plots = _require_all(plots, Plot, "plots")
        self.doubts = _require_all(doubts, str, "doubts")
        self.checks = [_doubted(check, self.doubts) for check in _require_all(checks, Check, "checks")]
        self.figures = dict(figures or {})
        self.traces = {name: np.asarray(column) for name, column in (traces or {}).items()}
        _require_all(self.figures.values(), Figure, "figures")
        _require_all([*self.figures, *self.traces], str, "the names of figures and traces")
        for name, column in self.traces.items():
            if column.ndim != 1 or column.dtype.kind not in "biuf":
                raise TypeError(f"the trace {name!r} is not one column of real numbers")
        if len({len(column) for column in self.traces.values()}) > 1:
            raise ValueError("the traces differ in length")

    @cached_property
    def checks(self) -> Sequence[Check]:
        return ()

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        return {}

    @cached_property
    def plots(self) -> Sequence[Plot]:
        return ()

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        """Columns of one length, for the exporter."""
        return {}

    @cached_property
    def doubts(self) -> Sequence[str]:
        return ()

    @cached_property
    def response(self) -> Response | None:
        """Of a test that measures the device's frequency response, at its terminals."""
        return None

    @cached_property
    def names_device_failure(self) -> bool:
        """Whether one of its checks fails for just that. Otherwise the step fails "stays connected"."""
        return False

    @cached_property
    def summary(self) -> str:
        """A sentence for the terminal, where the checks do not say it all."""
        return ""

    def section(self, others: Sequence["Findings"]) -> Iterable[Part]:
        """What the report shows under the step's heading. `others` are those of the whole run."""
        return [*warnings(self.doubts), *self.plots, *self.figure_table()]

    def figure_table(self) -> list[Table]:
        rows = [
            [each.title[:1].upper() + each.title[1:], str(each), _interval(each)]
            for each in self.figures.values()
        ]
        return [Table(["", "Measured", "With its uncertainty"], rows)] if rows else []

    def prediction(self, code: Code, requirement: Requirement) -> Prediction | None:
        return None

    def to_dict(self) -> dict[str, Any]:
        """Its keys in result.json, beside `checks` and `figures`."""
        return {"doubts": self.doubts}

    def as_whole_result(self, name: str, kind: str) -> dict[str, Any] | None:
        """The keys that name it when it also stands at the top of result.json. None if it never does."""
        return {"kind": kind}


def _doubted(check: Check, doubts: Sequence[str]) -> Check:
    """What is in doubt does not pass, even if its check was made without that doubt."""
    if check.verdict != "pass" or not doubts:
        return check
    return replace(check, verdict="inconclusive", reason="; ".join([*doubts, check.reason]))


def _interval(figure: Figure) -> str:
    low, high = figure.reading.low, figure.reading.high
    return f"over {amount(low, figure.unit)}" if math.isinf(high) else span(low, high, figure.unit)
