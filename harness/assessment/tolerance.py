"""By how much a value may worsen, beyond its uncertainty, before that is a regression."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from analysis.errors import InputError
from harness.assessment.tracked import Tracked
from harness.configuration.toml_file import suggestion

DEFAULT = "2%"
_DB_PER_DECADE = 20
# Of the default. A share of a value near zero would be no tolerance at all, and a share of 60 Hz would be
# wider than its limits.
_LEAST_PU = 0.001
_MOST_OF_BAND = 0.1
_FORM = re.compile(
    r"(?:(?P<name>.+)=)?\s*(?P<size>\d{1,9}(?:\.\d*)?(?:e-\d+)?|\.\d+)\s*(?P<unit>[^\d\s,.].*)?", re.S
)


@dataclass(frozen=True)
class Allowed:
    """One tolerance: `5%`, `0.3dB`, `inertia_s=10%`, or `nadir=0.05` in that value's own unit."""

    name: str
    size: float
    unit: str

    @classmethod
    def read(cls, text: str) -> Self:
        if not (found := _FORM.fullmatch(text.strip())):
            raise InputError(
                f"cannot read the tolerance {text!r:.60}. Write it as 5%, 0.3dB or NAME=0.05, with a "
                "decimal point"
            )
        allowed = cls((found["name"] or "").strip(), float(found["size"]), found["unit"] or "")
        if not (allowed.name or allowed.share is not None):
            raise InputError(f"the tolerance {text!r:.60} is for every value, so give it in % or dB")
        return allowed

    @property
    def share(self) -> float | None:
        if self.unit.lower() == "db":
            return float(10 ** (min(self.size, 200) / _DB_PER_DECADE) - 1)
        return self.size / 100 if self.unit == "%" else None

    def is_for(self, value: Tracked) -> bool:
        return self.name in (value.name, value.title)

    def of(self, value: Tracked) -> float:
        """In the value's unit."""
        if self.name and self.unit in ("", value.unit):
            return self.size
        if (self.unit, value.unit) == ("ms", "s"):
            return self.size / 1000
        if (share := self.share) is None:
            raise InputError(
                f"the tolerance of {self.name} is in {self.unit}: give it in {value.unit or 'no unit'} or %"
            )
        if value.unit == "dB":
            return _DB_PER_DECADE * math.log10(1 + share)
        size = value.low if value.value is None else value.value
        return share * max(abs(each or 0) for each in (size, value.at_least, value.at_most))


class Tolerances:
    """One that names a value goes before one that does not, and a later one before an earlier."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = tuple(texts)
        self._stated = [Allowed.read(text) for text in reversed(self.texts)]

    def __str__(self) -> str:
        has_general = any(not each.name for each in self._stated)
        return ", ".join([*([] if has_general else [DEFAULT]), *self.texts])

    def of(self, value: Tracked) -> float:
        named = (each for each in self._stated if each.is_for(value))
        if stated := next(named, None) or next((each for each in self._stated if not each.name), None):
            return stated.of(value)
        allowed = max(Allowed.read(DEFAULT).of(value), _LEAST_PU * (value.unit == "pu"))
        if value.at_least is None or value.at_most is None:
            return allowed
        return min(allowed, _MOST_OF_BAND * (value.at_most - value.at_least))

    def refuse_unknown(self, values: Sequence[Tracked]) -> None:
        for each in self._stated:
            if each.name and not any(map(each.is_for, values)):
                nearest = suggestion(each.name, (value.name for value in values))
                raise InputError(
                    f"a tolerance names {each.name!r:.60}, which the baseline does not have. {nearest}"
                )
