"""What is miswired in three channels that should be balanced. The bench and files share this diagnosis."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.signals.frames import PHASE_AXES

# What one channel of a balanced set may differ from the other two by.
BALANCE_TOLERANCE = 0.1
ANGLE_TOLERANCE_DEG = 20.0
# Of the strongest channel.
DEAD_SHARE = 0.05
# Negative over positive sequence. A load on one phase gives 1, and one reversed sensor gives 2.
SWAPPED_RATIO = 2.0


@dataclass(frozen=True)
class Miswiring:
    cause: Literal["dead", "reversed", "order", "scale", "angles"]
    # Those that are to blame. All three, where the phasors do not tell.
    channels: tuple[str, ...]
    text: str


def sequences(phasors: Complexes) -> tuple[float, float]:
    """The sizes of the positive and the negative sequence."""
    return float(abs(np.mean(phasors * PHASE_AXES))), float(abs(np.mean(phasors * PHASE_AXES.conj())))


def is_balanced(phasors: Complexes) -> bool:
    """Whether they are alike in size, and 120 degrees apart in the order a, b, c."""
    sizes = np.abs(phasors)
    pairs = itertools.combinations(phasors * PHASE_AXES, 2)
    spread_deg = max(abs(np.angle(first * second.conjugate(), deg=True)) for first, second in pairs)
    alike = np.all(abs(sizes - np.median(sizes)) < BALANCE_TOLERANCE * np.median(sizes))
    return bool(alike and spread_deg < ANGLE_TOLERANCE_DEG)


def dead_sensor(rows: Floats | Complexes, names: Sequence[str]) -> Miswiring | None:
    """`rows` are samples without their mean, or one row of phasors."""
    sizes = np.linalg.norm(rows, axis=0)
    dead = tuple(name for name, size in zip(names, sizes, strict=True) if size < DEAD_SHARE * sizes.max())
    if len(dead) == 2:
        text = f"{' and '.join(dead)} are dead, or {names[sizes.argmax()]} is scaled wrongly"
        return Miswiring("dead", dead, text)
    return Miswiring("dead", dead, f"{dead[0]} is dead: it carries almost no signal") if dead else None


def reversed_sensor(rows: Floats | Complexes, names: Sequence[str]) -> Miswiring | None:
    """Three phases add up to zero, however unbalanced. These do so only with one of them turned round."""
    as_wired = np.sum(abs(rows.sum(axis=1)) ** 2)
    one_turned = np.sum(abs(rows @ (1 - 2 * np.eye(3))) ** 2, axis=0)
    one_phase = np.sum(abs(rows) ** 2) / 3
    if as_wired <= one_phase or one_turned.min() >= as_wired / 10:
        return None
    name = names[one_turned.argmin()]
    return Miswiring("reversed", (name,), f"the sensor of {name} is reversed against the other two")


def diagnose(phasors: Complexes, names: Sequence[str], *, a_is_at_zero: bool = False) -> Miswiring:
    """Why the phasors are not balanced. Which two are swapped shows only if phase a's angle is known."""
    if fault := dead_sensor(phasors[None], names) or reversed_sensor(phasors[None], names):
        return fault
    positive, negative = sequences(phasors)
    if negative > SWAPPED_RATIO * positive:
        if not a_is_at_zero:
            text = f"the phase order is reversed: two of {names[0]}, {names[1]} and {names[2]} are swapped"
            return Miswiring("order", tuple(names), text)
        # Any swap reverses the order. The channel that stayed is the one nearest to where it belongs.
        stayed = names[int(np.abs(np.angle(phasors * PHASE_AXES)).argmin())]
        pair = tuple(name for name in names if name != stayed)
        return Miswiring("order", pair, f"the phase order is reversed: {' and '.join(pair)} look swapped")
    shares = np.abs(phasors) / np.median(np.abs(phasors))
    odd = int(abs(shares - 1).argmax())
    if abs(shares[odd] - 1) >= BALANCE_TOLERANCE:
        text = f"{names[odd]} reads {shares[odd]:.3g} times the other phases: check its scale"
        return Miswiring("scale", (names[odd],), text)
    angles = (f"{name} at {np.angle(x, deg=True):.0f}" for name, x in zip(names, phasors, strict=True))
    text = f"the phases are not 120 degrees apart: {', '.join(angles)} degrees. Are two sensors on one phase?"
    return Miswiring("angles", tuple(names), text)
