"""Plays a fault for each step, and switches the next impedance in as it clears."""

from pydantic import Field

from analysis.errors import InputError
from analysis.events.dip_limits import DipMethod, ScrSeries, ScrStepsRequirement
from analysis.judging.codes import grid_impedance_pu
from analysis.stimuli.program import Program, Segment
from sequences.kinds.riding import SetUp, needed_for
from sequences.procedure import BenchFacts, Notes, Plan, Procedure, Rig

_BEFORE_S = 0.3
# The impedance is measured, the program waits in the output's queue, and the bench confirms the recovery.
_OVERHEAD_S = 1.5
# A switch is best timed where a block of samples ends, and this is the usual length of one.
_BLOCK_S = 0.1


class ScrLabels(Notes):
    scr: float
    set_up: SetUp
    # From the program's start to the fault's.
    lead_s: float = 0.0


def _lead_s(series: ScrSeries) -> float:
    """So that the fault clears a whole number of blocks after the program starts."""
    return _BLOCK_S + -series.duration_s % _BLOCK_S


def _program(series: ScrSeries) -> Program:
    return Program([Segment(_lead_s(series)), *series.dip.program(series.hold_s).segments])


class ScrSteps(Procedure[ScrStepsRequirement], ScrSeries):
    """The series is the code's, or else the one that is given here."""

    # The grid at the start.
    scr: float | None = Field(None, ge=1, le=1e6)
    x_over_r: float = Field(6.0, gt=0, le=1e6)

    def series(self, requirement: ScrStepsRequirement | None) -> "ScrSteps | ScrStepsRequirement":
        if requirement and (given := self.model_dump(exclude_defaults=True)):
            raise InputError(
                f"the code sets the steps and the fault: leave out {', '.join(given)}, or the code"
            )
        if self.scr and self.scr <= self.scr_steps[0]:
            raise InputError("scr is the grid at the start, and has to be above the first of scr_steps")
        return requirement or self

    def impedance_pu(self, requirement: ScrStepsRequirement | None) -> complex:
        series = requirement or self
        return grid_impedance_pu(series.scr, series.x_over_r)

    def plan(self, facts: BenchFacts, requirement: ScrStepsRequirement | None) -> Plan:
        series = self.series(requirement)
        program, lead_s = _program(series), _lead_s(series)
        event = needed_for(series.dip, lead_s + series.hold_s, DipMethod().current_limit_pu, facts.limits)
        count, recorded_s = len(series.scr_steps), _BEFORE_S + program.duration_s
        return Plan(
            count * (recorded_s + _OVERHEAD_S),
            count * recorded_s,
            (program,),
            event.model_copy(update={"switch_under_load": True}),
            tuple(grid_impedance_pu(scr, series.x_over_r) for scr in (series.scr, *series.scr_steps) if scr),
        )

    def run(self, rig: Rig, requirement: ScrStepsRequirement | None) -> None:
        series = self.series(requirement)
        program, lead_s = _program(series), _lead_s(series)
        for number, scr in enumerate(series.scr_steps, 1):
            labels = ScrLabels(scr=scr, set_up=SetUp.of(rig), lead_s=lead_s).model_dump(mode="json")
            with rig.event():
                rig.record(
                    f"grid-{number}",
                    program.duration_s,
                    stimulus=program,
                    before_s=_BEFORE_S,
                    labels=labels,
                    impedances_pu={lead_s + series.duration_s: grid_impedance_pu(scr, series.x_over_r)},
                )
            if rig.device_failure:
                break
