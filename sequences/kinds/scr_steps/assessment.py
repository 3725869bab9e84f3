"""What the steps to a weaker grid show."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events.cycles import one_cycle_dft
from analysis.events.dip_finding import played_dip
from analysis.events.dip_limits import ScrStepsRequirement
from analysis.events.measured_dip import point_before
from analysis.events.oscillation import Remainder
from analysis.events.ride_through import RideThrough
from analysis.events.severity import severity
from analysis.events.weak_grid import SWITCHING_S, GridChange
from analysis.judging.checks import Check, verdict_within
from analysis.judging.codes import grid_impedance_pu
from analysis.judging.impedance import impedance_matches
from analysis.judging.verdict import dispatch_doubts
from analysis.reading import Reading
from analysis.signals.screening import clipped_at_full_scale
from analysis.stimuli.played import Played
from sequences.findings import Evidence, Figure, Findings
from sequences.kinds.riding import (
    NO_FAULT_BRANCH,
    judged,
    names_the_loss,
    other_impedance,
    residual_figure,
    ride_figures,
)
from sequences.kinds.scr_steps import section
from sequences.kinds.scr_steps.procedure import ScrLabels, ScrSteps
from sequences.kinds.scr_steps.section import OnOneGrid
from sequences.section import Part, Plot, warnings


@dataclass(frozen=True, eq=False)
class ScrFindings(Findings):
    evidence: Evidence[ScrStepsRequirement]
    series: ScrSteps | ScrStepsRequirement
    changes: Sequence[GridChange]
    set_up_doubts: Sequence[str]

    @cached_property
    def grids(self) -> list[OnOneGrid]:
        # The power before the first fault, so that a loss cannot creep in step by step.
        dispatched, band_pu = self.changes[0].power_before, self.series.recovery_band_pu
        return [
            OnOneGrid(scr, change, change.recovery(dispatched, band_pu))
            for scr, change in zip(self.series.scr_steps, self.changes, strict=False)
        ]

    @cached_property
    def ride(self) -> RideThrough:
        rides = [change.ride for change in self.changes]
        return RideThrough(
            *(Reading.largest([getattr(each, key) for each in rides]) for key in ("trips", "slips"))
        )

    @cached_property
    def held(self) -> list[OnOneGrid]:
        """The steps before the first on which the device was not seen to be stable."""
        return list(itertools.takewhile(lambda grid: grid.stability == "pass", self.grids))

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        figures = {
            **ride_figures(self.ride),
            "recovery_s": Figure(
                "power recovery", Reading.largest([each.recovery for each in self.grids]), "s", "higher"
            ),
            "damping_ratio": Figure(
                "damping of P and Q", Reading.least([each.damping for each in self.changes]), "", "lower"
            ),
            "residual_pu": residual_figure(Reading.largest([each.residual for each in self.changes])),
        }
        if self.held and (found_pu := self.held[-1].change.found_pu):
            sensors = self.evidence.tolerances.or_ordinary
            # The drop is a small difference of two voltages, so the fit adds an error of its own.
            share = math.hypot(sensors.voltage_gain_percent, sensors.current_gain_percent, 1.0) / 100
            weakest = Reading.around(1 / abs(found_pu), share / abs(found_pu))
            # The device may have been stable on the next grids too.
            for grid in itertools.takewhile(
                lambda each: each.stability != "fail", self.grids[len(self.held) :]
            ):
                weakest = weakest.including((1 - share) / abs(grid.change.after_pu))
            figures["weakest_scr"] = Figure("weakest stable SCR", weakest, "", "higher")
        return figures

    @cached_property
    def doubts(self) -> Sequence[str]:
        doubts = list(self.set_up_doubts)
        for grid in self.grids:
            doubts += [f"at SCR {grid.scr:g}, {doubt}" for doubt in self._doubts_of(grid.change)]
        return doubts

    def _doubts_of(self, change: GridChange) -> Iterator[str]:
        fault = self.series.dip
        if differences := str(severity(change.track, change.before_pu, change.times, fault)):
            yield f"the source did not play {fault.described()}: {differences}"
        if change.found_pu is not None and not change.is_confirmed:
            yield other_impedance("the impedance", change.found_pu, change.asked_pu)
        elif change.found_pu is None and not (change.ride.loss and math.isfinite(change.stopped_s)):
            yield f"the data do not show the new impedance within {SWITCHING_S:g} s of the clearing"

    @cached_property
    def checks(self) -> Sequence[Check]:
        if (requirement := self.evidence.requirement) is None:
            return []
        limits: dict[str, tuple[float | None, float | None]] = {
            "trips": (None, 0.0),
            "pole_slips": (None, 0.0),
            "recovery_s": (None, requirement.longest_recovery_s),
            "residual_pu": (None, requirement.residual_pu),
        }
        if requirement.damping_ratio:
            limits["damping_ratio"] = requirement.damping_ratio, None
        return [self._check(name, bounds) for name, bounds in limits.items()]

    def _check(self, name: str, bounds: tuple[float | None, float | None]) -> Check:
        check = judged(self.evidence, self.ride, self.figures[name], bounds, self.doubts)
        untested = self.series.scr_steps[len(self.changes) :]
        if check.verdict == "pass" and untested:
            return replace(
                check, verdict="inconclusive", reason=f"SCR {untested[0]:g} was not reached; {check.reason}"
            )
        failed = (grid for grid in self.grids if verdict_within(grid.readings[name], *bounds) == "fail")
        if check.verdict == "fail" and (first := next(failed, None)):
            return replace(check, reason=f"first at SCR {first.scr:g}: {check.reason}")
        return check

    @cached_property
    def names_device_failure(self) -> bool:
        return names_the_loss(self.checks)

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        columns = [
            {
                "scr": np.full(len(track.time_s), grid.scr),
                "time_s": track.time_s - grid.change.times.end.value,
                "v_positive_pu": track.v_positive.value,
                "p_pu": track.p.value,
                "q_pu": track.q.value,
            }
            for grid in self.grids
            for track in [grid.change.track]
        ]
        return {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}

    @cached_property
    def plots(self) -> Sequence[Plot]:
        requirement = self.evidence.requirement
        limit_s = requirement.longest_recovery_s if requirement else None
        return [section.steps_plot(self.grids, self.series.recovery_band_pu, limit_s)]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        yield from warnings(self.doubts)
        yield from self.plots
        yield section.steps_table(self.grids)
        point = point_before(self.changes[0].track, self.changes[0].times)
        responses = [each.response for each in others if each.response]
        yield from section.beside_nyquist(self.series, len(self.held), len(self.grids), point, responses)
        yield from self.figure_table()
        yield NO_FAULT_BRANCH

    def to_dict(self) -> dict[str, Any]:
        grids = [
            {"scr": grid.scr, "impedance_in_data_pu": grid.change.found_pu}
            | {name: reading.value for name, reading in grid.readings.items()}
            for grid in self.grids
        ]
        return {"grids": grids, "doubts": self.doubts}


def assess(evidence: Evidence[ScrStepsRequirement]) -> ScrFindings:
    if not evidence.recordings:
        raise InputError("the step has no capture")
    series, rating = evidence.requirement or ScrSteps.model_validate(evidence.settings), evidence.rating
    before_pu = grid_impedance_pu(series.scr, series.x_over_r)
    changes: list[GridChange] = []
    doubts: list[str] = []
    calm = None
    for recording in evidence.recordings:
        labels, played = ScrLabels.model_validate(recording.labels), Played.during(recording)
        if played is None:
            raise InputError(f"{recording.name}: no fault was played")
        measured_pu = labels.set_up.impedance_pu
        if not changes and measured_pu is not None and not impedance_matches(measured_pu, before_pu):
            doubts.append(other_impedance("the grid at the start", measured_pu, before_pu))
        doubts += clipped_at_full_scale(recording)
        is_last = recording is evidence.recordings[-1]
        start_s = played.start_sample / recording.sample_rate_hz + labels.lead_s
        # That before the first fault, so that an oscillation cannot creep in step by step.
        calm = calm or Remainder.until(recording, rating, start_s - labels.lead_s)
        change = GridChange(
            one_cycle_dft(recording, rating, evidence.tolerances, rating.f0_hz),
            played_dip(recording, rating, series.dip, start_s),
            before_pu if measured_pu is None else measured_pu,
            grid_impedance_pu(labels.scr, series.x_over_r),
            labels.set_up.witness(evidence.device_failure_cause if is_last else None),
            Remainder.until(recording, rating, recording.duration_s).oscillation_pu(calm),
        )
        changes.append(change)
        before_pu = change.after_pu
    if evidence.requirement:
        doubts += dispatch_doubts(point_before(changes[0].track, changes[0].times), evidence.requirement)
    return ScrFindings(evidence, series, changes, doubts)
