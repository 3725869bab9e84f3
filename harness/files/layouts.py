"""The text layouts of instruments and simulators. Each has a signature, and says what its header means."""

import re
from collections.abc import Callable
from dataclasses import replace

from analysis.errors import InputError
from harness.files import names
from harness.files.csv_layout import Cells, Layout, cell_at
from harness.files.waveforms import Channel

# By the cell in which each stands.
Channels = dict[int, Channel]

_SIGNATURE_LINES = 100
_TIME = Channel("time", "s")


def plain(layout: Layout, headings: Cells | None = None, units: Cells | None = None) -> Channels:
    headings, units = headings or layout.headings, layout.units if units is None else units
    split = {cell: names.split_unit(cell_at(headings, cell)) for cell in range(layout.rows.width)}
    return {k: Channel(name, unit or cell_at(units, k).strip("[]()")) for k, (name, unit) in split.items()}


def _row(layout: Layout, *keys: str) -> Cells:
    """The last row of the header that begins with one of these keys."""
    return next((row for row in reversed(layout.above) if row and names.key_of(row[0]) in keys), [])


def _labelled(channels: Channels, labels: dict[int, str]) -> Channels:
    """The label that the user typed into the instrument gives the role."""
    return channels | {
        k: replace(channels[k], alias=text) for k, text in labels.items() if k in channels and text
    }


def _yokogawa(layout: Layout) -> Channels:
    steps, blocks = (set(_row(layout, key)[1:]) - {""} for key in ("hresolution", "blocknumber"))
    time = Channel("time", cell_at(_row(layout, "hunit"), 1) or "s")
    if layout.numeric[0] and (len(steps) > 1 or blocks - {"1"} or names.parse_unit(time.unit) != ("t", 1)):
        raise InputError(
            f"{layout.rows.path}: it has no time column, and is not one record with one step in seconds. "
            "Save one record, with the time information on"
        )
    units = next((row for row in layout.above if row and names.key_of(row[0]).startswith("vunit")), None)
    channels = plain(layout, _row(layout, "tracename"), units)
    return channels | {0: time}


def _settings_above(layout: Layout) -> Channels:
    """A setting has one value for each channel: over its column, or in a row of keys and values."""
    channels = plain(layout, units=[] if layout.above[-1:] in ([], [layout.headings]) else layout.above[-1])
    signals = [k for k, one in channels.items() if not re.search("(?i)^(time)?$|peak detect", one.name)]

    def setting(*keys: str) -> dict[int, str]:
        row = _row(layout, *keys)
        key_cells = [k for k, cell in enumerate(row) if cell == row[0]]
        if len(key_cells) == len(signals):
            return {k: cell_at(row, key + 1) for k, key in zip(signals, key_cells, strict=True)}
        if all(cell_at(layout.headings, k).lower() == "time" for k in key_cells[1:]):
            return {k: cell_at(row, k) for k in signals}
        # It is not clear whose each value is. An unknown unit asks for --scale.
        return dict.fromkeys(signals, "?")

    for k, unit in setting("verticalunits", "verticalunit").items():
        channels[k] = replace(channels[k], unit=channels[k].unit or unit)
    return _labelled(channels, setting("label" if _row(layout, "label") else "labels"))


def _settings_beside(layout: Layout) -> Channels:
    """Each channel has five columns: key, value, remark, time and sample."""
    channels = {}
    for start, cell in enumerate(layout.head[len(layout.above)]):
        if cell.lower() == "record length":
            stated = {names.key_of(cell_at(row, start)): cell_at(row, start + 1) for row in layout.head}
            channels[start + 3] = Channel("time", stated.get("horizontalunits", "s"))
            channels[start + 4] = Channel(stated.get("source", ""), stated.get("verticalunits", ""))
    return channels or plain(layout)


def _siglent(layout: Layout) -> Channels:
    """The row of units may say only "Value". The settings then give them, as in "CH1:V CH2:A"."""
    time, *signals = layout.numeric
    rows = {cell_at(row, time).lower(): row for row in layout.above}
    channels = plain(layout, rows.get("source", [""]), rows.get("second", []))
    setting = next((row[1:] for row in layout.head if row and names.key_of(row[0]) == "verticalunits"), [])
    stated = re.findall(r"(?:(\w+): ?)?([^\s:]+)", " ".join(setting))
    for order, k in enumerate(signals):
        own = [
            unit
            for n, (name, unit) in enumerate(stated)
            if (name.lower() == channels[k].name.lower() if name else n == order)
        ]
        if own and names.parse_unit(own[0]) != names.parse_unit(channels[k].unit):
            channels[k] = replace(channels[k], unit=own[0])
        elif channels[k].unit.lower() == "value":
            channels[k] = replace(channels[k], unit="")
    return channels


def _infiniium(layout: Layout) -> Channels:
    """A setting has a value for each channel. The data have no time column, one, or one for each channel."""
    rows = [row for row in layout.above if row and re.fullmatch("[xy]?units", names.key_of(row[0]))]
    if not rows:
        raise InputError(f"{layout.rows.path}: no rows of numbers under its header")
    units, cells = list(filter(None, rows[-1][1:])), layout.numeric
    signals = cells[1::2] if len(cells) == 2 * len(units) else cells[len(cells) > len(units) :]
    if len(signals) != len(units) or len(set(_row(layout, "xinc")[1:]) - {""}) > 1:
        raise InputError(
            f"{layout.rows.path}: its channels differ in their steps or columns. Save each in its own file"
        )
    titles = next((row[1:] for row in layout.above if any(row) and not row[0]), [])
    times = dict.fromkeys(cells, Channel("time", cell_at(rows[0], 1)))
    return times | {k: Channel(cell_at(titles, n), units[n]) for n, k in enumerate(signals)}


def _rigol(layout: Layout) -> Channels:
    if numbered := _row(layout, "channeldata"):
        time, *units = (names.split_unit(cell) for cell in layout.above[-1])
        return plain(layout, [time[0], *numbered[1:]], [unit for _, unit in (time, *units)])
    channels = plain(layout)
    for k, one in channels.items():
        if match := re.fullmatch(r"(?i)(CH\d)([VA])", one.name):
            channels[k] = Channel(one.name, match[2], alias=match[1])
        elif one.name.upper() == "X" and not names.is_counter(one):
            channels[k] = _TIME
    return channels


def _hioki(layout: Layout) -> Channels:
    if signals := _row(layout, "signal"):
        return plain(layout, signals[1:], _row(layout, "vertunits")[1:])
    # U1-2 is channel 2 of module 1, and no voltage between lines.
    channels = plain(layout, units=[])
    channels |= {k: replace(one, alias="") for k, one in channels.items() if re.search(r"\d- ?\d", one.name)}
    return _labelled(channels, dict(enumerate(_row(layout, "comment")[1:], 1)))


def _ltspice(layout: Layout) -> Channels:
    """Nodes and parts are numbered as they were drawn, so I(L1) need not be phase 1."""
    channels = plain(layout)
    for k, heading in enumerate(layout.headings):
        if match := re.fullmatch(r"(?i)(v|i[a-z]?)\([^()]*?(\d?)\)", heading):
            channels[k] = Channel(heading, "V" if match[1] in "vV" else "A", alias="" if match[2] else None)
    return channels


def _powerfactory(layout: Layout) -> Channels:
    """A row of objects stands over a row of variables, or of their descriptions."""
    *_, objects, variables = [[""], [""], *filter(any, layout.above)]
    channels = plain(layout, variables, [])
    repeated = len({one.name for one in channels.values() if one.name}) < sum(map(bool, variables))
    for k, one in channels.items():
        variable = re.sub(r"(?i)^line.(?:to.)?line voltage,? ", "m:ul:", one.name)
        name = f"{cell_at(objects, k)}/{one.name}" if repeated else one.name
        channels[k] = Channel(name, one.unit, alias=f"{cell_at(objects, k)}:{variable}")
        if variable.lower() in ("b:tnow", "time"):
            channels[k] = Channel("time", one.unit)
    return channels


# Signatures are looked for in the first lines, in lower case, with commas between the cells.
_LAYOUTS: tuple[tuple[str, str, Callable[[Layout], Channels]], ...] = (
    ("Yokogawa", r"^tracename,", _yokogawa),
    ("Siglent", r"^record length,analog|\bsource,.*\n.*\bsecond,", _siglent),
    ("Rohde & Schwarz", r"^model,rt[a-z]\d(?s:.*)^time,", _settings_above),
    ("Rohde & Schwarz", r"^in s,", plain),
    ("Tektronix", r"^(?:vertical|horizontal) units,(?s:.*)^time,", _settings_above),
    ("Tektronix", r"^record length,[^,]*,[^,]*,[^,\n]+,[^,\n].*\n+sample interval,", _settings_beside),
    ("Keysight", r"^x-axis,", plain),
    ("Keysight", r"^xinc:?,(?s:.*)^y?units:?,", _infiniium),
    (
        "Rigol",
        r"^channel data,|^x,.*,start,increment|^x?(?:\(ch\d\))?,ch ?\d|^(?:time\(s\),)?ch\d[va],",
        _rigol,
    ),
    ("Hioki", r"^title comment\b|^vert_units,(?s:.*)^signal,", _hioki),
    ("LTspice", r"^time,(?:v|i[a-z]?)\((?![km]?v\)|[km]a\))[^()]+\)(?:,|$)", _ltspice),
    ("PowerFactory", r"\bb:tnow\b|^all calculations,", _powerfactory),
)


def recognise(layout: Layout) -> tuple[str, Channels]:
    """The layout's name and its channels. What has no signature is a plain table."""
    text = "\n".join(",".join(row) for row in layout.head[:_SIGNATURE_LINES] if any(row)).lower()
    for name, signature, read in _LAYOUTS:
        if re.search(signature, text, re.MULTILINE):
            return f"{name} CSV", read(layout)
    return "CSV", plain(layout)
