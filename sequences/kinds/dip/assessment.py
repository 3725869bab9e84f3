"""From a capture of a played dip, or from another tool's recording of one, to its findings."""

import math
from dataclasses import dataclass, replace

from analysis.errors import InputError
from analysis.events.cycles import PhasorTrack, one_cycle_dft
from analysis.events.dip_finding import DipTimes, find_dip, found_behind, played_dip, screen_dip
from analysis.events.dip_limits import DipMethod, DipRequirement, DipShape
from analysis.events.grid_fit import fitted_impedance
from analysis.events.measured_dip import MeasuredDip, before_dip, point_before
from analysis.events.oscillation import STRETCH_S, Remainder
from analysis.events.peak import peak_current
from analysis.events.ride_through import Witness, ceased_s, ride_through, stopped_s
from analysis.events.severity import severity
from analysis.judging.impedance import impedance_matches
from analysis.judging.verdict import dispatch_doubts
from analysis.signals.recording import Recording
from analysis.signals.screening import clipped_at_full_scale
from analysis.stimuli.played import Played
from sequences.findings import Evidence
from sequences.kinds.dip.findings import DipCase, DipFindings
from sequences.kinds.dip.procedure import DipLabels, DipTest
from sequences.kinds.riding import other_impedance

# The device's answer to the clearing shows the impedance.
_FITTED_S = 0.5


@dataclass(frozen=True, eq=False)
class _Recorded:
    evidence: Evidence[DipRequirement]
    track: PhasorTrack
    times: DipTimes
    # Between the source and the sensors, if the data show it.
    impedance_pu: complex | None

    @classmethod
    def of(cls, evidence: Evidence[DipRequirement], times: DipTimes, known_pu: complex | None) -> "_Recorded":
        track = one_cycle_dft(evidence.recordings[0], evidence.rating, evidence.tolerances, times.grid_hz)
        if known_pu is None:
            last_s = min(float(track.time_s[-1]), stopped_s(track, times.start.low) - track.cycle_s)
            # With no end in sight, the source may still be steady.
            from_s = times.end.high if math.isfinite(times.end.high) else last_s - _FITTED_S
            known_pu = fitted_impedance(track, from_s, min(from_s + _FITTED_S, last_s))
        return cls(evidence, track, times, known_pu)

    def measured(self, method: DipMethod, asked: DipShape | None = None) -> MeasuredDip:
        track, start, end = self.track, self.times.start, self.times.end
        held_until_s, returns_s = min(end.low, float(track.time_s[-1])), [end.value]
        if asked and asked.then:
            held_until_s = start.low + asked.duration_s
            returns_s = [start.value + each for each in asked.returns_s]
        change = track.v_positive.less(before_dip(track.v_positive, self.times))
        is_swell = asked.is_swell if asked else change.between(start.low, held_until_s).mean().value > 0
        ceased = ceased_s(self.evidence.recordings[0], self.evidence.rating, start.low, returns_s[0])
        return MeasuredDip(track, self.times, method, is_swell, held_until_s, tuple(returns_s), ceased)

    def dispatch_doubts(self, requirement: DipRequirement) -> list[str]:
        return dispatch_doubts(point_before(self.track, self.times), requirement)

    def impedance_doubts(self, wanted_pu: complex) -> list[str]:
        found_pu, stated = self.impedance_pu, self.evidence.details.get("impedance_pu")
        # Sensors on the source's side show no impedance, so the user's word stands unless they show another.
        if stated and (found_pu is None or impedance_matches(found_pu, 0j)):
            found_pu = complex(*stated)
        if found_pu is None:
            return ["the recording does not show the test impedance"] if wanted_pu else []
        if impedance_matches(found_pu, wanted_pu):
            return []
        return [other_impedance("the impedance to the source", found_pu, wanted_pu)]

    def findings(self, shown: DipCase, judged: list[DipCase], witness: Witness) -> DipFindings:
        evidence, times, track = self.evidence, self.times, self.track
        ride = ride_through(track, self.impedance_pu or 0j, times.start.low, times.end.value, witness)
        recording, rating = evidence.recordings[0], evidence.rating
        peak = peak_current(recording, rating, evidence.tolerances, times.start.low, track.cycle_s)
        calm = Remainder.until(recording, rating, times.start.low, times.steady_from_s)
        residual = Remainder.until(recording, rating, recording.duration_s).oscillation_pu(calm)
        if not recording.duration_s - STRETCH_S > times.end.high:
            residual = residual.including(0.0).including(math.inf)
        return DipFindings(evidence, shown, judged, ride, peak, residual, self.impedance_pu)


def assess(evidence: Evidence[DipRequirement]) -> DipFindings:
    """A recording with no program of ours is searched for its dip, and judged by each dip of the code."""
    if not evidence.recordings:
        raise InputError("the step has no capture")
    recording = evidence.recordings[0]
    played = Played.during(recording)
    if played and evidence.settings and "shape" in recording.labels:
        return _of_capture(evidence, recording, played)
    return _of_file(evidence, recording)


def _of_capture(evidence: Evidence[DipRequirement], recording: Recording, played: Played) -> DipFindings:
    labels, requirement = DipLabels.model_validate(recording.labels), evidence.requirement
    procedure, shape = DipTest.model_validate(evidence.settings), labels.shape
    times = played_dip(recording, evidence.rating, shape, played.start_sample / recording.sample_rate_hz)
    recorded = _Recorded.of(evidence, times, labels.set_up.impedance_pu)
    doubts = [
        *clipped_at_full_scale(recording),
        *recorded.impedance_doubts(procedure.impedance_pu(requirement)),
    ]
    if differences := str(severity(recorded.track, recorded.impedance_pu or 0j, times, shape)):
        doubts.append(f"the source did not play {shape.described()}: {differences}")
    if requirement:
        doubts += recorded.dispatch_doubts(requirement)
    case = DipCase(recorded.measured(procedure.method(requirement), shape), requirement, doubts, shape)
    return recorded.findings(
        case, [case] if requirement else [], labels.set_up.witness(evidence.device_failure_cause)
    )


def _of_file(evidence: Evidence[DipRequirement], recording: Recording) -> DipFindings:
    doubts = list(screen_dip(recording, evidence.rating) or clipped_at_full_scale(recording))
    recorded = _Recorded.of(evidence, find_dip(recording, evidence.rating), None)
    if recorded.impedance_pu and not impedance_matches(recorded.impedance_pu, 0j):
        times = found_behind(recording, evidence.rating, recorded.times, recorded.impedance_pu)
        recorded = replace(recorded, times=times)
    in_code = evidence.code.of_type(DipRequirement) if evidence.code else []
    requirements = [evidence.requirement] if evidence.requirement else in_code
    cases = [_file_case(recorded, requirement, doubts) for requirement in requirements]
    plain = DipCase(recorded.measured(DipMethod()), None, doubts)
    # The plots have the limits of a requirement that this very dip settles, if there is one.
    shown = next((case for case in cases if not case.doubts and not case.harsher), plain)
    return recorded.findings(replace(shown, doubts=doubts), cases, None)


def _file_case(recorded: _Recorded, requirement: DipRequirement, doubts: list[str]) -> DipCase:
    """A code that names no grid is held against the voltage as it was recorded."""
    doubts = [*doubts, *recorded.dispatch_doubts(requirement)]
    if requirement.scr:
        doubts += recorded.impedance_doubts(requirement.impedance_pu)
    impedance_pu = (recorded.impedance_pu if requirement.scr else None) or 0j
    milder, harsher, is_deeper = severity(recorded.track, impedance_pu, recorded.times, requirement)
    if milder:
        doubts.append(f"the recording is less severe than {requirement.described()}: {milder}")
        return DipCase(recorded.measured(requirement), requirement, doubts)
    if not harsher:
        return DipCase(recorded.measured(requirement, requirement), requirement, doubts, requirement)
    # A current that runs into its limit also gets there sooner.
    eased = ["reactive_current_pu", "negative_current_pu", "response_s", "settling_s"] if is_deeper else []
    if requirement.then:
        # Recovery is then timed from the recording's last edge, and not from the profile's return.
        eased.append("recovery_s")
    measured = recorded.measured(requirement)
    # What the device reaches after the code's dip would have ended does not count.
    held_until_s = min(measured.held_until_s, recorded.times.start.low + requirement.duration_s)
    return DipCase(replace(measured, held_until_s=held_until_s), requirement, doubts, None, harsher, eased)
