"""Which channels are the voltages and the currents. Where the names leave a doubt, the user is asked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from analysis.errors import InputError
from harness.files import names
from harness.files.options import LINES, PHASES, ChannelOptions
from harness.files.waveforms import Waveforms

NOUNS = {"v": "voltage", "i": "current", "t": "time"}

# The columns that claim each role.
Family = dict[str, list[int]]


class RolesUnclear(InputError):
    """Its message ends with `option`, a --map that would settle it."""

    def __init__(self, cause: str, option: str = "") -> None:
        super().__init__(f"{cause} {option}".rstrip())
        self.option = option


def find_sets(table: Waveforms, options: ChannelOptions) -> list[dict[str, int]]:
    """The voltages and the currents. If both are unclear, one message has the --map for both."""
    try:
        voltages = find_set(table, options, "v")
    except RolesUnclear as first:
        try:
            find_set(table, options, "i")
        except RolesUnclear as second:
            raise RolesUnclear(str(first), second.option) from None
        raise
    return [voltages, find_set(table, options, "i")]


def find_set(table: Waveforms, options: ChannelOptions, quantity: str) -> dict[str, int]:
    """The columns of the voltages or of the currents, by role."""
    part = str(options.map.get(quantity, ""))
    given = {role: name for role, name in options.map.items() if role[0] == quantity and role != quantity}
    if len(three := re.split(r",(?![^(]*\))", part)) == 3:
        given, part = dict(zip((quantity + phase for phase in PHASES), three, strict=True)) | given, ""
    mapped = {role: find_column(table, name) for role, name in sorted(given.items())}
    if _completeness(mapped):
        # Two channels that the user named are not topped up with one from another set.
        return mapped
    taken = {find_column(table, name) for role, name in options.map.items() if len(role) > 1}
    offered = [
        k for k, one in enumerate(table.channels) if part.lower() in f"{one.name} {one.alias or ''}".lower()
    ]

    sets: list[Family] = []
    doubts: list[tuple[Family, list[int], str]] = []
    for alphabet, whole in _families(table, offered, quantity):
        family = {role: free for role, columns in whole.items() if (free := sorted(set(columns) - taken))}
        family |= {role: [column] for role, column in mapped.items()}
        if not _completeness(family):
            continue
        if alphabet == "123" and (others := _left_over(table, offered, _columns(whole))):
            doubts.append((family, others, f"{listing(table, others)} is numbered in the same way"))
        elif (
            len(family) == 2
            and quantity == "i"
            and (alphabet == "rst" or (alphabet == "123" and "ic" not in family))
        ):
            # I1 and I2 may be sequence components, or two of 0, 1, 2. Is and It may be source and total.
            doubts.append(
                (family, [], "these two names could also mean sequence components or other currents")
            )
        else:
            sets.append(family)

    if not sets and doubts:
        family, others, reason = doubts[0]
        columns = sorted([*_columns(family), *others], key=lambda column: table.channels[column].name)
        cause = f"it is not certain which phases {listing(table, _columns(family))} are: {reason}"
        raise _unclear(table, cause, quantity, columns, [] if others else sorted(family))
    if not sets:
        needed = "three phase voltages, or two line-to-line" if quantity == "v" else "two or three currents"
        cause = f"cannot find {needed} among {listing(table, range(len(table.channels)))}"
        if odd := [k for k in offered if not names.is_measured(table.channels[k].name)][:1]:
            cause += (
                f". {listing(table, odd)} may not be the measured waveform. If its name has a sign or a "
                "factor, give that with --scale"
            )
        raise _unclear(table, cause, quantity, _likely(table, offered, quantity))
    best = max(sets, key=_completeness)
    chosen = {role: columns[0] for role, columns in sorted(best.items())}
    rivals = _columns(*sets, *(family for family, *_ in doubts if len(family) == 3))
    if len(rivals) > len(chosen):
        raise RolesUnclear(
            f"{table.path}: more than one set of {NOUNS[quantity]}s: {listing(table, rivals)}. Choose with "
            f"--map {quantity}=PART_OF_THE_NAME, or name the channels, as in",
            _option(table, list(chosen.values()), list(chosen)),
        )
    return chosen


def _families(table: Waveforms, columns: Iterable[int], quantity: str) -> list[tuple[str, Family]]:
    """Channels that differ only in their phase. At one place, phase voltages replace line voltages."""
    found: dict[tuple[str, str, bool], Family] = defaultdict(lambda: defaultdict(list))
    for column in columns:
        for role, alphabet, place in names.meanings(table.channels[column]):
            if role[0] == quantity:
                found[alphabet, place, len(role) == 3][role].append(column)
    with_phases = {place for (_, place, lines), family in found.items() if not lines and len(family) == 3}
    return [
        (alphabet, family)
        for (alphabet, place, lines), family in found.items()
        if not (lines and place in with_phases)
    ]


def _columns(*families: Family) -> list[int]:
    return sorted({column for family in families for columns in family.values() for column in columns})


def _left_over(table: Waveforms, offered: Iterable[int], members: list[int]) -> list[int]:
    """Channels that are named like the members, with another number: Current_0 beside Current_1 and _2."""
    keys = [names.key_of(channel.alias or channel.name) for channel in table.channels]
    letters = zip(*(keys[column] for column in members), strict=False)
    pattern = "".join(same[0] if len(set(same)) == 1 else r"\d" for same in letters)
    return [column for column in offered if column not in members and re.fullmatch(pattern, keys[column])]


def _completeness(roles: Iterable[str]) -> int:
    """Higher for the set that says more; zero for one that is not enough."""
    roles = list(roles)
    pairs = {frozenset(role[1:]) for role in roles if len(role) == 3}
    if len(pairs) == len(roles) >= 2:
        return len(roles)
    if any(len(role) == 3 for role in roles):
        return 0
    return 4 if len(roles) == 3 else 2 * (len(roles) == 2 and roles[0][0] == "i")


def _likely(table: Waveforms, columns: Iterable[int], quantity: str) -> list[int]:
    """By their unit, or else by the start of their names, or else by their order: voltages, then currents."""
    start = r"(?i)(?<![a-z])(?:[uv]|spann)" if quantity == "v" else r"(?i)(?<![a-z])(?:i(?!n)|cur|strom)"
    signals = [
        k for k in columns if not names.is_time(one := table.channels[k]) and names.is_measured(one.name)
    ]
    units = {k: names.parse_unit(table.channels[k].unit) for k in signals}
    by_unit = [column for column, unit in units.items() if unit and unit.quantity == quantity]
    by_name = [column for column in units if re.search(start, table.channels[column].name)]
    return by_unit or by_name or list(units)[-6:][3 * (quantity == "i") :] * (len(units) in (6, 7))


def _unclear(
    table: Waveforms, cause: str, quantity: str, columns: list[int], roles: Sequence[str] = ()
) -> RolesUnclear:
    if len(columns) < 2:
        return RolesUnclear(f"{table.path}: {cause}. Name them with", f"--map {quantity}=NAME,NAME,NAME")
    lines = quantity == "v" and (len(columns) == 2 or names.is_between_lines(table.channels[columns[0]]))
    roles = roles or [quantity + phase for phase in (LINES if lines else PHASES)]
    advice = "Check the wiring, and name them with --map. This is probably right:"
    return RolesUnclear(f"{table.path}: {cause}. {advice}", _option(table, columns[:3], roles))


def _option(table: Waveforms, columns: list[int], roles: Sequence[str]) -> str:
    """By name where a shell takes that as it stands, and else by number."""
    known = [channel.name for channel in table.channels]
    plain = all(re.fullmatch(r"[\w.:/-]+", known[k]) and known.count(known[k]) == 1 for k in columns)
    given = [known[column] if plain else str(column + table.first_number) for column in columns]
    if list(roles) == [roles[0][0] + phase for phase in PHASES] and len(given) == 3:
        return f"--map {roles[0][0]}={','.join(given)}"
    return "--map " + ",".join(f"{role}={name}" for role, name in zip(roles, given, strict=False))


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
        [
            k
            for k, other in enumerate(table.channels)
            if not text.isdigit() and (other.alias or "").lower() == text.lower() != ""
        ],
        [k for k in range(len(known)) if str(k + table.first_number) == text],
    ):
        if len(matches) > 1:
            raise InputError(f"{table.path}: {text!r} could be {listing(table, matches)}. Give its number")
        if matches:
            return matches[0]
    raise InputError(f"{table.path}: no channel {text!r} among {listing(table, range(len(known)))}")
