"""What a channel's name and unit say that it measures."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from harness.files.waveforms import Channel

# A capital M is milli too: headers get upper-cased, and nobody records megavolts. The replacement character
# is what a micro sign from a Windows code page turns into.
_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "m": 1e-3, "milli": 1e-3, "n": 1e-9, "nano": 1e-9}
_PREFIXES |= dict.fromkeys(("u", "\u03bc", "\ufffd", "micro"), 1e-6)
_UNIT = re.compile(
    rf"({'|'.join(_PREFIXES)})"
    r"(?:(?P<v>v|volts?|voltage)|(?P<i>a|amps?|amp[eè]res?)|(?P<t>s|se[ck]s?|seconds?|sekunden?))"
    r"(?:(?<=[va])[ _]?(?:ac|dc|pk|peak|~))?"
)
_TIME = re.compile(
    r"(?:\w+_)?(?:t|time|times|tout|timestamps?|zeit|temps|tiempo|tempo|seconds?|m?sec|ms)|time_\w+|x_axis|x_value|domain|时间|時間"
)
_RATE_KEY = re.compile(r"fs|sampl(?:e|ing)(?:rate|frequency)(?:hz)?")
_STEP_KEY = re.compile(
    r"dt|ts|timestep|delta[xt]|hresolution|x?increment|[tx]inc|tinterval|sampl(?:e|ing)(?:interval|period)"
)
_START_KEY = re.compile(r"t?start|[tx]0|hoffset|xorg")
_HERTZ = re.compile(r"([kmg]?)(?:hz|sa?/s|sps|samples/s)|")
_COUNTER = re.compile(r"sequence|counter|index|samples?(?:_no|_number|_index)?")

_QUANTITY = (
    r"(?:(?P<v>voltage|volts?|spannung|tension|[vue])|(?P<i>current|curr|amps?|strom|courant|i|a(?=\d)))"
)
_FIRST = r"(?P<first>l?[123]|[abcrstuvw])"
_SECOND = r"(?P<second>(?<=\d)_?l?[123]|(?<=\D)_?[abcrstuvw])"
_PHASE = rf"(?:ph(?:ase)?_?)?{_FIRST}(?:{_SECOND}|_?[nge])?"
_BEFORE, _AFTER = r"(?P<before>(?:[^_]+_)*?)", r"(?P<after>(?:_[^_]+)*)"
# Only short or known words may be glued on, or Input1 would be a current.
_PLACE = "pcc|poc|inv|out|bus|grid|conv|term|meas|load|line"
_WHERE = rf"(?P<where>(?:[a-z]{{1,3}}|{_PLACE})??(?:abc)?\d*(?:_[^_]+)*?)"
_SHAPES = [
    re.compile(shape)
    for shape in (
        rf"{_BEFORE}{_QUANTITY}_?{_PHASE}{_AFTER}",  # Va, U_L1-N, Vab_pcc
        rf"{_BEFORE}{_QUANTITY}_?(?P<first>[abc])(?P<second>[abc])?(?P<after>\d+|{_PLACE})",  # Va1, Iainv
        rf"{_BEFORE}{_PHASE}_{_QUANTITY}{_AFTER}",  # Phase A voltage
        rf"{_BEFORE}{_QUANTITY}{_WHERE}_{_PHASE}",  # Igrid_a, Vabc:1
        rf"{_BEFORE}{_QUANTITY}{_WHERE}(?P<first>[abc]|(?<!\d)[123])",  # Vga
    )
]
# The shapes backtrack, so their time grows fast with a name's length.
_LONGEST_NAME = 80
_ALPHABETS = ("abc", "123", "rst", "uvw")
# PowerFactory's variables, in whichever format it exports them.
_POWERFACTORY = re.compile(r"(.*[:/ ])?[mn]:(u|ul|i)(:\w+)?:([abc])")
_POWERFACTORY_ROLES = {"u": ("va", "vb", "vc"), "ul": ("vab", "vbc", "vca"), "i": ("ia", "ib", "ic")}
# In Vll_a, the letter may stand for a pair of phases.
_BETWEEN_LINES = re.compile(
    r"(?:^|_)(?:[uve]?(?:ll|l_l|l2l|pp|ph_?ph)|[uve]_?(?:l|line)(?=_|[abc]$)|delta"
    r"|line(?:_to)?_line|phase_to_phase|line_voltage)(?:_|[abc123]?$)"
)
_NOT_A_WAVEFORM = re.compile(
    r"rms|ref|avg|mean|thd|angle|(?:^|_)(?:ang|mag|min|max|peak|pk|dc|cmd|setpoint|err|error"
    r"|neg|minus|inverted|flipped|reversed)(?:_|$)"
)
# -Ia, 10*Ia, Ia/10 and Ia x10 are not the current itself.
_FORMULA = re.compile(r"(?i)(?:^|[ /(])[-\u2212][a-z]|[*^\u00d7]|^\|.*\|$|/ ?[\d.]{2,}$|[ _]x ?[\d.]{2,}$")


class Unit(NamedTuple):
    # "v", "i", "t" or "pu".
    quantity: str
    factor: float


class Meaning(NamedTuple):
    # Such as "va", "vbc" or "ic".
    role: str
    # How the phases are written: one of _ALPHABETS, "L123", or "field" for the format's own field.
    alphabet: str
    # The rest of the name, which the channels of one three-phase set share.
    place: str


def _words(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def key_of(text: str) -> str:
    return _words(text).replace("_", "")


def stated_clock(numbers: Iterable[tuple[str, float, str]]) -> tuple[float | None, float]:
    """The sample rate and start time among a header's keys, numbers and units. No rate if several differ."""
    rates_hz, start_s = [], 0.0
    for heading, value, stated_unit in numbers:
        name, unit = split_unit(heading)
        key, unit = key_of(name), (stated_unit or unit).lower()
        seconds, hertz = parse_unit(unit or "s"), _HERTZ.fullmatch(unit)
        if not math.isfinite(value):
            continue
        if hertz and value > 0 and _RATE_KEY.fullmatch(key):
            rates_hz.append(value * {"k": 1e3, "m": 1e6, "g": 1e9}.get(hertz[1], 1.0))
        elif seconds and value > 0 and _STEP_KEY.fullmatch(key):
            rates_hz.append(float(f"{1 / (value * seconds.factor):.15g}"))
        elif seconds and _START_KEY.fullmatch(key):
            start_s = value * seconds.factor
    agree = rates_hz and max(rates_hz) < 1.01 * min(rates_hz)
    return rates_hz[-1] if agree else None, start_s


def parse_unit(text: str) -> Unit | None:
    text = unicodedata.normalize("NFKC", text).lower().strip(" []().")
    if text in ("pu", "p.u", "per unit"):
        return Unit("pu", 1.0)
    match = _UNIT.fullmatch(text)
    return Unit(str(match.lastgroup), _PREFIXES[match[1]]) if match else None


def split_unit(heading: str) -> tuple[str, str]:
    """`Ia [kA]`, `Ia (kA)`, `Ia/kA`, `Ia in kA` and `Ia_kA` as a name and a unit."""
    heading = " ".join(heading.split())[:200]
    if match := re.fullmatch(r"(.+?)[ _]?[\[({] ?([^\[\](){}]*?) ?[\])}]", heading):
        # Vabc(1) and V(a) name a phase, and V(pcc_a) names a node.
        is_node = re.fullmatch(r"(?i)[vi]\(.*", heading) and (match[2] == "a" or not parse_unit(match[2]))
        return (heading, "") if match[2].isdigit() or is_node else (match[1], match[2])
    if len(heading) > 1 and (unit := parse_unit(heading)) and unit.quantity == "t":
        return heading, heading
    if (match := re.fullmatch(r"(?i)(?:(.+) )?in (\S+)", heading)) and parse_unit(match[2]):
        return match[1] or "", match[2]
    match = re.fullmatch(r"(.+?)(?: ?/ ?|, ?|[ _])([^ _/]+)", heading)
    if match and (unit := parse_unit(match[2])):
        # In Ia_A the last letter is the unit, but in I_A and Ipcc_A it is the phase.
        plain = _SHAPES[0].fullmatch(_words(match[1])[:_LONGEST_NAME])
        if (
            len(match[2]) > 1
            or is_time(Channel(match[1]))
            or (plain and plain.groupdict().get(unit.quantity))
        ):
            return match[1], match[2]
    return heading, ""


def is_time(channel: Channel) -> bool:
    name = _words(channel.name)
    # U_T is the voltage of phase T.
    return bool(_TIME.fullmatch(name)) and not (name.endswith("_t") and meanings(channel))


def is_counter(channel: Channel) -> bool:
    return any(_COUNTER.fullmatch(_words(text)) for text in (channel.name, channel.unit))


def is_between_lines(channel: Channel) -> bool:
    return bool(_BETWEEN_LINES.search(_words(channel.name)))


def is_measured(name: str) -> bool:
    """False for a reference, a statistic or a formula."""
    return not (_NOT_A_WAVEFORM.search(_words(name)) or _FORMULA.search(name))


def meanings(channel: Channel) -> list[Meaning]:
    """Every way to read it: Va_2 is phase a of one set or phase 2 of another. The other channels decide."""
    text = channel.name if channel.alias is None else channel.alias
    if variable := _POWERFACTORY.fullmatch(text.lower()):
        owner, letter, side, first = variable.groups("")
        role = _POWERFACTORY_ROLES[letter]["abc".index(first)]
        return [Meaning(role, "abc", f"{owner}{side}|{role[0]}")]
    name = _words(text)
    if not is_measured(text) or len(name) > _LONGEST_NAME:
        return []
    readings = (_from_parts(match.groupdict("")) for shape in _SHAPES if (match := shape.fullmatch(name)))
    found = list(dict.fromkeys(filter(None, readings)))
    unit, phase = parse_unit(channel.unit), re.fullmatch(_PHASE, _words(channel.phase))
    if unit and unit.quantity in ("v", "i") and phase:
        stated = _from_parts(phase.groupdict("") | {unit.quantity: unit.quantity})
        if stated and (not found or any(meaning.role == stated.role for meaning in found)):
            found.append(stated._replace(alphabet="field"))
        # Recorders give Vab the phase A or AB. A name that disagrees with its field has no role.
        found = [meaning for meaning in found if stated and meaning.role[1:].startswith(stated.role[1:])]
    return [
        one for one in found if len(one.role) == 3 or one.role[0] == "i" or not _BETWEEN_LINES.search(name)
    ]


def _from_parts(parts: dict[str, str]) -> Meaning | None:
    quantity, where = "v" if parts.get("v") else "i", parts.get("where", "")
    phases = re.sub("[l_]", "", parts["first"] + parts.get("second", ""))
    alphabet = next((letters for letters in _ALPHABETS if set(phases) <= set(letters)), None)
    if alphabet is None or len(set(phases)) < len(phases) or (quantity == "i" and len(phases) > 1):
        return None
    # Va1 to Va3 may be phase a at three places, and UL1 is not phase 1 of a place L.
    if alphabet == "123" and where.strip("_") in ("a", "b", "c", "l"):
        return None
    role = quantity + phases.translate(str.maketrans(alphabet, "abc"))
    place = "|".join(parts.get(key, "") for key in ("before", quantity, "where", "after"))
    return Meaning(role, "L123" if parts["first"][0] == "l" else alphabet, place)
