"""The island's voltage, frequency and power, with the bands in which they belong."""

import numpy as np

from analysis.events.course import Course
from analysis.events.island import BEFORE_S, COLLAPSED_PU, MeasuredIsland, Power
from sequences.section import Area, Colour, Curve, Limit, Panel, Plot

_TIME = "Time from the breaker's opening (s)"


def island_plot(island: MeasuredIsland, dispatch_pu: float | None) -> Plot:
    """With no dispatch there is no requirement, and no limit is drawn."""
    track, limits, opening_s = island.track, island.limits, island.opening_s.value
    held_s = island.end_s - opening_s

    def curve(name: str, course: Course, colour: Colour = "blue") -> Curve:
        shown = course.between(opening_s - BEFORE_S, island.end_s)
        return Curve(name, shown.time_s - opening_s, shown.value, colour=colour)

    def before(low: float, high: float, name: str = "") -> Area:
        return Area(name, np.array([-BEFORE_S, 0.0]), low, high, allowed=True)

    def at_end(low: float, high: float) -> Area:
        return Area("", np.array([limits.settling_s, held_s]), low, high, allowed=True)

    def share(name: Power) -> Area:
        share_pu = island.final(island.power(name)).mean().value - island.share_miss_pu(name).value
        return at_end(share_pu - limits.share_band_pu, share_pu + limits.share_band_pu)

    lowest, highest = island.phase_voltages
    frequency, is_live = curve("", track.frequency), curve("", track.v_positive).y > COLLAPSED_PU
    voltage_panel: list[Curve | Limit | Area] = [
        curve("Lowest phase", lowest),
        curve("Highest phase", highest, "orange"),
    ]
    frequency_panel: list[Curve | Limit | Area] = [Curve("", frequency.x[is_live], frequency.y[is_live])]
    p_panel: list[Curve | Limit | Area] = [curve("", track.p)]
    q_panel: list[Curve | Limit | Area] = [curve("", track.q)]
    if dispatch_pu is not None:
        (least_pu, most_pu), f0_hz = limits.voltage_range_pu, island.rating.f0_hz
        voltage_panel += [
            Limit(f"May be passed for at most {limits.excursion_s:g} s", y=least_pu),
            Limit("", y=most_pu),
            before(*limits.voltage_before_pu, "Allowed before, and at the end"),
        ]
        frequency_panel.append(before(f0_hz - limits.frequency_band_hz, f0_hz + limits.frequency_band_hz))
        p_panel.append(before(dispatch_pu - limits.dispatch_band_pu, dispatch_pu + limits.dispatch_band_pu))
        q_panel.append(before(-limits.reactive_limit_pu, limits.reactive_limit_pu))
    if dispatch_pu is not None and not island.has_collapsed:
        voltage_panel.append(at_end(*island.drooped_voltage_pu()[:2]))
        frequency_panel.append(at_end(*island.drooped_frequency_hz()[:2]))
        p_panel += [share("P"), Limit("Responded by", x=limits.response_s)]
        q_panel += [share("Q"), Limit("", x=limits.response_s)]
    return Plot(
        f"The device's terminals, cycle by cycle, with {island.case.described()}.",
        [
            Panel(_TIME, "Voltage (pu)", voltage_panel),
            Panel(_TIME, "Frequency (Hz)", frequency_panel),
            Panel(_TIME, "P (pu)", p_panel),
            Panel(_TIME, "Q (pu)", q_panel),
        ],
        columns=2,
    )
