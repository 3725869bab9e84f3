"""The blocks that the user's PLECS model has, and what goes through them. See docs/reference/rt-box.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.arrays import Floats
from analysis.settings import Settings
from analysis.stimuli.repertoire import Repertoire
from analysis.stimuli.stages import Stage
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.errors import BenchFault

# Counters and serial numbers stay below this, so that single precision holds them exactly.
COUNTER_MODULUS = 1_000_000
_TONE_WIDTH = 5
STIMULUS_WIDTH = 4 + _TONE_WIDTH * MAX_TONES + 1
# Format 2 added the Program block, and the sixth signal of Status, which is the format's number.
MODEL_FORMAT = 2
PROGRAM_STAGES, PROGRAM_TONES = 65, 2 * MAX_TONES
_HEAD_WIDTH, _STAGE_WIDTH = 5, 14
PROGRAM_WIDTH = _HEAD_WIDTH + _STAGE_WIDTH * PROGRAM_STAGES + _TONE_WIDTH * PROGRAM_TONES + 1

REPERTOIRES = {
    1: Repertoire(
        remedy="Add the Program block to the model, and set model_format = 2: see docs/reference/rt-box.md"
    ),
    2: Repertoire(
        programs=True,
        unbalance=True,
        frequency=True,
        most_segments=PROGRAM_STAGES - 1,  # the last is the return to nominal
        most_tones=PROGRAM_TONES,
        remedy="An RT Box's model cannot hold more. Use fewer segments or tones",
    ),
}


class BlockPaths(Settings):
    # Data Capture
    samples: str = "Samples"
    status: str = "Status"
    # Programmable Value
    stimulus: str = "Stimulus"
    program: str = "Program"
    source: str = "Source"
    contactor: str = "Contactor"
    run: str = "Run"
    references: str = "References"
    impedance: str = "Impedance"


class BoxStatus(NamedTuple):
    """The signals of the status capture."""

    source: bool = False
    contactor: bool = False
    run: bool = False
    synchronised: bool = False
    tripped: bool = False
    model_format: int = 1


class BoxProgram(NamedTuple):
    """What the Program block holds."""

    # The value of the counter at which the first stage starts.
    start_count: int
    # The carrier's phase at that moment. If negative, the carrier runs on.
    carrier_turns: float
    stages: list[Stage]


def _tone_table(tones: Sequence[Tones | None], most: int) -> Floats:
    rows = np.vstack([np.empty((0, _TONE_WIDTH)), *(each.table() for each in tones if each)])
    if len(rows) > most or any(each and len(each.frequency_hz) > MAX_TONES for each in tones):
        raise BenchFault(
            f"an RT Box plays at most {MAX_TONES} tones at once, and {PROGRAM_TONES} in a program"
        )
    return np.pad(rows, ((0, most - len(rows)), (0, 0)))


def stimulus_values(stimulus: Stimulus, serial: int) -> list[float]:
    """The serial number stands at both ends, so that the model never takes a half-written stimulus."""
    head = (serial, stimulus.voltage_pu, stimulus.angle_rad, stimulus.fade_s)
    return [float(value) for value in (*head, *_tone_table([stimulus.tones], MAX_TONES).flat, serial)]


def stimulus_from_values(values: Sequence[float]) -> Stimulus:
    table = np.reshape(values[4:-1], (MAX_TONES, _TONE_WIDTH))
    used = table[table[:, 1:].any(axis=1)]
    return Stimulus(values[1], values[2], Tones.from_table(used) if used.size else None, values[3])


def program_values(schedule: BoxProgram, serial: int) -> list[float]:
    stages = schedule.stages
    if len(stages) > PROGRAM_STAGES or any(stage.playback for stage in stages):
        raise BenchFault(f"an RT Box plays at most {PROGRAM_STAGES - 1} segments, and no recorded voltage")
    rows = np.zeros((PROGRAM_STAGES, _STAGE_WIDTH))
    for row, stage in zip(rows, stages, strict=False):
        row[0:4] = stage.start_s, stage.fade_s, stage.linear, len(stage.tones.table()) if stage.tones else 0
        row[4:7], row[7:10] = stage.voltage_pu, stage.angle_rad
        row[10:] = stage.turns % 1, stage.slip_hz, stage.slip_change_hz, stage.rocof_hz_per_s
    head = (serial, MODEL_FORMAT, schedule.start_count, schedule.carrier_turns, len(stages))
    tones = _tone_table([stage.tones for stage in stages], PROGRAM_TONES)
    return [float(value) for value in (*head, *rows.flat, *tones.flat, serial)]


def schedule_from_values(values: Sequence[float]) -> BoxProgram:
    head, rows, tones = np.split(values[:-1], [_HEAD_WIDTH, _HEAD_WIDTH + PROGRAM_STAGES * _STAGE_WIDTH])
    tones, stages = tones.reshape(-1, _TONE_WIDTH), []
    for row in rows.reshape(-1, _STAGE_WIDTH)[: int(head[4])]:
        own, tones = np.split(tones, [int(row[3])])
        played = Tones.from_table(own) if own.size else None
        stages.append(Stage(row[0], row[10], row[4:7], row[7:10], played, row[1], bool(row[2]), *row[11:]))
    return BoxProgram(int(head[2]), head[3], stages)
