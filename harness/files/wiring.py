"""Which of a file's channels are the voltages and currents, and how they turn into the six phase values."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from harness.files import names
from harness.files.options import PHASES, ChannelOptions
from harness.files.waveforms import Waveforms

_NOUNS = {"v": "voltage", "i": "current", "t": "time"}


@dataclass(frozen=True)
class Wiring:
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


def find_wiring(table: Waveforms, options: ChannelOptions, rating: Rating | None) -> Wiring:
    voltages, currents = (find_set(table, options, quantity) for quantity in "vi")
    columns = voltages | currents
    for column in columns.values():
        if len(roles := [role for role in columns if columns[role] == column]) > 1:
            raise InputError(f"{table.path}: {table.channels[column].name!r} is both {' and '.join(roles)}")
    if unused := set(options.scale) - {*columns, *_NOUNS}:
        raise InputError(
            f"{table.path}: --scale names {min(unused)}, but the channels are {', '.join(columns)}"
        )
    mixing = np.zeros((len(columns), 6))
    mixing[: len(voltages), :3] = _to_phases(voltages)
    mixing[len(voltages) :, 3:] = _to_phases(currents)
    factors = [unit_factor(table, column, role, options, rating) for role, column in columns.items()]
    return Wiring(columns, np.array(factors), mixing)


def _to_phases(roles: Iterable[str]) -> Floats:
    """What was not measured follows from three wires: the phases add up to zero."""
    rows = [[(phase == role[1]) - (phase == role[2:]) for phase in PHASES] for role in roles]
    if np.array_equal(rows, np.eye(3)):
        return np.eye(3)
    # Every weight is a whole number of thirds. Exact ones keep a clipped channel's flat top flat.
    weights: Floats = np.rint(3 * np.linalg.pinv(np.array([*rows, [1.0, 1.0, 1.0]])).T[:-1]) / 3
    return weights


def _completeness(roles: Iterable[str]) -> int:
    """Higher for the set that says more; zero for one that is not enough."""
    roles = list(roles)
    pairs = {frozenset(role[1:]) for role in roles if len(role) == 3}
    if len(pairs) == len(roles) >= 2:
        return len(roles)
    if any(len(role) == 3 for role in roles):
        return 0
    return 4 if len(roles) == 3 else 2 * (len(roles) == 2 and roles[0][0] == "i")


def find_set(table: Waveforms, options: ChannelOptions, quantity: str) -> dict[str, int]:
    """The columns of the voltages or of the currents, by role."""
    whole = str(options.map.get(quantity, ""))
    given = {role: name for role, name in options.map.items() if role[0] == quantity and role != quantity}
    if whole.count(",") == 2:
        given = dict(zip((quantity + phase for phase in PHASES), whole.split(","), strict=True)) | given
        whole = ""
    mapped = {role: find_column(table, name) for role, name in sorted(given.items())}
    if _completeness(mapped) >= 3:
        return mapped
    taken = {find_column(table, name) for role, name in options.map.items() if len(role) > 1}

    families: dict[tuple[str, int], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column, channel in enumerate(table.channels):
        if whole.lower() in channel.name.lower() and column not in taken:
            for role, family in names.meanings(channel):
                if role[0] == quantity:
                    families[family, len(role)][role].append(column)
    candidates = [
        family | {role: [column] for role, column in mapped.items()} for family in families.values()
    ]
    if _completeness(mapped):
        # Two channels that the user named are not topped up with one from another set.
        return mapped
    best = max(map(_completeness, candidates), default=0)
    if not best:
        needed = "three phase voltages, or two line-to-line" if quantity == "v" else "two or three currents"
        raise InputError(
            f"{table.path}: cannot find {needed} among {listing(table, range(len(table.channels)))}. "
            f"Name them with --map {quantity}a=NAME,{quantity}b=NAME,{quantity}c=NAME"
        )
    winners = [candidate for candidate in candidates if _completeness(candidate) == best]
    rivals = sorted({column for winner in winners for columns in winner.values() for column in columns})
    if len(rivals) > len(winners[0]):
        raise InputError(
            f"{table.path}: more than one set of {_NOUNS[quantity]}s: {listing(table, rivals)}. Choose with "
            f"--map {quantity}=PART_OF_THE_NAME, or by number, as in --map {quantity}=1,2,3"
        )
    return {role: columns[0] for role, columns in sorted(winners[0].items())}


def listing(table: Waveforms, columns: Iterable[int], most: int = 24) -> str:
    entries = [f"{column + table.first_number} {table.channels[column].name[:60]!r}" for column in columns]
    return ", ".join(entries[:most]) + (f" and {len(entries) - most} more" if len(entries) > most else "")


def find_column(table: Waveforms, name: str | int) -> int:
    """By name, in any letter case and with or without its unit, or else by number."""
    text = " ".join(str(name).split())
    known = [channel.name for channel in table.channels]
    for matches in (
        [k for k, other in enumerate(known) if other == name],
        [k for k, other in enumerate(known) if isinstance(name, str) and other.lower() == text.lower()],
        [k for k, other in enumerate(known) if other.lower() == names.split_unit(text)[0].lower() != text],
        [k for k in range(len(known)) if str(k + table.first_number) == text],
    ):
        if len(matches) > 1:
            raise InputError(f"{table.path}: {text!r} could be {listing(table, matches)}. Give its number")
        if matches:
            return matches[0]
    raise InputError(f"{table.path}: no channel {text!r} among {listing(table, range(len(known)))}")


def unit_factor(
    table: Waveforms, column: int, role: str, options: ChannelOptions, rating: Rating | None
) -> float:
    """From the file's numbers to V, A or s."""
    channel, quantity = table.channels[column], role[0]
    scales = [options.scale[key] for key in {role, quantity} if key in options.scale]
    factor = math.prod(scales) * channel.ratio * (-1 if quantity == "i" and options.flip_current else 1)
    unit = names.parse_unit(channel.unit)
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
            f"{_NOUNS[quantity]}. Give the factor with --scale {quantity}=FACTOR"
        )
    return factor * (unit.factor if unit else 1.0)
