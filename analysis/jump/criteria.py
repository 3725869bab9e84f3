"""A jump's figures, beside the limits that a requirement sets for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from analysis.allowances import IMPEDANCE_SHAPE
from analysis.judging.checks import Verdict, finite
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.jump.trace import Trace
from analysis.jump.transient import Jump, Transient
from analysis.reading import Reading

Name = Literal["peak_pu", "rise_s", "hold_s", "decay_s", "settling_s"]
Figures = dict[Name, Reading]


def _decibels(value: float, reference: float) -> float:
    return -math.inf if value <= 0 else 20 * math.log10(value / reference)


def show(name: Name, value: float) -> str:
    if name == "peak_pu":
        return f"{value:z.3f} pu"
    return f"{1000 * value:.{1 if value < 0.1 else 0}f} ms"


def show_reading(name: Name, reading: Reading) -> str:
    if not math.isinf(reading.value):
        return show(name, reading.value)
    return f"over {show(name, reading.low)}" if reading.low > 0 else "not seen"


def show_impedance(impedance_pu: complex) -> str:
    return f"{impedance_pu.real:z.3f} + j{impedance_pu.imag:z.3f} pu"


@dataclass(frozen=True)
class Criterion:
    name: Name
    reading: Reading
    minimum: float | None = None
    maximum: float | None = None

    def _margin_db(self, against_minimum: float, against_maximum: float) -> float:
        above = math.inf if self.minimum is None else _decibels(against_minimum, self.minimum)
        below = math.inf if self.maximum is None else -_decibels(against_maximum, self.maximum)
        return min(above, below)

    @property
    def margin_db(self) -> float:
        """For an event that never came, the margin that the record proves."""
        value = self.reading.low if math.isinf(self.reading.value) else self.reading.value
        return self._margin_db(value, value)

    @property
    def least_margin_db(self) -> float:
        return self._margin_db(self.reading.low, self.reading.high)

    @property
    def greatest_margin_db(self) -> float:
        return self._margin_db(self.reading.high, self.reading.low)

    @property
    def repeatability_db(self) -> float | None:
        value, spread = self.reading.value, self.reading.repeatability
        return (
            None
            if spread is None
            else finite(self.margin_db - self._margin_db(value - spread, value + spread))
        )

    @property
    def verdict(self) -> Verdict:
        if self.least_margin_db > 0:
            return "pass"
        return "fail" if self.greatest_margin_db < 0 else "inconclusive"

    @property
    def limit(self) -> str:
        if self.minimum is not None and self.maximum is not None:
            return f"{show(self.name, self.minimum)} to {show(self.name, self.maximum)}"
        if self.minimum is not None:
            return f"at least {show(self.name, self.minimum)}"
        return f"at most {show(self.name, self.maximum or 0)}"

    def __str__(self) -> str:
        return f"{self.name.rpartition('_')[0]} {show_reading(self.name, self.reading)} ({self.limit})"


def verdict_of(criteria: Sequence[Criterion]) -> Verdict:
    verdicts = {criterion.verdict for criterion in criteria}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"


def required_peak_pu(
    requirement: JumpRequirement, jump: Jump, voltage_pu: float, reactance_pu: float
) -> float | None:
    """In proportion to the jump, or a share of eq. 1a. None when the requirement has neither."""
    if requirement.peak_pu is not None:
        return requirement.peak_pu * abs(jump.size / requirement.jump)
    if requirement.peak_share is None:
        return None
    across_pu = voltage_pu * abs(math.sin(jump.size_pu) if jump.kind == "phase" else jump.size_pu)
    current_pu = requirement.peak_share * across_pu / reactance_pu
    return current_pu if requirement.quantity == "current" else current_pu * voltage_pu


def read_figures(
    transient: Transient,
    jump: Jump,
    method: JumpMethod,
    rise_target_pu: float | None = None,
    phase_error_rad: float = 0.0,
) -> Figures:
    trace = Trace.of(transient, jump, method, phase_error_rad)
    # The ringing at the grid frequency would cut a decay short. A cycle's mean keeps the time constant.
    smooth = Trace.of(
        transient, jump, method.model_copy(update={"window_s": transient.cycle_s}), phase_error_rad
    )
    scale_pu = trace.peak_pu.value if jump.kind == "phase" else trace.final_pu
    return {
        "peak_pu": trace.peak_pu,
        "rise_s": trace.rise_s(rise_target_pu).widened(amount=transient.timing_s),
        "hold_s": trace.hold_s().widened(amount=transient.timing_s),
        "decay_s": smooth.decay_s(),
        "settling_s": trace.settling_s(method.settling_band * abs(scale_pu)).widened(
            amount=transient.timing_s
        ),
    }


def criteria_of(
    figures: Figures,
    requirement: JumpRequirement,
    peak_pu: float | None,
    reactance: Reading | None,
    f0_hz: float,
) -> tuple[Criterion, ...]:
    """A limit that comes from the reactance is uncertain too. The reading's interval takes that up."""
    limit_share = reactance.uncertainty / reactance.value if reactance else 0.0
    criteria = []
    if peak_pu is not None:
        criteria.append(Criterion("peak_pu", figures["peak_pu"].widened(limit_share), minimum=peak_pu))
    if requirement.rise_s is not None:
        criteria.append(Criterion("rise_s", figures["rise_s"], maximum=requirement.rise_s))
    if requirement.hold_s is not None:
        criteria.append(Criterion("hold_s", figures["hold_s"], minimum=requirement.hold_s))
    decay_s, decay = requirement.decay_s, figures["decay_s"]
    if requirement.droop_pu is not None:
        rad_s = requirement.droop_pu * 2 * math.pi * f0_hz
        decay_s = reactance.value / rad_s if reactance else None  # eq. 1b
        decay = decay.widened(limit_share)
    if decay_s is not None:
        slack_s = requirement.decay_tolerance * decay_s
        criteria.append(Criterion("decay_s", decay, decay_s - slack_s, decay_s + slack_s))
    if requirement.settling_s is not None:
        criteria.append(Criterion("settling_s", figures["settling_s"], maximum=requirement.settling_s))
    return tuple(criteria)


def _beyond(recorded: float, calculated: float) -> float:
    """A bound of a calculated view, carried a little further from the recorded one. It keeps its sign."""
    if not math.isfinite(calculated - recorded):
        return calculated
    further = calculated + IMPEDANCE_SHAPE * (calculated - recorded)
    return further if further * calculated > 0 else 0.0


def spanning(figures: Figures, others: Sequence[Figures]) -> Figures:
    """The same values, with intervals that also hold those of the calculated views of the event."""
    return {
        name: replace(
            reading,
            low=_beyond(reading.low, min(each[name].low for each in (figures, *others))),
            high=_beyond(reading.high, max(each[name].high for each in (figures, *others))),
        )
        for name, reading in figures.items()
    }
