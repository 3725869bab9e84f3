"""What an impedance sweep and a PLL trial show. Verdicts rest on the captures, never on the DSP's word."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.estimation import estimate_response
from analysis.frequency.injection import GridImpedance, grid_impedance, in_grid_frame, oscillation, tone_size
from analysis.judging.checks import Check, Verdict
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording, deskewed
from analysis.signals.screening import screen
from harness.storage.capture_file import read_log
from harness.storage.run_folder import RunFolder, StepRecord
from sequences.kinds.impedance_sweep.procedure import ImpedanceSweep
from sequences.kinds.pll_trial.procedure import PllTrial

# Past this, one R and one L do not describe the grid.
MAX_MISFIT = 0.05
SETTLED_S = 0.5
SLIP_RAD = 1.0
_LEAST_SHARE_INJECTED = 0.5


def _telemetry(step: StepRecord) -> dict[str, Floats]:
    """Empty if there is none."""
    log = read_log(step.logs[0]) if step.logs else {}
    return log if len(log.get("time_s", ())) else {}


@dataclass(frozen=True, eq=False)
class SweepFindings:
    grid: GridImpedance
    f0_hz: float
    doubts: tuple[str, ...]
    telemetry: dict[str, Floats]
    checks: tuple[Check, ...]

    @property
    def summary(self) -> str:
        inductance, resistance = self.grid.inductance_h, self.grid.resistance_ohm
        figures = (
            f"The grid is {1e3 * inductance.value:.4g} +/- {1e3 * inductance.uncertainty:.2g} mH and "
            f"{resistance.value:.3f} +/- {resistance.uncertainty:.3f} ohm"
        )
        return "; ".join((figures, *self.doubts)) + "."

    def to_dict(self) -> dict[str, Any]:
        grid = self.grid
        return {
            "frequency_hz": grid.frequency_hz,
            "impedance_ohm": grid.impedance_ohm,
            "impedance_sigma_ohm": grid.sigma_ohm,
            "resistance_ohm": {
                "value": grid.resistance_ohm.value,
                "uncertainty": grid.resistance_ohm.uncertainty,
            },
            "inductance_h": {"value": grid.inductance_h.value, "uncertainty": grid.inductance_h.uncertainty},
            "misfit": grid.misfit,
            "doubts": self.doubts,
        }


def assess_sweep(folder: RunFolder, step: StepRecord) -> SweepFindings:
    sweep, rating = ImpedanceSweep(**step.settings), folder.provenance.rating
    response = estimate_response(step.recordings(), rating, sweep.tones_hz, folder.provenance.tolerances)
    grid, doubts = grid_impedance(response, rating.impedance_ohm), response.doubts
    if grid.misfit > MAX_MISFIT:
        doubts += (f"the grid is {grid.misfit:.0%} away from a resistor and an inductor in series",)
    checks = []
    if expected_h := sweep.expected_inductance_h:
        found, allowed_h = grid.inductance_h, expected_h * sweep.tolerance_percent / 100
        miss_h = abs(found.value - expected_h)
        verdict: Verdict = "pass" if miss_h <= allowed_h else "fail"
        if doubts or abs(miss_h - allowed_h) < found.uncertainty:
            verdict = "inconclusive"
        figures = (
            f"{1e3 * found.value:.4g} +/- {1e3 * found.uncertainty:.2g} mH, against {1e3 * expected_h:g} mH "
            f"within {sweep.tolerance_percent:g} %"
        )
        checks.append(
            Check(step.name, "inductance", "frequency", verdict, None, None, "; ".join((figures, *doubts)))
        )
    return SweepFindings(grid, rating.f0_hz, doubts, _telemetry(step), tuple(checks))


@dataclass(frozen=True, eq=False)
class TrialFindings:
    recordings: tuple[Recording, ...]
    injected_a: float
    oscillation_pu: float
    swing_rad: float
    telemetry: dict[str, Floats]
    checks: tuple[Check, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "injected_a": self.injected_a,
            "oscillation_pu": self.oscillation_pu,
            "swing_rad": self.swing_rad,
        }


def _dq(recording: Recording, rows: slice = slice(None)) -> tuple[Complexes, Complexes, float]:
    samples = deskewed(recording, rows)
    return in_grid_frame(space_vector(samples[:, :3]), space_vector(samples[:, 3:]), recording.sample_rate_hz)


def assess_trial(folder: RunFolder, step: StepRecord) -> TrialFindings:
    trial, rating, recordings = PllTrial(**step.settings), folder.provenance.rating, step.recordings()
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
    margin_db = 20 * math.log10(min(trial.max_oscillation_pu / remaining_pu, SLIP_RAD / swing_rad))
    reason = "; ".join((figures, *doubts))
    check = Check(step.name, "lock", "time", "inconclusive" if doubts else verdict, margin_db, None, reason)
    return TrialFindings(tuple(recordings), injected_a, remaining_pu, swing_rad, _telemetry(step), (check,))
