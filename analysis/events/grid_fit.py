"""The impedance between the source and the sensors, from how the voltage follows the current."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.events.cycles import PhasorTrack, positive
from analysis.signals.recording import Recording

# A fit stands if its misfit, over what the current explains, is within this plus a share of the impedance.
_MOST_DOUBT_PU, _MOST_DOUBT_SHARE = 0.02, 0.05
# Of the current, as an rms. Less would let the sensors' errors decide.
_LEAST_CHANGE_PU = 0.004
_LEAST_CURRENT_PU = 0.05
_MOST_R_OVER_X = 3.0


def fitted_impedance(
    track: PhasorTrack, start_s: float, end_s: float, source_pu: complex | None = None
) -> complex | None:
    """Of V = Vs + R I + X (j I + dI/dt / omega), in the cycles between these times. None if they do not tell.

    The source has to be steady. If it is not given, it is fitted too, and may turn slowly.
    """
    rows = (track.time_s >= start_s + track.cycle_s) & (track.time_s <= end_s)
    if rows.sum() < track.lag:
        return None
    voltage, current = positive(track.voltages[rows]), positive(track.currents[rows])
    columns = np.column_stack([current, 1j * current + positive(track.current_slopes()[rows]), voltage])
    if source_pu is None:
        trend = np.vander(track.time_s[rows] - start_s, 2)
        columns -= trend @ np.linalg.lstsq(trend, columns, rcond=None)[0]
    else:
        columns[:, 2] -= source_pu
    parts = np.vstack([columns.real, columns.imag]) / math.sqrt(rows.sum())
    (resistance_pu, reactance_pu), _, _, sizes = np.linalg.lstsq(parts[:, :2], parts[:, 2], rcond=None)
    if sizes.min() < (_LEAST_CHANGE_PU if source_pu is None else _LEAST_CURRENT_PU):
        return None
    found_pu = complex(resistance_pu, reactance_pu)
    doubt_pu = np.linalg.norm(parts @ [resistance_pu, reactance_pu, -1]) / sizes.min()
    allowed_pu = _MOST_DOUBT_PU + _MOST_DOUBT_SHARE * abs(found_pu)
    # A source that moves by itself shows the device's impedance instead, with the opposite sign.
    is_passive = min(resistance_pu, reactance_pu) > -allowed_pu
    # Interference that is alike in the voltage and the current looks like a resistor.
    is_grid = resistance_pu < _MOST_R_OVER_X * reactance_pu + allowed_pu
    return found_pu if is_passive and is_grid and doubt_pu < allowed_pu else None


@dataclass(frozen=True)
class SourceSamples:
    """A recording's rows with v - R i - L di/dt in place of the voltages."""

    recording: Recording
    resistance_ohm: float
    inductance_h: float

    def __len__(self) -> int:
        return len(self.recording.samples)

    def __getitem__(self, rows: slice, /) -> Floats:
        first, last, _ = rows.indices(len(self))
        # The slope needs a row on each side.
        lead = min(first, 1)
        samples = np.array(self.recording.samples[first - lead : last + 1], dtype=float)
        slopes = np.gradient(samples[:, 3:], axis=0) * self.recording.sample_rate_hz
        samples[:, :3] -= self.resistance_ohm * samples[:, 3:] + self.inductance_h * slopes
        return samples[lead : lead + last - first]
