"""Grid codes as data: a list of requirements, each with its set-up and its limits."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from analysis.settings import Settings

# Read in the code itself, read in someone else's account of it, or not checked.
Confirmed = Literal["first-hand", "second-hand", "no"]


def grid_impedance_pu(scr: float | None, x_over_r: float) -> complex:
    return 0j if scr is None else complex(1, x_over_r) / math.hypot(1, x_over_r) / scr


class Requirement(Settings):
    """What every requirement has. A kind of test adds its stimulus and its limits, in a subclass."""

    # A code file may give a list for these, which makes a requirement for each value.
    listable: ClassVar[tuple[str, ...]] = ("p_pu", "q_pu", "scr")
    # These only judge. A stored run can be judged again by a code that differs in nothing else.
    limit_keys: ClassVar[frozenset[str]] = frozenset()

    kind: str = "step"
    id: str = ""
    clause: str = ""
    # Where its figures were read, if not in the code's own `source`.
    source: str = ""
    confirmed: Confirmed | None = None
    # The keys for which the code gives no number, so that the value is the file's own choice.
    ours: tuple[str, ...] = ()
    p_pu: float = Field(ge=-2, le=2)
    q_pu: float = Field(0.0, ge=-2, le=2)
    # No short-circuit ratio means no test impedance.
    scr: float | None = Field(None, ge=0.2, le=1e6)
    x_over_r: float = Field(6.0, gt=0, le=1e6)
    # The keys that were lists in the file.
    varied: tuple[str, ...] = ()

    @field_validator("varied")
    @classmethod
    def _are_listable(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not set(keys) <= {*cls.listable, DIRECTION}:
            raise ValueError("leave this key out")
        return keys

    @field_validator("ours")
    @classmethod
    def _are_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [key for key in keys if key not in cls.model_fields or key in LABELS]:
            raise ValueError(f"{unknown[0]!r} is not a key of this requirement's set-up or limits")
        return keys

    @property
    def our_values(self) -> dict[str, object]:
        return self.model_dump(mode="json", include=set(self.ours))

    @classmethod
    def what_varies(cls, lists: Mapping[str, list[Any]]) -> list[str]:
        return [key for key, values in lists.items() if len(values) > 1]

    @property
    def name(self) -> str:
        return self.id or self.kind

    @property
    def tests(self) -> tuple[str, ...]:
        """The kinds of test that judge it."""
        return (self.kind,)

    def concerns(self, kind: str) -> bool:
        """Whether a test of this kind, which takes this class of limits, has anything to say about it."""
        return True

    def title(self, kind: str = "") -> str:
        """Unique in its code. Requirements that one test of this kind settles together share a title."""
        return ", ".join(filter(None, [self.name, *(self._show_varied(key, kind) for key in self.varied)]))

    def _show_varied(self, key: str, kind: str) -> str:
        value = getattr(self, key)
        shown = f"{value:g}" if isinstance(value, float) else value
        return f"{_SHORT_NAMES.get(key, key)} {shown}"

    @property
    def impedance_pu(self) -> complex:
        return grid_impedance_pu(self.scr, self.x_over_r)

    @property
    def set_up(self) -> str:
        grid = f"SCR {self.scr:g}, X/R {self.x_over_r:g}" if self.scr else "no impedance"
        return f"P {self.p_pu:g}, Q {self.q_pu:g}, {grid}"

    def demands(self) -> list[str]:
        """Its stimulus and limits, as lines for the report."""
        own = self.model_dump(mode="json", exclude=set(Requirement.model_fields), exclude_none=True)
        return [f"{key} = {value}" for key, value in own.items()]

    def distance(self, tested: "Requirement") -> float:
        """How far a test that was made for another requirement is from this one's. Infinite if useless."""
        ignored = {*LABELS, *self.limit_keys}
        return 0.0 if self.model_dump(exclude=ignored) == tested.model_dump(exclude=ignored) else math.inf


# These name a requirement, and do not change what it asks.
LABELS = frozenset({"id", "clause", "source", "confirmed", "ours", "varied"})
# In `varied`: the jumps differ in their sign alone.
DIRECTION = "direction"
_SHORT_NAMES = {"p_pu": "P", "q_pu": "Q", "scr": "SCR"}
AnyRequirement = TypeVar("AnyRequirement", bound=Requirement)


class Code(Settings):
    name: str = Field(min_length=1)
    source: str = Field(min_length=1)
    # What the file settles where the code is silent. Reports print these.
    choices: tuple[str, ...] = ()
    requirements: tuple[SerializeAsAny[Requirement], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _titles_differ(self) -> Self:
        for title, count in Counter(each.title() for each in self.requirements).items():
            if count > 1:
                raise ValueError(f"two requirements are called {title}: give each an id of its own")
        return self

    def requirement(self, name: str) -> Requirement | None:
        return next((each for each in self.requirements if name in (each.name, each.title())), None)

    def of_type(self, limits: type[AnyRequirement], kind: str = "") -> list[AnyRequirement]:
        """With a kind, only the first of those that one such test settles together."""
        by_title: dict[str, AnyRequirement] = {}
        for each in self.requirements:
            if isinstance(each, limits) and each.concerns(kind):
                by_title.setdefault(each.title(kind), each)
        return list(by_title.values())

    def counterpart(self, tested: Requirement) -> Requirement | None:
        """The requirement by which to judge a test that was made for another."""
        nearest = min(self.requirements, key=lambda each: each.distance(tested))
        return nearest if math.isfinite(nearest.distance(tested)) else None
