"""Plays one dip within a declared event, and records it with the recovery."""

from collections.abc import Iterator

from pydantic import Field, ValidationError

from analysis.errors import InputError
from analysis.events.dip_limits import DipKeys, DipMethod, DipRequirement, DipShape
from analysis.events.timing import LEAST_STAY_S
from analysis.judging.codes import grid_impedance_pu
from sequences.kinds.riding import SetUp, needed_for
from sequences.procedure import LONGEST_LEAD_IN_S, BenchFacts, Notes, Plan, Procedure, Rig

_LEAST_AFTER_S = 2.0
# Beyond the code's limit, so that a late recovery is seen to be one.
_SPARE_S = 1.0
# The impedance is measured, the program waits in the output's queue, and the bench confirms the recovery.
_OVERHEAD_S = 1.5


class DipLabels(Notes):
    shape: DipShape
    set_up: SetUp


class DipTest(Procedure[DipRequirement], DipKeys):
    """The dip and the grid are the code's, or else those that are given here."""

    scr: float | None = Field(None, ge=0.2, le=1e6)
    x_over_r: float = Field(6.0, gt=0, le=1e6)
    # As the maker declares it. None takes the code's.
    current_limit_pu: float | None = Field(None, gt=0, le=5)
    before_s: float = Field(0.3, ge=0.1, le=LONGEST_LEAD_IN_S)
    # None is long enough for the code's limits.
    after_s: float | None = Field(None, ge=0.5, le=60)

    def shape(self, requirement: DipRequirement | None) -> DipShape:
        keys = set(DipKeys.model_fields)
        if requirement and (given := self.model_dump(include={*keys, "scr"}, exclude_defaults=True)):
            raise InputError(f"the code sets the dip and the grid: leave out {', '.join(given)}, or the code")
        if not requirement and self.duration_s is None:
            raise InputError("a dip needs a code, or voltage_pu and duration_s")
        try:
            return DipShape(**(requirement or self).model_dump(include=keys))
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error

    def method(self, requirement: DipRequirement | None) -> DipMethod:
        keys = (requirement or DipMethod()).model_dump(include=set(DipMethod.model_fields))
        return DipMethod(**keys | self.model_dump(include={"current_limit_pu"}, exclude_none=True))

    def impedance_pu(self, requirement: DipRequirement | None) -> complex:
        return requirement.impedance_pu if requirement else grid_impedance_pu(self.scr, self.x_over_r)

    def _after_s(self, requirement: DipRequirement | None) -> float:
        recovery_s = requirement.recovery_s if requirement else None
        return self.after_s or max(_LEAST_AFTER_S, (recovery_s or 0) + _SPARE_S)

    def obstacles(self, plan: Plan, requirement: DipRequirement) -> Iterator[str]:
        if (needed_s := (requirement.recovery_s or 0) + LEAST_STAY_S) > self._after_s(requirement):
            yield f"after_s has to be at least {needed_s:g} s, to show that the power stays recovered"

    def plan(self, facts: BenchFacts, requirement: DipRequirement | None) -> Plan:
        shape, after_s = self.shape(requirement), self._after_s(requirement)
        program = shape.program(after_s)
        event = needed_for(shape, after_s, self.method(requirement).current_limit_pu, facts.limits)
        recorded_s = self.before_s + program.duration_s
        impedance_pu = self.impedance_pu(requirement)
        return Plan(
            recorded_s + _OVERHEAD_S, recorded_s, (program,), event, (impedance_pu,) * bool(impedance_pu)
        )

    def run(self, rig: Rig, requirement: DipRequirement | None) -> None:
        shape = self.shape(requirement)
        labels = DipLabels(shape=shape, set_up=SetUp.of(rig)).model_dump(mode="json")
        program = shape.program(self._after_s(requirement))
        with rig.event():
            rig.record("dip", program.duration_s, stimulus=program, before_s=self.before_s, labels=labels)
