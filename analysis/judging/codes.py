"""Grid codes as data: a list of requirements, each with its set-up and its limits."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from analysis.settings import Settings

Element = Literal["P/theta", "Q/V"]
RECOVERY_BAND_PU = 0.05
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
        if not set(keys) <= {*cls.listable, _DIRECTION}:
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
_DIRECTION = "direction"
_SHORT_NAMES = {"p_pu": "P", "q_pu": "Q", "scr": "SCR"}
AnyRequirement = TypeVar("AnyRequirement", bound=Requirement)


class JumpMethod(Settings):
    """How a jump is read."""

    quantity: Literal["power", "current"] = "power"
    # Of the causal moving average.
    window_s: float = Field(0.0005, ge=0, le=0.1)
    peak_within_cycles: float = Field(2.0, ge=0.5, le=60)
    # Of the peak after a phase jump, and of the final change after a magnitude jump.
    settling_band: float = Field(0.05, gt=0, lt=1)

    @property
    def observation_s(self) -> float:
        """How long after the jump to look."""
        return 0.6


class JumpRequirement(Requirement, JumpMethod):
    """The response that a code asks for after one jump of the source.

    The bounds catch milliseconds typed for seconds, and per cent for per unit.
    """

    listable: ClassVar[tuple[str, ...]] = (*Requirement.listable, "jump")

    element: Element
    # The jump: degrees for P/theta, per cent for Q/V.
    jump: float = Field(ge=-90, le=90)
    # None when the limit comes from the device's own effective reactance. There is no envelope then.
    peak_pu: float | None = Field(None, gt=0, le=5)
    # In place of `peak_pu`: the share of what a source behind that reactance would give.
    peak_share: float | None = Field(None, gt=0, le=1)
    # As the maker declares it. None fits it to the step.
    effective_reactance_pu: float | None = Field(None, gt=0, le=2)
    # None, with no peak either, leaves only the recovery to be judged.
    rise_s: float | None = Field(None, gt=0, le=0.5)
    # Whether the rise ends at 90 % of the peak that was measured, or of the one that is required.
    rise_to: Literal["peak", "required"] = "peak"
    hold_s: float | None = Field(None, gt=0, le=5)
    decay_s: float | None = Field(None, gt=0, le=5)
    decay_tolerance: float = Field(0.33, gt=0, lt=1)
    # As the maker declares it. With it, the decay expected is x / (droop * omega) and not `decay_s`.
    droop_pu: float | None = Field(None, gt=0, lt=1)
    settling_s: float | None = Field(None, gt=0, le=5)
    # False leaves the verdict to the step test alone, as the code's own text does.
    envelope: bool = True
    # The envelope's lower edge, for a code with no hold time to derive it from.
    band_start_hz: float | None = Field(None, gt=0, le=1000)
    damping_ratio: float = Field(1.0, gt=0, le=1)
    # The source jumps back after this long, and the recovery from both jumps is judged.
    return_s: float | None = Field(None, ge=1, le=60)
    # P is back within the band by then. None is when the last fifth of `return_s` begins.
    recovery_s: float | None = Field(None, gt=0, le=60)
    recovery_band_pu: float = Field(RECOVERY_BAND_PU, gt=0, le=0.5)
    # The rms of the oscillation and distortion that a jump may leave in the current, in that last fifth.
    residual_pu: float = Field(0.02, gt=0, le=0.5)
    # The least damping ratio of the power's swing.
    least_damping: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.jump == 0:
            raise ValueError("jump must not be zero")
        response = (self.peak_pu, self.peak_share, self.rise_s, self.hold_s, self.decay_s, self.settling_s)
        if self.return_s is None or any(response) or self.droop_pu:
            if (self.peak_pu is None) == (self.peak_share is None):
                raise ValueError("give one of peak_pu and peak_share")
            if self.rise_s is None:
                raise ValueError("give rise_s")
        if self.return_s is None and (self.recovery_s or self.least_damping):
            raise ValueError("recovery_s and least_damping need return_s")
        if self.return_s and max(self.recovery_s or 0, self.observation_s) > self.return_s:
            raise ValueError(
                "return_s has to be at least recovery_s, and at least 4 times every other time limit"
            )
        if self.has_envelope and self.hold_s is None and self.band_start_hz is None:
            raise ValueError("give hold_s or band_start_hz, from which the envelope's band starts")
        return self

    @classmethod
    def what_varies(cls, lists: Mapping[str, list[Any]]) -> list[str]:
        jumps = lists.get("jump", [])
        is_pair = len(jumps) == 2 and isinstance(jumps[0], int | float) and jumps[1] == -jumps[0]
        return [_DIRECTION if key == "jump" and is_pair else key for key in super().what_varies(lists)]

    @property
    def limits_response(self) -> bool:
        """Whether it sets a peak and a rise."""
        return self.rise_s is not None

    @property
    def is_one_of_a_pair(self) -> bool:
        """Whether its code asks for the same jump the other way too."""
        return _DIRECTION in self.varied

    def concerns(self, kind: str) -> bool:
        return kind != "scan" or self.limits_response

    @property
    def observation_s(self) -> float:
        limits_s = (self.rise_s or 0, self.hold_s or 0, self.decay_s or 0, self.settling_s or 0)
        return max(super().observation_s, 4 * max(limits_s))

    @property
    def has_envelope(self) -> bool:
        return self.envelope and self.peak_pu is not None

    @property
    def jump_pu(self) -> float:
        """In radians, or as a share of the voltage."""
        return math.radians(self.jump) if self.element == "P/theta" else self.jump / 100

    @property
    def name(self) -> str:
        return self.id or self.element

    @property
    def tests(self) -> tuple[str, ...]:
        return ("scan", self.kind) if self.has_envelope else (self.kind,)

    def _show_varied(self, key: str, kind: str) -> str:
        if key == _DIRECTION:
            # Sequences and scripts name a scan, and a falling jump that has no id, by the element alone.
            is_plain = kind == "scan" or (self.jump < 0 and not self.id)
            return "" if is_plain else f"jump {self.jump:+g}"
        if key != "jump":
            return super()._show_varied(key, kind)
        # A small signal has no direction.
        return f"jump +/-{abs(self.jump):g}" if kind == "scan" else f"jump {self.jump:+g}"

    def demands(self) -> list[str]:
        jump = f"a jump of {self.jump:+g} {'degrees' if self.element == 'P/theta' else '%'}"
        return [*self._response_demands(jump), *self._recovery_demands(jump)]

    def _recovery_demands(self, jump: str) -> list[str]:
        if self.return_s is None:
            return []
        within = f" within {self.recovery_s:g} s" if self.recovery_s else ""
        lines = [
            f"After {jump}, and after the jump back {self.return_s:g} s later, no pole slip",
            f"P returns to within {self.recovery_band_pu:g} pu{within}",
            f"Oscillation and distortion fall to {self.residual_pu:g} pu",
        ]
        return (
            [*lines, f"A damping ratio of at least {self.least_damping:g}"] if self.least_damping else lines
        )

    def _response_demands(self, jump: str) -> list[str]:
        if self.rise_s is None:
            return []
        peak = f"{self.peak_pu:g} pu" if self.peak_pu else f"{self.peak_share:.0%} of a voltage source's"
        rise_to = "measured" if self.rise_to == "peak" else "required"
        lines = [
            f"After {jump}, a peak of at least {peak}",
            f"A rise to 90 % of the {rise_to} peak within {1000 * self.rise_s:.3g} ms",
        ]
        if self.hold_s:
            lines.append(f"Holds for {1000 * self.hold_s:.3g} ms")
        if self.droop_pu:
            lines.append(f"Decays as a droop of {100 * self.droop_pu:.3g} % implies")
        elif self.decay_s:
            lines.append(f"Decays in {1000 * self.decay_s:.3g} ms ± {100 * self.decay_tolerance:.3g} %")
        if self.settling_s:
            lines.append(f"Settles in {1000 * self.settling_s:.3g} ms")
        return lines

    def distance(self, tested: Requirement) -> float:
        """Any jump of this element may serve: its assessment compares the set-up and scales the limits."""
        if not isinstance(tested, JumpRequirement) or tested.element != self.element:
            return math.inf
        dispatch_pu = math.hypot(self.p_pu - tested.p_pu, self.q_pu - tested.q_pu)
        return dispatch_pu + abs(self.impedance_pu - tested.impedance_pu) + abs(self.jump_pu - tested.jump_pu)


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
