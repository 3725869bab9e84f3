"""The nonlinear response to a step, as a check on what the modes predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.stability.system import Function

_SAMPLES = 2000
_MAX_STEPS = 3000
_RUNAWAY_PU = 0.4


@dataclass(frozen=True, eq=False)
class Transient:
    """At one inverter's terminals, on its rating. It ends early if the system runs away."""

    description: str
    time_s: Floats
    v_pu: Floats
    p_pu: Floats
    complete: bool


@np.errstate(all="ignore")
def simulate(
    description: str,
    slopes: Function,
    jacobian: Function,
    start: Floats,
    terminals: Callable[[Floats], tuple[complex, complex]],
    duration_s: float,
) -> Transient:
    """`terminals` gives the voltage and current from the states."""
    from scipy.integrate import Radau  # Slow to import, and only reports need it.

    solver = Radau(
        lambda _, x: slopes(x),
        0,
        start,
        duration_s,
        jac=lambda _, x: jacobian(x),
        rtol=1e-4,
        atol=1e-4,
        max_step=duration_s / 200,
    )
    time_s = np.linspace(0, duration_s, _SAMPLES + 1)
    samples = [terminals(start)]
    for _ in range(_MAX_STEPS):
        if solver.step() is not None:
            break
        reached = time_s[len(samples) : np.searchsorted(time_s, solver.t, side="right")]
        samples += [terminals(x) for x in solver.dense_output()(reached).T.copy()]
        if solver.status == "finished" or abs(abs(samples[-1][0]) - abs(samples[0][0])) > _RUNAWAY_PU:
            break
    voltage, current = np.array(samples).T
    power = (voltage * current.conj()).real
    return Transient(description, time_s[: len(samples)], abs(voltage), power, solver.status == "finished")
