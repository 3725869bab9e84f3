"""A dip's figures and checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from analysis.arrays import Floats
from analysis.events.dip_limits import DipRequirement, DipShape
from analysis.events.measured_dip import LIMIT_SHARE, MeasuredDip, point_before
from analysis.events.oscillation import STRETCH_S
from analysis.events.ride_through import RideThrough
from analysis.judging.checks import Check
from analysis.jump.criteria import show_impedance
from analysis.reading import Reading
from sequences.findings import Evidence, Figure, Findings
from sequences.kinds.dip.plots import dip_plots
from sequences.kinds.riding import NO_FAULT_BRANCH, judged, names_the_loss, residual_figure, ride_figures
from sequences.section import Facts, Part, Plot

Bounds = tuple[float | None, float | None]
_AT_MOST = ("peak_current_pu", "response_s", "settling_s", "current_limit_s", "cessation_s", "recovery_s")
_LEAD = Figure("lead of the negative-sequence current", Reading(0.0, -180.0, 180.0), "deg")


@dataclass(frozen=True, eq=False)
class DipCase:
    """The dip, as it is read for one requirement."""

    measured: MeasuredDip
    requirement: DipRequirement | None
    doubts: Sequence[str]
    # What the source was to do, if this is that dip.
    asked: DipShape | None = None
    # How a file's dip goes beyond the requirement's, and the figures whose limits that makes easier to meet.
    harsher: str = ""
    eased: Sequence[str] = ()


def _limits(requirement: DipRequirement) -> dict[str, Bounds]:
    reactive_pu = requirement.reactive_current_pu
    limits: dict[str, Bounds] = {
        "trips": (None, 0.0 if requirement.no_trip else None),
        "pole_slips": (None, 0.0 if requirement.no_pole_slip else None),
        "reactive_current_pu": (None, -reactive_pu)
        if reactive_pu and requirement.is_swell
        else (reactive_pu, None),
        "negative_current_pu": (requirement.negative_current_pu, None),
        "negative_lead_deg": requirement.negative_lead_deg or (None, None),
        **{name: (None, getattr(requirement, name)) for name in _AT_MOST},
        "residual_pu": (None, requirement.residual_pu if requirement.recovery_s else None),
    }
    return {name: bounds for name, bounds in limits.items() if bounds != (None, None)}


@dataclass(frozen=True, eq=False)
class DipFindings(Findings):
    evidence: Evidence[DipRequirement]
    shown: DipCase
    cases: Sequence[DipCase]
    ride: RideThrough
    peak: Reading
    # The quick oscillation at the recording's end.
    residual: Reading
    impedance_pu: complex | None

    def _figures_of(self, dip: MeasuredDip) -> dict[str, Figure]:
        track, level_pu = dip.track, LIMIT_SHARE * dip.method.current_limit_pu
        figures = {
            "duration_s": Figure("duration", dip.times.duration, "s", "neither"),
            "v_positive_pu": Figure(
                "positive-sequence voltage", dip.last_size(track.v_positive), "pu", "neither"
            ),
            "v_negative_pu": Figure(
                "negative-sequence voltage", dip.last_size(track.v_negative), "pu", "neither"
            ),
            "active_current_pu": Figure("active current", dip.last_cycle(dip.active_current), "pu"),
            "reactive_current_pu": Figure("reactive current", dip.last_cycle(dip.reactive_current), "pu"),
            "negative_current_pu": Figure("negative-sequence current", dip.last_size(track.i_negative), "pu"),
        }
        if dip.negative_lead:
            figures["negative_lead_deg"] = replace(_LEAD, reading=dip.negative_lead)
        return figures | {
            "peak_current_pu": Figure("peak current", self.peak, "pu", "higher"),
            "response_s": Figure("response time", dip.response, "s", "higher"),
            "settling_s": Figure("settling time", dip.settling, "s", "higher"),
            "current_limit_s": Figure(
                f"time in current limit (over {level_pu:.4g} pu)", dip.time_in_limit, "s", "higher"
            ),
            "cessation_s": Figure("momentary cessation", dip.cessation, "s", "higher"),
            "recovery_s": Figure("power recovery", dip.recovery, "s", "higher"),
            "residual_pu": residual_figure(self.residual),
            **ride_figures(self.ride),
        }

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        return self._figures_of(self.shown.measured)

    def _checks_of(self, case: DipCase) -> Iterator[Check]:
        assert case.requirement
        evidence = replace(self.evidence, requirement=case.requirement)
        figures = {"negative_lead_deg": _LEAD} | self._figures_of(case.measured)
        if case.measured.observed_s - STRETCH_S < (case.requirement.recovery_s or 0):
            # It may yet die away in time.
            figures["residual_pu"] = residual_figure(self.residual.including(0.0))
        for name, bounds in _limits(case.requirement).items():
            check = judged(evidence, self.ride, figures[name], bounds, case.doubts)
            is_eased = check.verdict == "pass" and name in case.eased
            if case.harsher and (is_eased or check.verdict == "fail"):
                reason = f"{check.reason}; the recording is more severe than the code's dip: {case.harsher}"
                check = replace(check, verdict="inconclusive" if is_eased else "fail", reason=reason)
            yield check

    @cached_property
    def checks(self) -> Sequence[Check]:
        return [check for case in self.cases for check in self._checks_of(case)]

    @cached_property
    def names_device_failure(self) -> bool:
        return names_the_loss(self.checks)

    @cached_property
    def doubts(self) -> Sequence[str]:
        return self.shown.doubts

    @cached_property
    def traces(self) -> Mapping[str, Floats]:
        dip, track = self.shown.measured, self.shown.measured.track
        courses = {
            "v_positive_pu": track.v_positive,
            "v_negative_pu": track.v_negative,
            "active_current_pu": dip.active_current,
            "reactive_current_pu": dip.reactive_current,
            "negative_current_pu": track.i_negative,
            "highest_current_pu": track.i_highest,
            "p_pu": track.p,
            "q_pu": track.q,
        }
        return {"time_s": track.time_s - dip.times.start.value} | {
            name: each.value for name, each in courses.items()
        }

    @cached_property
    def plots(self) -> Sequence[Plot]:
        shown, evidence = self.shown, self.evidence
        return dip_plots(
            shown.measured,
            shown.requirement,
            shown.asked,
            self.impedance_pu,
            evidence.recordings[0],
            evidence.rating,
        )

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        dip, is_played = self.shown.measured, bool(self.evidence.settings)
        point, impedance_pu = point_before(dip.track, dip.times), self.impedance_pu
        held_s = dip.held_until_s - dip.times.start.value
        pairs = [("Asked for", self.shown.asked.described())] if self.shown.asked else []
        pairs += [
            ("Start", f"{dip.times.start.value:.4f} s into the recording"),
            ("Operating point before it", f"V {point.v_pu:.3f}, P {point.p_pu:z.3f}, Q {point.q_pu:z.3f} pu"),
            (
                "Impedance to the source",
                "not known" if impedance_pu is None else show_impedance(impedance_pu),
            ),
            (
                "Filter",
                f"A DFT over one cycle of {dip.times.grid_hz:.2f} Hz. The times include its delay. Voltages "
                f"and currents are of the cycle that ends {held_s:.3f} s after the start",
            ),
        ]
        yield Facts(pairs)
        yield from super().section(others)
        if is_played:
            yield NO_FAULT_BRANCH

    def to_dict(self) -> dict[str, Any]:
        dip = self.shown.measured
        point = point_before(dip.track, dip.times)
        return {
            "start_s": dip.times.start.value,
            "grid_hz": dip.times.grid_hz,
            "operating_point": {"V": point.v_pu, "P": point.p_pu, "Q": point.q_pu},
            "impedance_in_data_pu": self.impedance_pu,
            "doubts": self.doubts,
        }
