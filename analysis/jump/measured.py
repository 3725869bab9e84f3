"""From a recorded jump to a verdict in the time domain."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from analysis.allowances import SMOOTHING_LOSS
from analysis.judging.checks import Check, finite
from analysis.judging.impedance import IMPEDANCE_TOLERANCE_PU, impedance_matches
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.judging.verdict import dispatch_doubts
from analysis.jump.circuit import SourceFit, behind_another, element_of, fit_source, from_source
from analysis.jump.criteria import show_impedance, show_reading
from analysis.jump.outcome import JumpOutcome, evaluate
from analysis.jump.transient import Jump, Transient
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances

_CLEAN_JUMP_MISFIT = 0.1
_JUMP_TOLERANCE = 0.1
_VIEW_WINDOW_S = 0.004
_SMALLEST_JUMP_SHARE = 0.45
_WINDOWS_CYCLES = (0.0, 0.125, 0.25, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class MeasuredJump:
    transient: Transient
    method: JumpMethod
    # Between the source that jumped and the device. None if nobody has said.
    impedance_pu: complex | None
    # The source's jump in degrees or per cent, for when its own voltage was not recorded.
    declared_size: float | None
    tolerances: SensorTolerances
    # Errors that nobody stated, for which the verdict has to hold too.
    assumed_sensors: SensorTolerances = EXACT_SENSORS

    @property
    def requirement(self) -> JumpRequirement | None:
        return self.method if isinstance(self.method, JumpRequirement) else None

    @cached_property
    def seen(self) -> Transient:
        """The transient, with a voltage that ripple has spoilt worked out from the stated source instead."""
        if self.transient.aliased is None or self.declared_size is None or self.impedance_pu is None:
            return self.transient
        jump = Jump(element_of(self.transient), self.declared_size)
        return from_source(self.transient, jump, self.impedance_pu)

    @cached_property
    def source(self) -> SourceFit:
        """The sensors are at the source or at the terminals, unless the data rule both out.

        The data alone cannot always tell: a device that is nearly an R-L branch fits many a source.
        """
        free = fit_source(self.seen)
        places = [0j, self.impedance_pu or 0j][:: 1 if self.declared_size is None else -1]
        fits = [fit_source(self.seen, impedance_pu) for impedance_pu in places]
        if free.misfit > _CLEAN_JUMP_MISFIT:
            return fits[0]
        possible = [fit for fit in fits if fit.misfit <= min(_CLEAN_JUMP_MISFIT, 0.05 + 2 * free.misfit)]
        return next(filter(self._is_as_declared, possible), (*possible, free)[0])

    def _is_as_declared(self, fit: SourceFit) -> bool:
        return self.declared_size is None or abs(fit.jump.size / self.declared_size - 1) <= _JUMP_TOLERANCE

    @cached_property
    def jump(self) -> Jump:
        element, ratio = element_of(self.seen), self.source.ratio
        fitted = math.degrees(cmath.phase(ratio)) if element == "P/theta" else 100 * (abs(ratio) - 1)
        return Jump(element, self.declared_size or fitted)

    @property
    def recorded_at_source(self) -> bool:
        """Whether the impedance lies between the sensors and the device."""
        seen_pu = self.source.impedance_pu
        if self.impedance_pu is None:
            return False
        return abs(seen_pu) + IMPEDANCE_TOLERANCE_PU < abs(self.impedance_pu - seen_pu)

    @cached_property
    def terminals(self) -> Transient:
        transient = self.seen
        if self.impedance_pu is None or not self.recorded_at_source:
            return transient
        return transient.towards_device(self.impedance_pu - self.source.impedance_pu)

    @cached_property
    def _views(self) -> list[Transient]:
        """As recorded, at the terminals, and behind exactly the code's impedance."""
        views = [self.terminals] if self.recorded_at_source else []
        if self.requirement and self.impedance_pu is not None:
            wanted_pu = self.requirement.impedance_pu
            if self.impedance_pu != wanted_pu and impedance_matches(self.impedance_pu, wanted_pu):
                views.append(behind_another(self.terminals, self.jump, self.impedance_pu, wanted_pu))
        # Calculated views hold slopes, which raise the noise. The recorded one already carries it in full.
        # It also has the true shape, unless it was taken at the source: only then can smoothing hide any.
        loss_share = SMOOTHING_LOSS if self.recorded_at_source else 0.0
        return [self.seen, *(view.smoothed(_VIEW_WINDOW_S, loss_share) for view in views)]

    @property
    def _sensor_errors(self) -> tuple[float, float]:
        """Of the power's gain and phase. Stated errors are independent. Assumed ones may all go one way."""
        stated, assumed = self.seen.phase_sums.widened(self.tolerances), self.assumed_sensors
        percent = math.hypot(stated.voltage_gain_percent, stated.current_gain_percent)
        degrees = math.hypot(stated.voltage_phase_deg, stated.current_phase_deg)
        percent += assumed.voltage_gain_percent + assumed.current_gain_percent
        degrees += assumed.voltage_phase_deg + assumed.current_phase_deg
        return percent / 100, math.radians(degrees)

    def outcome(self, **changes: float | str) -> JumpOutcome:
        """Optionally with other values of the method's fields."""
        method = self.method.model_copy(update=changes)
        return self._own_outcome if method == self.method else self._outcome_by(method)

    @cached_property
    def _own_outcome(self) -> JumpOutcome:
        return self._outcome_by(self.method)

    def _outcome_by(self, method: JumpMethod) -> JumpOutcome:
        jump = self.jump
        gain_share, phase_rad = self._sensor_errors
        allowing = partial(
            evaluate, self._views, self.terminals, jump, method, gain_share=gain_share, phase_rad=phase_rad
        )
        # What is not linear in a response grows with the jump, in radians or as a share.
        wanted_pu = self.requirement.jump_pu if self.requirement else jump.size_pu
        outcome = allowing(abs(abs(jump.size_pu) - abs(wanted_pu)))
        # A limit binds in both directions, so a fail stands. A pass must also hold the code's way.
        if self._is_reversed and outcome.verdict != "fail":
            return allowing(abs(jump.size_pu - wanted_pu))
        return outcome

    @property
    def _is_reversed(self) -> bool:
        return self.requirement is not None and self.jump.size * self.requirement.jump < 0

    def window_study(self) -> list[JumpOutcome]:
        windows_s = {cycles * self.seen.cycle_s for cycles in _WINDOWS_CYCLES}
        return [self.outcome(window_s=window_s) for window_s in sorted({*windows_s, self.method.window_s})]

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why this jump can neither pass nor fail, whatever its figures."""
        outcome, requirement = self.outcome(), self.requirement
        doubts = [*outcome.doubts, *self._jump_doubts()]
        if requirement:
            doubts += self._setup_doubts(requirement)
        trace = outcome.trace
        late_pu = trace.change_pu[trace.time_s > max(trace.end_s * 0.75, trace.peak_within_s)]
        if outcome.verdict == "pass" and len(late_pu) and np.ptp(late_pu) > 2 * abs(trace.peak_pu.high):
            doubts.append("the oscillation after the jump does not die away")
        if outcome.verdict == "pass" and self._is_reversed and self.jump.kind == "phase":
            current_pu = self.seen.current_pu
            if (mirrored_pu := abs(2 * self.seen.initial(current_pu) - current_pu).max()) > 1:
                doubts.append(
                    f"a jump in the code's direction would draw about {mirrored_pu:.2f} pu, "
                    "where a current limit may act"
                )
        return tuple(doubts)

    def check(self, code_name: str, requirement: JumpRequirement) -> Check:
        outcome, doubts = self.outcome(), self.doubts
        verdict = "inconclusive" if doubts else outcome.verdict
        worst = min(outcome.criteria, key=lambda criterion: criterion.margin_db)
        sentences = [*doubts, outcome.summary, *self.seen.phase_sums.notes(self.tolerances)]
        if not math.isclose(abs(self.jump.size), abs(requirement.jump), rel_tol=0.02):
            sentences.append(f"the limits are scaled to the jump of {self.jump}")
        if self._is_reversed:
            widened = (
                "" if verdict == "fail" else ", so the uncertainty is wider and a pass needs a larger margin"
            )
            sentences.append(f"the jump of {self.jump} goes the other way than the code's{widened}")
        other = self.outcome(rise_to="required" if requirement.rise_to == "peak" else "peak")
        if not doubts and other.verdict != outcome.verdict:
            peak = "required" if requirement.rise_to == "peak" else "measured"
            rise = show_reading("rise_s", other.figures["rise_s"])
            sentences.append(
                f"if the rise is measured to 90 % of the {peak} peak, it is {rise}, "
                f"which gives {other.verdict}"
            )
        reason = "; ".join(sentences)
        edge_db = worst.least_margin_db if worst.margin_db > 0 else worst.greatest_margin_db
        quantity, _, unit = worst.name.rpartition("_")
        return Check(
            code_name,
            requirement.element,
            "time",
            verdict,
            margin_db=finite(worst.margin_db),
            worst_hz=None,
            reason=reason,
            uncertainty_db=finite(abs(edge_db - worst.margin_db)),
            # A limit that follows from a fitted reactance has a scatter of its own.
            repeatability_db=None if outcome.reactance_pu else worst.repeatability_db,
            quantity=quantity,
            value=finite(worst.reading.value),
            low=finite(worst.reading.low),
            high=finite(worst.reading.high),
            at_least=worst.minimum,
            at_most=worst.maximum,
            unit=unit,
            requirement=requirement.title(),
            clause=requirement.clause,
        )

    def _jump_doubts(self) -> Iterator[str]:
        jump, source = self.jump, self.source
        fitted = source.jump
        if self.transient.aliased is not None and not self.declared_size:
            yield "switching ripple hides the size of the jump: give the source's jump"
            return
        if self.declared_size and self.impedance_pu is None:
            return  # With no impedance, the terminals cannot confirm the source's jump.
        if source.misfit > _CLEAN_JUMP_MISFIT:
            if not self.declared_size:
                yield "the recorded voltage is not a source's clean jump: give the source's jump"
        elif not self._is_as_declared(source):
            yield f"the data show a jump of {fitted}, not {jump}"
        elif fitted.element != jump.element or abs(source.ratio - fitted.ratio) > abs(fitted.size_pu) / 4:
            yield "phase and magnitude jump together"

    def _setup_doubts(self, requirement: JumpRequirement) -> Iterator[str]:
        jump, source = self.jump, self.source
        if abs(jump.size / requirement.jump) < _SMALLEST_JUMP_SHARE:
            own = Jump(requirement.element, requirement.jump)
            unrecorded = " (if the source's own voltage was not recorded, give its jump)"
            hint = "" if self.declared_size else unrecorded
            yield f"a jump of {jump} is too small to stand for the code's {own}{hint}"
        if self.impedance_pu is None:
            yield "the impedance between source and device is not known: give that impedance"
            return
        if not impedance_matches(self.impedance_pu, requirement.impedance_pu):
            found, wanted = show_impedance(self.impedance_pu), show_impedance(requirement.impedance_pu)
            yield f"the step was taken behind {found}, not the code's {wanted}"
        elif source.misfit <= _CLEAN_JUMP_MISFIT and not any(
            impedance_matches(source.impedance_pu, expected_pu) for expected_pu in (0j, self.impedance_pu)
        ):
            seen, stated = show_impedance(source.impedance_pu), show_impedance(self.impedance_pu)
            yield f"the data show {seen} between the source and the sensors, not {stated}"
        yield from dispatch_doubts(self.terminals.operating_point, requirement)
