"""The powers that a load can be set to, as a bench file describes them."""

import math
from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from analysis.rating import Rating
from analysis.settings import Settings

# A fixed step counts as the load that a test asks for if it is this near.
LOAD_TOLERANCE_PU = 0.025


class LoadStep(Settings):
    """Of all three phases, at the bench's rated voltage. Reactive power is positive when inductive."""

    p_w: PositiveFloat
    q_var: NonNegativeFloat = 0.0


class LoadSettings(Settings):
    """A load has fixed steps, or can be set to any power up to `most_va`."""

    steps: tuple[LoadStep, ...] = ()
    most_va: PositiveFloat | None = None

    @model_validator(mode="after")
    def _is_one_kind_of_load(self) -> Self:
        if bool(self.steps) == bool(self.most_va):
            raise ValueError("give either the load's steps, or most_va if it can be set to any power")
        return self

    def step_for(self, power_pu: complex, rating: Rating) -> LoadStep | None:
        """What to set for a power other than zero. None if the load has no such setting."""
        wanted_va = power_pu * rating.s_base_va
        if self.most_va:
            is_within = wanted_va.real > 0 and wanted_va.imag >= 0 and abs(wanted_va) <= self.most_va
            return LoadStep(p_w=wanted_va.real, q_var=wanted_va.imag) if is_within else None

        def miss_pu(step: LoadStep) -> float:
            return abs(complex(step.p_w, step.q_var) - wanted_va) / rating.s_base_va

        nearest = min(self.steps, key=miss_pu)
        return nearest if miss_pu(nearest) <= LOAD_TOLERANCE_PU else None


def load_quantities(step: LoadStep, rating: Rating) -> dict[str, float]:
    """In every unit that loads take. R and L are in series, in each phase of a star."""
    power_va = complex(step.p_w, step.q_var)
    impedance_ohm = rating.v_base_v**2 / power_va.conjugate()
    return {
        "p_w": step.p_w,
        "p_kw": step.p_w / 1000,
        "q_var": step.q_var,
        "q_kvar": step.q_var / 1000,
        "s_va": abs(power_va),
        "power_factor": step.p_w / abs(power_va),
        "r_ohm": impedance_ohm.real,
        "l_mh": 1000 * impedance_ohm.imag / (2 * math.pi * rating.f0_hz),
    }


def no_such_load(power_pu: complex) -> str:
    return f"has no setting near P {power_pu.real:.3g}, Q {power_pu.imag:.3g} pu"
