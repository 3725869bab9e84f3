"""Whether the recorded dip is the one that was asked for."""

from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.events.cycles import PhasorTrack, negative, positive
from analysis.events.dip_finding import DipTimes
from analysis.events.dip_limits import DipShape
from analysis.signals.frames import PHASE_AXES

VOLTAGE_TOLERANCE_PU = 0.025
TIME_TOLERANCE_S = 0.002
_ANGLE_TOLERANCE_DEG = 3.0
# Of the drop across the impedance, which is only measured.
_DROP_SHARE = 0.04
_LEAST_ANGLED_PU = 0.1


class DipMismatch(NamedTuple):
    # Each is a sentence, or empty.
    milder: str
    harsher: str
    # Whether it is harsher in its voltages, and not only in its length.
    is_deeper: bool = False

    def __str__(self) -> str:
        return ", and ".join(filter(None, (self.milder, self.harsher)))


def asked_phases(shape: DipShape, elapsed_s: Floats) -> Complexes:
    """The source's phasors at these times from the start, with no jump of the angle."""
    levels, ends_s = np.array(shape.levels()), np.array(shape.ends_s)
    index = np.minimum(np.searchsorted(ends_s, elapsed_s), len(levels) - 1)
    durations_s = np.diff(ends_s, prepend=0)
    is_ramp = np.array([False, *(level.ramp for level in shape.then)])
    to_go = (is_ramp[index] * (ends_s[index] - elapsed_s) / durations_s[index])[:, None]
    sizes, angles = (
        part[index] + to_go * (part[index - 1] - part[index]) for part in (abs(levels), np.angle(levels))
    )
    is_inside = (elapsed_s >= 0) & (elapsed_s <= ends_s[-1])
    return np.asarray(np.where(is_inside[:, None], sizes * np.exp(1j * angles), 1) * PHASE_AXES.conj())


def severity(track: PhasorTrack, impedance_pu: complex, times: DipTimes, shape: DipShape) -> DipMismatch:
    """By the sequence voltages behind the impedance, which are all that a three-wire device sees."""
    elapsed_s, cycle_s = track.time_s - times.start.value, track.cycle_s
    ends_s = np.array(shape.ends_s)
    # Each window has to lie within one level.
    level_at_start, level_at_end = (
        np.searchsorted([0, *ends_s], elapsed_s + shift_s)
        for shift_s in (-cycle_s - TIME_TOLERANCE_S, TIME_TOLERANCE_S)
    )
    rows = (level_at_start == level_at_end) & (level_at_start > 0) & (level_at_end <= len(ends_s))
    lasted_s = min(times.end.value, float(track.time_s[-1])) - times.start.value
    lasted = f"it lasted {lasted_s:.4g} s in place of {ends_s[-1]:g} s"
    if lasted_s < ends_s[-1] - TIME_TOLERANCE_S or not rows.any():
        return DipMismatch(lasted, "")
    source, asked = track.behind(impedance_pu).voltages, asked_phases(shape, elapsed_s[rows] - cycle_s / 2)
    # A contactor that cuts the current leaves the slope's drop to its arc.
    drop_pu = _DROP_SHARE * abs(track.currents[rows]) + abs(track.current_slopes()[rows])
    tolerance_pu = VOLTAGE_TOLERANCE_PU + abs(impedance_pu) * drop_pu.mean(axis=1)
    milder: list[str] = []
    harsher: list[str] = []
    for name, sequence, is_harsher_up in (
        ("positive", positive, shape.is_swell),
        ("negative", negative, True),
    ):
        found_pu, wanted_pu = abs(sequence(source[rows])), abs(sequence(asked))
        beyond_pu = (found_pu - wanted_pu) * (1 if is_harsher_up else -1)
        for sentences, excess_pu in (
            (milder, -beyond_pu - tolerance_pu),
            (harsher, beyond_pu - tolerance_pu),
        ):
            if excess_pu[worst := excess_pu.argmax()] > 0:
                sentences.append(
                    f"after {elapsed_s[rows][worst]:.3g} s its {name} sequence was {found_pu[worst]:.2f} pu "
                    f"in place of {wanted_pu[worst]:.2f} pu"
                )
    if shape.jump_deg and abs(positive(asked)[0]) > _LEAST_ANGLED_PU:
        before = positive(source)[np.searchsorted(track.time_s, times.start.low) - 1]
        jump_deg = np.angle(positive(source[rows])[0] / before, deg=True)
        beyond_deg = (jump_deg - shape.jump_deg) * np.sign(shape.jump_deg)
        if abs(beyond_deg) > _ANGLE_TOLERANCE_DEG:
            jumped = f"its phase jumped by {jump_deg:+.0f} degrees in place of {shape.jump_deg:+g}"
            (harsher if beyond_deg > 0 else milder).append(jumped)
    longer = [lasted] if lasted_s > ends_s[-1] + TIME_TOLERANCE_S else []
    return DipMismatch(", and ".join(milder), ", and ".join([*longer, *harsher]), bool(harsher))
