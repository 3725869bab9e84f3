"""Which of a file's channels are the voltages and currents, and how they turn into the six phase values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from harness.files import names
from harness.files.options import PHASES, ChannelOptions
from harness.files.roles import NOUNS, find_set, find_sets
from harness.files.waveforms import Waveforms


@dataclass(frozen=True)
class Selection:
    # The column of each role that was measured, voltages first.
    columns: dict[str, int]
    # From those columns' numbers to V and A.
    factors: Floats
    # From the measured values to va, vb, vc, ia, ib, ic.
    mixing: Floats

    @property
    def indirect(self) -> dict[str, list[int]]:
        """The columns of "v" or "i", where they are not simply the three phases."""
        return {
            quantity: [column for role, column in self.columns.items() if role[0] == quantity]
            for quantity in "vi"
            if not all(quantity + phase in self.columns for phase in PHASES)
        }


def select_channels(
    table: Waveforms, options: ChannelOptions, rating: Rating | None, voltages_only: bool = False
) -> Selection:
    voltages, currents = (find_set(table, options, "v"), {}) if voltages_only else find_sets(table, options)
    columns = voltages | currents
    for column in columns.values():
        if len(roles := [role for role in columns if columns[role] == column]) > 1:
            raise InputError(f"{table.path}: {table.channels[column].name!r} is both {' and '.join(roles)}")
    if unused := set(options.scale) - {*columns, *NOUNS}:
        raise InputError(
            f"{table.path}: --scale names {min(unused)}, but the channels are {', '.join(columns)}"
        )
    mixing = np.zeros((len(columns), 6))
    mixing[: len(voltages), :3] = _to_phases(voltages)
    mixing[len(voltages) :, 3:] = _to_phases(currents)
    factors = [unit_factor(table, column, role, options, rating) for role, column in columns.items()]
    return Selection(columns, np.array(factors), mixing)


def _to_phases(roles: Iterable[str]) -> Floats:
    """What was not measured follows from three wires: the phases add up to zero."""
    rows = [[(phase == role[1]) - (phase == role[2:]) for phase in PHASES] for role in roles]
    if np.array_equal(rows, np.eye(3)):
        return np.eye(3)
    # Every weight is a whole number of thirds. Exact ones keep a clipped channel's flat top flat.
    weights: Floats = np.rint(3 * np.linalg.pinv(np.array([*rows, [1.0, 1.0, 1.0]])).T[:-1]) / 3
    return weights


def unit_factor(
    table: Waveforms, column: int, role: str, options: ChannelOptions, rating: Rating | None
) -> float:
    """From the file's numbers to V, A or s."""
    channel, quantity = table.channels[column], role[0]
    scales = [options.scale[key] for key in {role, quantity} if key in options.scale]
    factor = math.prod(scales) * channel.ratio * (-1 if quantity == "i" and options.flip_current else 1)
    unit = names.parse_unit(channel.unit)
    if unit and unit.quantity == "t" != quantity and (column == 0 or names.is_time(channel)):
        raise InputError(
            f"{table.path}: --map gives {role} the time column {channel.name!r}. "
            "gridbench inspect prints each channel's number"
        )
    if unit and unit.quantity == "pu" and quantity != "t":
        if rating is None:
            raise InputError(
                f"{table.path}: {channel.name!r} is in per unit, which needs the device's rating"
            )
        line_to_line = math.sqrt(3) if len(role) == 3 else 1
        return factor * (rating.peak_voltage_v * line_to_line if quantity == "v" else rating.peak_current_a)
    states_unit = channel.unit.lower() not in ("", "-", "none") and ":" not in channel.unit
    if states_unit and not scales and (unit is None or unit.quantity != quantity):
        raise InputError(
            f"{table.path}: {channel.name!r} is in {channel.unit!r}, which is not a unit of "
            f"{NOUNS[quantity]}. Give the factor with --scale {quantity}=FACTOR"
        )
    return factor * (unit.factor if unit else 1.0)
