"""A jump held against a requirement. Measured and predicted jumps go through the same lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from analysis.judging.checks import Verdict
from analysis.judging.jump_limits import JumpMethod, JumpRequirement
from analysis.jump.circuit import LARGEST_REACTANCE_PU, fit_reactance
from analysis.jump.criteria import (
    Criterion,
    Figures,
    criteria_of,
    read_figures,
    required_peak_pu,
    spanning,
    verdict_of,
)
from analysis.jump.trace import Trace
from analysis.jump.transient import Jump, Transient
from analysis.reading import Reading


@dataclass(frozen=True, eq=False)
class JumpOutcome:
    transient: Transient
    jump: Jump
    method: JumpMethod
    figures: Figures
    criteria: tuple[Criterion, ...] = ()
    # Given or fitted, where a limit comes from it.
    reactance_pu: Reading | None = None
    doubts: tuple[str, ...] = ()

    @cached_property
    def trace(self) -> Trace:
        return Trace.of(self.transient, self.jump, self.method)

    @property
    def verdict(self) -> Verdict:
        """Of the criteria alone, whatever the doubts."""
        return verdict_of(self.criteria)

    @property
    def summary(self) -> str:
        """The criteria that decide the verdict."""
        lead = {
            "pass": "within the limits",
            "fail": "outside the limits",
            "inconclusive": "too close to call",
        }
        deciding = (str(each) for each in self.criteria if each.verdict == self.verdict)
        return f"{lead[self.verdict]}: {', '.join(deciding)}"


def evaluate(
    views: Sequence[Transient],
    terminals: Transient,
    jump: Jump,
    method: JumpMethod,
    jump_share: float = 0.0,
    gain_share: float = 0.0,
    phase_rad: float = 0.0,
) -> JumpOutcome:
    """The first view of the event gives the values, and the intervals span all of them.

    `jump_share` is how far the figures may be from those of the requirement's own jump. `gain_share` and
    `phase_rad` bound the sensors' error in power.
    """
    requirement = method if isinstance(method, JumpRequirement) else None
    reactance, peak_pu, lacks_reactance = None, None, False
    if requirement:
        if requirement.peak_share or requirement.droop_pu:
            given_pu = requirement.effective_reactance_pu
            reactance = Reading.around(given_pu, 0) if given_pu else fit_reactance(terminals)
            lacks_reactance = reactance is None
        # With none, the peak is held against the lowest limit that any reactance would set.
        reactance_pu = reactance.value if reactance else LARGEST_REACTANCE_PU
        peak_pu = required_peak_pu(requirement, jump, terminals.operating_point.v_pu, reactance_pu)

    target_pu = peak_pu if requirement and requirement.rise_to == "required" else None
    first, *others = (read_figures(view, jump, method, target_pu, phase_rad) for view in views)
    figures = {name: reading.widened(jump_share) for name, reading in spanning(first, others).items()}
    figures["peak_pu"] = figures["peak_pu"].widened(gain_share)
    criteria = criteria_of(figures, requirement, peak_pu, reactance, views[0].grid_hz) if requirement else ()
    doubts = views[0].doubts
    # What fails for every reactance needs none.
    if lacks_reactance and verdict_of(criteria) != "fail":
        doubts += ("no effective reactance fits the response, and none was given",)
    return JumpOutcome(views[0], jump, method, figures, criteria, reactance, doubts)
