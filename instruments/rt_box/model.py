"""The blocks that the user's PLECS model has, and what goes through them. See docs/rt-box.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.settings import Settings
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.errors import BenchFault

# Counters and serial numbers stay below this, so that single precision holds them exactly.
COUNTER_MODULUS = 1_000_000
_TONE_WIDTH = 5
STIMULUS_WIDTH = 4 + _TONE_WIDTH * MAX_TONES + 1


class BlockPaths(Settings):
    # Data Capture
    samples: str = "Samples"
    status: str = "Status"
    # Programmable Value
    stimulus: str = "Stimulus"
    source: str = "Source"
    contactor: str = "Contactor"
    run: str = "Run"
    references: str = "References"
    impedance: str = "Impedance"


class Status(NamedTuple):
    """The signals of the status capture."""

    source: bool = False
    contactor: bool = False
    run: bool = False
    synchronised: bool = False
    tripped: bool = False


def stimulus_values(stimulus: Stimulus, serial: int) -> list[float]:
    """The serial number stands at both ends, so that the model never takes a half-written stimulus."""
    table = np.zeros((MAX_TONES, _TONE_WIDTH))
    if tones := stimulus.tones:
        if len(tones.frequency_hz) > MAX_TONES:
            raise BenchFault(f"an RT Box plays at most {MAX_TONES} tones, not {len(tones.frequency_hz)}")
        magnitude, angle = tones.magnitude_pu, tones.angle_rad
        columns = (tones.frequency_hz, magnitude.real, magnitude.imag, angle.real, angle.imag)
        table[: len(magnitude)] = np.column_stack(columns)
    head = (serial, stimulus.voltage_pu, stimulus.angle_rad, stimulus.fade_s)
    return [float(value) for value in (*head, *table.flat, serial)]


def stimulus_from_values(values: Sequence[float]) -> Stimulus:
    table = np.reshape(values[4:-1], (MAX_TONES, _TONE_WIDTH))
    used = table[table[:, 1:].any(axis=1)].T
    tones = Tones(used[0], used[1] + 1j * used[2], used[3] + 1j * used[4]) if used.size else None
    return Stimulus(values[1], values[2], tones, values[3])
