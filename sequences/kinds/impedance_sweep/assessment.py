"""What an impedance sweep shows. Its verdict rests on the captures, never on the DSP's word."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from analysis.estimation import estimate_response
from analysis.frequency.injection import GridImpedance, grid_impedance
from analysis.frequency.response import series_impedance
from analysis.judging.checks import Check
from analysis.judging.codes import Requirement
from sequences.findings import Evidence, Figure, Findings
from sequences.kinds.impedance_sweep.procedure import ImpedanceSweep
from sequences.kinds.plots import telemetry
from sequences.section import Colour, Curve, Facts, Panel, Part, Plot, Table, number, warnings

# Past this, one R and one L do not describe the grid.
MAX_MISFIT = 0.05
_ELEMENTS: dict[str, Colour] = {"dd": "blue", "dq": "orange", "qd": "green", "qq": "purple"}


@dataclass(frozen=True, eq=False)
class SweepFindings(Findings):
    evidence: Evidence[Requirement]
    sweep: ImpedanceSweep
    grid: GridImpedance
    doubts: Sequence[str]

    @cached_property
    def figures(self) -> Mapping[str, Figure]:
        return {
            "inductance_h": Figure("inductance", self.grid.inductance_h, "H"),
            "resistance_ohm": Figure("resistance", self.grid.resistance_ohm, "ohm"),
        }

    @property
    def _inductance(self) -> str:
        found = self.grid.inductance_h
        return f"{1e3 * found.value:.4g} +/- {1e3 * found.uncertainty:.2g} mH"

    @property
    def _resistance(self) -> str:
        found = self.grid.resistance_ohm
        return f"{found.value:.3f} +/- {found.uncertainty:.3f} ohm"

    @cached_property
    def checks(self) -> Sequence[Check]:
        expected_h, percent = self.sweep.expected_inductance_h, self.sweep.tolerance_percent
        if expected_h is None:
            return []
        limits_h = expected_h * (1 - percent / 100), expected_h * (1 + percent / 100)
        check = self.evidence.judge(
            self.figures["inductance_h"], *limits_h, doubts=self.doubts, domain="frequency"
        )
        found = f"{self._inductance}, against {1e3 * expected_h:g} mH within {percent:g} %"
        return [replace(check, reason="; ".join((found, *self.doubts)))]

    @cached_property
    def summary(self) -> str:
        return "; ".join((f"The grid is {self._inductance} and {self._resistance}", *self.doubts)) + "."

    @cached_property
    def plots(self) -> Sequence[Plot]:
        grid, f0_hz = self.grid, self.evidence.rating.f0_hz
        dense_hz = np.geomspace(0.8 * grid.frequency_hz[0], 1.25 * grid.frequency_hz[-1], 60)
        at_f0_ohm = complex(grid.resistance_ohm.value, 2 * math.pi * f0_hz * grid.inductance_h.value)
        fitted = series_impedance(at_f0_ohm, dense_hz, f0_hz).reshape(-1, 4).T
        measured = grid.impedance_ohm.reshape(-1, 4).T
        panels = []
        for part, title in ((np.real, "Real part, ohm"), (np.imag, "Imaginary part, ohm")):
            curves = []
            for (name, colour), line, marks in zip(
                _ELEMENTS.items(), part(fitted), part(measured), strict=True
            ):
                curves.append(Curve("", dense_hz, line, line="thin", colour=colour))
                curves.append(Curve(name, grid.frequency_hz, marks, line="none", marks=True, colour=colour))
            panels.append(Panel("Frequency in the dq frame, Hz", "", curves, title=title, log_x=True))
        caption = (
            "Marks come from the measured voltage and current. Lines are the resistor and inductor that fit "
            "them best. V = Z I, with the current into the grid."
        )
        return [Plot(caption, panels, columns=2), *telemetry(self.evidence.logs)]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        grid = self.grid
        yield Facts([
            ("Grid inductance", self._inductance.replace("+/-", "±")),
            ("Grid resistance", self._resistance.replace("+/-", "±")),
            ("Distance from that fit", f"{100 * grid.misfit:.2g} %, rms over the tones"),
        ])  # fmt: skip
        yield from warnings(self.doubts)
        yield from self.plots
        rows = [
            [
                f"{tone_hz:.5g}",
                *(f"{number(z.real, '.3f')} {number(z.imag, '+.3f')}j" for z in values.ravel()),
                f"{sigmas.max():.2g}",
            ]
            for tone_hz, values, sigmas in zip(
                grid.frequency_hz, grid.impedance_ohm, grid.sigma_ohm, strict=True
            )
        ]
        yield Table(["Hz", *_ELEMENTS, "Largest sigma"], rows, folded="The impedance in ohms, tone by tone")

    def to_dict(self) -> dict[str, Any]:
        grid = self.grid
        return {
            "frequency_hz": grid.frequency_hz,
            "impedance_ohm": grid.impedance_ohm,
            "impedance_sigma_ohm": grid.sigma_ohm,
            **{
                name: {"value": figure.reading.value, "uncertainty": figure.reading.uncertainty}
                for name, figure in self.figures.items()
            },
            "misfit": grid.misfit,
            "doubts": self.doubts,
        }


def assess(evidence: Evidence[Requirement]) -> SweepFindings:
    sweep, rating = ImpedanceSweep(**evidence.settings), evidence.rating
    response = estimate_response(evidence.recordings, rating, sweep.tones_hz, evidence.tolerances)
    grid, doubts = grid_impedance(response, rating.impedance_ohm), response.doubts
    if grid.misfit > MAX_MISFIT:
        doubts += (f"the grid is {grid.misfit:.0%} away from a resistor and an inductor in series",)
    return SweepFindings(evidence, sweep, grid, doubts)
