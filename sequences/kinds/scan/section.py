"""A scan's part of the report."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from analysis.frequency.response import ELEMENTS, Response
from analysis.jump.criteria import show_impedance, show_reading
from analysis.jump.prediction import PredictedJump
from sequences.findings import Figure
from sequences.kinds.jump.plots import jump_plot
from sequences.kinds.jump.section import TITLES
from sequences.section import Facts, Part, Table, Text, number, warnings


def scan_facts(response: Response, impedance_pu: complex) -> Facts:
    point, tones_hz, quality = response.operating_point, response.frequency_hz, response.quality
    where = f"V {point.v_pu:.3f}, P {point.p_pu:z.3f}, Q {point.q_pu:z.3f} pu"
    if quality:
        where += f", at {quality.grid_frequency_hz:.3f} Hz"
        noise = f"{100 * response.accuracy.max():.2g} % at the worst tone"
        error = "Error from noise, at 95 %", f"{noise}; distortion {100 * quality.distortion:.2g} %"
    else:
        error = "Uncertainty", "The file states none, so its values are taken as exact."
    tones = f"{len(tones_hz)}, from {tones_hz[0]:.4g} to {tones_hz[-1]:.4g} Hz"
    pairs = [("Operating point at the terminals", where), ("Tones", tones), error]
    if impedance_pu:
        removed = f"{show_impedance(impedance_pu)}, which lay between the device and the recorded voltage"
        pairs.append(("Taken out by calculation", removed))
    return Facts(pairs)


def derived_lines(figures: Mapping[str, Figure]) -> list[tuple[str, str]]:
    lines = []
    for name, figure in figures.items():
        scale, unit = (100, "%") if name == "droop_pu" else (1, figure.unit)
        value, uncertainty = scale * figure.reading.value, scale * figure.reading.uncertainty
        # To the uncertainty's second figure.
        places = min(4, max(0, 1 - math.floor(math.log10(max(uncertainty, 1e-9)))))
        lines.append((figure.title, f"{value:.{places}f} +/- {uncertainty:.{places}f} {unit}".rstrip()))
    return lines


def as_voltage_source(figures: Mapping[str, Figure], why_none: str) -> Iterator[Part]:
    yield Text("The device as a voltage source", "heading")
    if not figures:
        yield Text(f"No reactance, droop or inertia is given: {why_none}.", "note")
        return
    yield Facts([(title, text.replace("+/-", "±")) for title, text in derived_lines(figures)])
    yield Text(
        "From a fit of a voltage behind an impedance, with a swing equation, as seen at the terminals. "
        "Uncertainties are expanded.",
        "note",
    )


def predicted_jump(predicted: PredictedJump) -> Iterator[Part]:
    yield Text("Predicted step: not a measurement", "heading")
    yield from warnings(predicted.doubts)
    if (outcome := predicted.outcome) is None:
        yield Text("So no figures are given.", "note")
        return
    caption = (
        f"From a stable fit with {predicted.order} poles, behind the code's impedance. A scan cannot see a "
        "current limit."
    )
    yield jump_plot(caption, None, outcome)
    limits = {criterion.name: criterion.limit for criterion in outcome.criteria}
    rows = [
        [title, show_reading(name, outcome.figures[name]), limits.get(name, "")]
        for name, title in TITLES.items()
    ]
    yield Table(["", "Predicted", "Limit"], rows)


def tone_table(response: Response) -> Table:
    def cell(value: complex, sigma: float) -> str:
        return f"{abs(value):.4f} ± {sigma:.4f}, {number(float(np.angle(value, deg=True)), '.1f')}°"

    rows = [
        [f"{tone_hz:.5g}", *map(cell, values.ravel(), sigmas.ravel())]
        for tone_hz, values, sigmas in zip(
            response.frequency_hz, response.jacobian, response.sigma, strict=True
        )
    ]
    headings = ["Hz", *(f"{element}: magnitude ± sigma, phase" for element in ELEMENTS)]
    return Table(headings, rows, folded="The Jacobian at the terminals, tone by tone")
