"""A frequency ramp test's part of the report."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from analysis.events.ramp_criteria import droop_values_pu, too_wide_band_hz
from analysis.events.ramp_response import RampResponse
from analysis.judging.ramp_limits import ENERGY_WINDOW_S, RampRequirement
from analysis.jump.criteria import show_impedance
from analysis.reading import Reading
from sequences.findings import Figure, Findings
from sequences.section import Area, Curve, Facts, Limit, Panel, Part, Plot, Table, Text, number, span

_TIME = "Time from the first ramp, s"
_SHOWN_AFTER_S = 1.0
_HIGHEST_TONE_HZ = 5.0
_COMPARED = ("inertia_s", "droop_pu", "damping_pu")


def ramp_facts(measured: RampResponse, impedance_pu: complex | None) -> Facts:
    before, fit = measured.power_before_pu, measured.fit
    fitted = f"j{measured.course.reactance_pu:.3f} pu from the sensors, fitted"
    model = f"It misses the power by {100 * fit.misfit:.2g} % of the response"
    if terms := fit.best.terms[1:]:
        model += f". Further terms: {', '.join(terms)}"
    if measured.is_limited:
        model += ". Where the device may be at a limit, the power is left out"
    return Facts(
        [
            ("Operating point before it", f"P {before.real:z.3f}, Q {before.imag:z.3f} pu"),
            ("Impedance to the source", fitted if impedance_pu is None else show_impedance(impedance_pu)),
            ("Swing equation", model),
            ("Highest current", f"{measured.trace.current_pu.max():.2f} pu"),
        ]
    )


def course_plot(measured: RampResponse, requirement: RampRequirement | None) -> Plot:
    trace, fit = measured.trace, measured.fit
    time_s = trace.time_s - measured.ramps[0].start_s.value
    frequency = [
        Curve("Terminals", time_s, trace.frequency_hz, line="thin", colour="grey"),
        Curve("Source", time_s, measured.course.source_hz, colour="blue"),
    ]
    power: list[Curve | Area] = [
        Curve("Measured", time_s, trace.power_pu.real),
        Curve("Swing equation", time_s, np.where(fit.used, fit.power_pu, np.nan), line="dashed"),
    ]
    voltage: list[Curve | Area] = [Curve("", time_s, trace.voltage_pu)]
    for index, hold in enumerate(measured.holds if requirement else ()):
        assert requirement
        end = hold.ramp.end_of_hold(trace)
        if slack_pu := requirement.droop_tolerance_pu:
            low_pu, high_pu = measured.power_before_pu.real + np.array(
                droop_values_pu(measured, hold, requirement, too_wide_band_hz(measured, requirement).value)
            )
            name = "" if index else "Droop value"
            power.append(Area(name, time_s[end], low_pu - slack_pu, high_pu + slack_pu, allowed=True))
        if band_pu := requirement.settling_band_pu:
            mean_pu, name = float(trace.voltage_pu[end].mean()), "" if index else "Settled"
            voltage.append(Area(name, time_s[end], mean_pu - band_pu, mean_pu + band_pu, allowed=True))
    panels = [
        Panel(_TIME, "Frequency, Hz", frequency),
        Panel(_TIME, "P, pu", power, height=1.5),
        Panel(_TIME, "Voltage, pu", voltage),
    ]
    return Plot("The ramps and holds.", panels)


def first_ramp_plot(measured: RampResponse, requirement: RampRequirement | None) -> Plot:
    trace, ramp = measured.trace, measured.ramps[0]
    start_s, rate_pu = ramp.start_s.value, abs(ramp.rocof_hz_per_s.value) / trace.f0_hz
    shown = slice(
        measured.lead_in.start, trace.during(0, min(ramp.end_s + _SHOWN_AFTER_S, ramp.held_until_s)).stop
    )
    time_s, before_pu = trace.time_s[shown] - start_s, measured.power_before_pu.real
    without = measured.fit.swing._replace(inertia_s=0.0).power(
        trace, float(trace.frequency_hz[measured.lead_in].mean())
    )
    change_pu = ramp.sign * (trace.power_pu.real[shown] - before_pu)
    power = [
        Curve("Measured", time_s, change_pu),
        Curve("The droop's share", time_s, ramp.sign * (without[shown] - before_pu), line="dashed"),
    ]
    within = (time_s > 0) & (time_s <= ENERGY_WINDOW_S)
    energy: list[Curve | Limit] = [Curve("", time_s[within], np.cumsum(change_pu[within]) * trace.step_s)]
    if requirement and requirement.energy_inertia_s:
        least_s = 2 * requirement.energy_inertia_s * rate_pu * ENERGY_WINDOW_S
        energy.append(Limit(f"Least at {ENERGY_WINDOW_S:g} s", y=least_s))
    panels = [
        Panel(_TIME, "Opposing power, pu", power, width=1.5),
        Panel(_TIME, "Opposing energy, pu s", energy),
    ]
    return Plot("The first ramp. Inertia makes the gap between the curves.", panels, columns=2)


def ramp_table(measured: RampResponse) -> Table:
    holds, rows = {hold.ramp: hold for hold in measured.holds}, []
    for ramp in measured.ramps:
        hold = holds.get(ramp)
        readings = (hold.change_pu, hold.unsettled_pu, hold.damping_ratio) if hold else ()
        rows.append(
            [
                f"{ramp.from_hz:.3f} to {ramp.to_hz:.3f} Hz",
                number(ramp.rocof_hz_per_s.value, "+.3f", "Hz/s"),
                number(ramp.hold_s, ".2f", "s"),
                *([number(each.value, ".3f") for each in readings] or [number(None)] * 3),
            ]
        )
    return Table(["Ramp", "Rate", "Hold", "Change of P, pu", "Swing at its end, pu", "Damping ratio"], rows)


def beside_scan(
    measured: RampResponse, figures: Mapping[str, Figure], others: Sequence[Findings]
) -> Iterator[Part]:
    """The scan whose dispatch is nearest."""
    scans = [(each.response, each.figures) for each in others if each.response]
    if not scans:
        return
    before_pu = measured.power_before_pu.real
    response, scanned = min(scans, key=lambda each: abs(each[0].operating_point.p_pu - before_pu))
    pairs = [(figures[name], scanned[name]) for name in _COMPARED if name in figures and name in scanned]
    if (tone_hz := float(response.frequency_hz[0])) <= _HIGHEST_TONE_HZ:
        at_tone = Reading.around(abs(response.jacobian[0, 0, 1]), 2 * response.sigma[0, 0, 1])
        title = f"|P/theta| at {tone_hz:.3g} Hz"
        pairs.append(
            (Figure(title, measured.power_per_angle(tone_hz), "pu/rad"), Figure(title, at_tone, "pu/rad"))
        )
    rows = []
    for ours, theirs in pairs:
        agree = ours.reading.low <= theirs.reading.high and theirs.reading.low <= ours.reading.high
        title = ours.title[:1].upper() + ours.title[1:]
        rows.append([title, _with_interval(ours), _with_interval(theirs), "agree" if agree else "differ"])
    if not rows:
        return
    yield Text("Beside the scan", "heading")
    yield Table(["", "Ramps", f"Scan at P {response.operating_point.p_pu:z.2f}", ""], rows)
    if any(row[-1] == "differ" for row in rows):
        yield Text(
            "A scan sees only small and quick changes. Its inertia, droop and damping are those of a plain "
            "swing equation, so they differ for a device with a governor, a dead band or separate damping.",
            "note",
        )


def _with_interval(figure: Figure) -> str:
    low, high = figure.reading.low, figure.reading.high
    return str(figure) if math.isinf(high) else f"{figure} ({span(low, high, figure.unit)})"
