"""What a code asks of a device while the grid's frequency ramps and holds."""

from itertools import pairwise
from typing import ClassVar, Self

from pydantic import Field, model_validator

from analysis.judging.codes import Requirement
from analysis.settings import Settings

# ERCOT's energy figure is taken over this long.
ENERGY_WINDOW_S = 0.5


class RampProfile(Settings):
    """From nominal, the frequency ramps to each deviation in turn, and holds there."""

    rocof_hz_per_s: float = Field(1.0, ge=0.05, le=20)
    deviations_hz: tuple[float, ...] = Field((1.0, 0.0, -1.0, 0.0), min_length=1, max_length=16)
    hold_s: float = Field(5.0, ge=0.5, le=600)

    @property
    def changes_hz(self) -> list[float]:
        return [after - before for before, after in pairwise((0.0, *self.deviations_hz))]

    @model_validator(mode="after")
    def _ramps_and_returns(self) -> Self:
        if not all(0.1 - 1e-9 <= abs(change_hz) <= 15 for change_hz in self.changes_hz):
            raise ValueError("deviations_hz count from nominal, and each is 0.1 to 15 Hz from the one before")
        if self.deviations_hz[-1]:
            raise ValueError("deviations_hz has to end with 0")
        return self


class RampRequirement(Requirement, RampProfile):
    """Each limit that is given makes one check."""

    listable: ClassVar[tuple[str, ...]] = (*Requirement.listable, "rocof_hz_per_s")
    limit_keys: ClassVar[frozenset[str]] = frozenset(
        {"settling_band_pu", "droop_tolerance_pu", "droop_pu", "most_droop_pu", "dead_band_hz"}
        | {"power_limit_pu", "least_damping", "energy_inertia_s", "inertia_s"}
    )

    kind: str = "rocof"
    # In the last fifth of each hold, the voltage and P stay this close to their means.
    settling_band_pu: float | None = Field(None, gt=0, le=0.2)
    # How far P may be from its droop value at the end of each hold.
    droop_tolerance_pu: float | None = Field(None, gt=0, le=0.5)
    # As the maker declares it. None takes the measured one, if that is no weaker than `most_droop_pu`.
    droop_pu: float | None = Field(None, gt=0, lt=1)
    most_droop_pu: float = Field(0.1, gt=0, lt=1)
    # The widest that is allowed, on each side of nominal.
    dead_band_hz: float = Field(0.036, ge=0, le=1)
    # The droop asks for no more than this, in either direction.
    power_limit_pu: float = Field(1.0, gt=0, le=2)
    least_damping: float | None = Field(None, gt=0, lt=1)
    # The least H: by ERCOT's energy figure, and with the droop's share taken out.
    energy_inertia_s: float | None = Field(None, gt=0, le=100)
    inertia_s: float | None = Field(None, gt=0, le=100)

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not self._limit_lines():
            raise ValueError(
                "give one or more of settling_band_pu, droop_tolerance_pu, least_damping, energy_inertia_s "
                "and inertia_s"
            )
        if self.droop_pu and not self.droop_tolerance_pu:
            raise ValueError("droop_pu needs droop_tolerance_pu")
        if self.energy_inertia_s and abs(self.deviations_hz[0]) < ENERGY_WINDOW_S * self.rocof_hz_per_s:
            raise ValueError(f"energy_inertia_s needs a ramp of {ENERGY_WINDOW_S:g} s or more")
        return self

    def _limit_lines(self) -> list[str]:
        droop = f"{100 * (self.droop_pu or self.most_droop_pu):.3g} %{'' if self.droop_pu else ' or less'}"
        lines = (
            (self.settling_band_pu, "In each hold, the voltage and P settle to within {:g} pu"),
            (self.droop_tolerance_pu, f"In each hold, P comes within {{:g}} pu of a droop of {droop}"),
            (self.least_damping, "A damping ratio of at least {:g}"),
            (self.energy_inertia_s, "An inertia of at least {:g} s by the energy, which counts droop"),
            (self.inertia_s, "An inertia of at least {:g} s, with the droop's share taken out"),
        )
        return [line.format(limit) for limit, line in lines if limit]

    def demands(self) -> list[str]:
        levels = ", ".join(f"{each:+g}" if each else "0" for each in self.deviations_hz)
        ramps = (
            f"Ramps at {self.rocof_hz_per_s:g} Hz/s to {levels} Hz from nominal, held for {self.hold_s:g} s"
        )
        return [ramps, *self._limit_lines()]
