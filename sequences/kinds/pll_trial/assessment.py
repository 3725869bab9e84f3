"""What a PLL trial shows. Its verdict rests on the captures, never on the DSP's word."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.arrays import Complexes
from analysis.frequency.injection import in_grid_frame, oscillation, tone_size
from analysis.judging.checks import Check, Verdict
from analysis.judging.codes import Requirement
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording, deskewed
from analysis.signals.screening import screen
from sequences.findings import Evidence, Findings
from sequences.kinds.pll_trial.procedure import PllTrial
from sequences.kinds.plots import end_of_capture, telemetry
from sequences.section import Facts, Part

SETTLED_S = 0.5
SLIP_RAD = 1.0
_LEAST_SHARE_INJECTED = 0.5


@dataclass(frozen=True, eq=False)
class TrialFindings(Findings):
    evidence: Evidence[Requirement]
    injected_a: float
    oscillation_pu: float
    swing_rad: float
    checks: Sequence[Check]

    def section(self, others: Sequence[Findings]) -> Iterator[Part]:
        oscillation = f"{self.oscillation_pu:.2g} pu rms, without the tone and the grid's harmonics"
        yield Facts([
            ("Injected current, measured", f"{self.injected_a:.3g} A"),
            ("Swing of the voltage's angle", f"{self.swing_rad:.2g} rad, peak to peak"),
            ("Oscillation at the end", oscillation),
        ])  # fmt: skip
        yield end_of_capture(self.evidence.recordings[-1], self.evidence.rating)
        yield from telemetry(self.evidence.logs)

    def to_dict(self) -> dict[str, Any]:
        return {
            "injected_a": self.injected_a,
            "oscillation_pu": self.oscillation_pu,
            "swing_rad": self.swing_rad,
        }


def _dq(recording: Recording, rows: slice = slice(None)) -> tuple[Complexes, Complexes, float]:
    samples = deskewed(recording, rows)
    return in_grid_frame(space_vector(samples[:, :3]), space_vector(samples[:, 3:]), recording.sample_rate_hz)


def assess(evidence: Evidence[Requirement]) -> TrialFindings:
    trial, rating, recordings = PllTrial(**evidence.settings), evidence.rating, evidence.recordings
    last, tone_hz = recordings[-1], trial.frequency_hz - rating.f0_hz
    doubts = list(screen(recordings[0], rating))
    swing_rad = max(float(np.ptp(np.unwrap(np.angle(_dq(each)[0])))) for each in recordings)
    voltage, current, grid_hz = _dq(last, slice(-round(SETTLED_S * last.sample_rate_hz), None))
    injected_a = tone_size(current, last.sample_rate_hz, tone_hz, grid_hz)
    # On a stiff grid a PLL in trouble hardly moves the voltage, and shows in the current.
    signals_pu = voltage / rating.peak_voltage_v, current / rating.peak_current_a
    remaining_pu = max(oscillation(signal, last.sample_rate_hz, tone_hz, grid_hz) for signal in signals_pu)

    verdict: Verdict = "pass" if swing_rad < SLIP_RAD and remaining_pu <= trial.max_oscillation_pu else "fail"
    if verdict == "pass" and injected_a < _LEAST_SHARE_INJECTED * trial.amplitude_a:
        doubts.append(f"only {injected_a:.2g} A of the {trial.amplitude_a:g} A asked for was measured")
    figures = (
        f"With {injected_a:.2g} A at {trial.frequency_hz:g} Hz the voltage's angle swung by "
        f"{swing_rad:.2g} rad (limit {SLIP_RAD:g}), and {remaining_pu:.2g} pu of oscillation remained "
        f"(limit {trial.max_oscillation_pu:g})"
    )
    value, limit, quantity, unit = max(
        (remaining_pu, trial.max_oscillation_pu, "oscillation", "pu"),
        (swing_rad, SLIP_RAD, "swing", "rad"),
        key=lambda each: each[0] / each[1],
    )
    margin_db, reason = 20 * math.log10(limit / value), "; ".join((figures, *doubts))
    check = Check(
        evidence.name, "lock", "time", "inconclusive" if doubts else verdict, margin_db, None, reason
    )
    check = replace(check, quantity=quantity, value=value, at_most=limit, unit=unit)
    return TrialFindings(evidence, injected_a, remaining_pu, swing_rad, (check,))
