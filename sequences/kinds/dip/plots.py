"""Plots of a dip, with the limits drawn in."""

import math
from collections.abc import Iterator

import numpy as np

from analysis.events.course import Course
from analysis.events.cycles import positive
from analysis.events.dip_limits import DipRequirement, DipShape
from analysis.events.measured_dip import MeasuredDip, before_dip
from analysis.events.severity import asked_phases
from analysis.rating import Rating
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale
from sequences.section import Area, Curve, Limit, Panel, Plot

_TIME = "Time from the start of the dip, s"
_CYCLES_ROUND = 3
# Of a longer dip, the waveforms show only the start.
_WAVEFORM_S = 0.4
Content = Curve | Limit | Area


def dip_plots(
    dip: MeasuredDip,
    limits: DipRequirement | None,
    asked: DipShape | None,
    impedance_pu: complex | None,
    recording: Recording,
    rating: Rating,
) -> list[Plot]:
    track, start_s = dip.track, dip.times.start.value
    margin_s = _CYCLES_ROUND * track.cycle_s
    close_s = dip.held_until_s + 2 * margin_s

    def curve(name: str, course: Course, until_s: float = math.inf) -> Curve:
        shown = course.between(start_s - margin_s, until_s)
        return Curve(name, shown.time_s - start_s, shown.value)

    voltages = [curve("Positive", track.v_positive), curve("Negative", track.v_negative)]
    if asked:
        time_s = voltages[0].x
        if limits and limits.scr and impedance_pu:
            voltages.append(curve("Positive, at the source", track.behind(impedance_pu).v_positive))
        voltages.append(
            Curve(
                "Asked", time_s, np.abs(positive(asked_phases(asked, time_s))), line="dashed", colour="grey"
            )
        )
    currents = [
        curve("Reactive", dip.reactive_current, close_s),
        curve("Active", dip.active_current, close_s),
        curve("Negative", track.i_negative, close_s),
    ]
    power = [curve("P", track.p), curve("Q", track.q)]
    time_s, phases_pu = _waveforms(recording, rating, start_s - margin_s, min(close_s, start_s + _WAVEFORM_S))
    phases = [Curve("", time_s - start_s, phase, line="thin") for phase in phases_pu.T]
    peak_pu = limits.peak_current_pu if limits else None
    peaks = [Limit("Highest peak", y=peak_pu), Limit("", y=-peak_pu)] if peak_pu else []
    whole = [
        Panel(_TIME, "Voltage, pu", voltages),
        Panel(_TIME, "Power, pu", [*power, *_recovery(dip, limits)]),
    ]
    return [
        Plot("The sequence voltages and the power, through a one-cycle DFT.", whole),
        Plot(
            "The sequence currents in the dip.",
            [Panel(_TIME, "Current, pu", [*currents, *_support(dip, limits)])],
        ),
        Plot(
            "The waveforms, as sampled.",
            [Panel(_TIME, "Voltage, pu", phases[:3]), Panel(_TIME, "Current, pu", [*phases[3:], *peaks])],
        ),
    ]


def _waveforms(
    recording: Recording, rating: Rating, from_s: float, until_s: float
) -> tuple[np.ndarray, np.ndarray]:
    first, last = (max(0, round(each * recording.sample_rate_hz)) for each in (from_s, until_s))
    samples = recording.samples[first:last] * per_unit_scale(rating)
    return (first + np.arange(len(samples))) / recording.sample_rate_hz, samples


def _recovery(dip: MeasuredDip, limits: DipRequirement | None) -> Iterator[Content]:
    track, band_pu = dip.track, dip.method.recovery_band_pu
    if (back_s := dip.returns_s[0]) >= track.time_s[-1]:
        return
    start_s, before_pu = dip.times.start.value, before_dip(track.p, dip.times).mean().value
    span_s = np.array([back_s, track.time_s[-1]]) - start_s
    yield Area("P has recovered", span_s, before_pu - band_pu, before_pu + band_pu, allowed=True)
    if limits and limits.recovery_s:
        yield Limit("Longest recovery", x=back_s - start_s + limits.recovery_s)


def _support(dip: MeasuredDip, limits: DipRequirement | None) -> Iterator[Content]:
    held_s, sign = dip.held_until_s - dip.times.start.value, -1 if dip.is_swell else 1
    last_pu, (below_pu, above_pu) = dip.last_cycle(dip.reactive_current).value, dip.method.settling_band_pu
    edges_pu = sorted([last_pu - sign * below_pu, last_pu + sign * above_pu])
    settled_s = min(limits.settling_s or 0, held_s) if limits else 0
    yield Area("Settled", np.array([settled_s, held_s]), edges_pu[0], edges_pu[1], allowed=True)
    if limits is None:
        return
    last_cycle_s = (held_s - dip.track.cycle_s, held_s)
    if limits.reactive_current_pu:
        yield Limit("Least reactive", y=sign * limits.reactive_current_pu, span=(0, held_s))
    if limits.negative_current_pu:
        yield Limit("Least negative", y=limits.negative_current_pu, span=last_cycle_s)
    if limits.response_s:
        yield Limit("Longest response", x=limits.response_s)
