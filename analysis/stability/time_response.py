"""The nonlinear response to a step, as a check on what the modes predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.stability.system import Function

_SAMPLES = 2000
_MAX_STEPS = 3000
# A change of this much in the magnitude of the voltage or the current ends the simulation.
_RUNAWAY_PU = 0.8


@dataclass(frozen=True, eq=False)
class TimeResponse:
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
) -> TimeResponse:
    """`terminals` gives the voltage and current from the states."""
    from scipy.integrate import Radau  # Slow to import, and only reports need it.

    # An implicit method damps whatever is faster than its step, even a mode that grows.
    poles = np.linalg.eigvals(jacobian(start))
    growing_rad_s = abs(poles[poles.real > 1e-3]).max(initial=1e-3)
    solver = Radau(
        lambda _, x: slopes(x),
        0,
        start,
        duration_s,
        jac=lambda _, x: jacobian(x),
        rtol=1e-4,
        atol=1e-4,
        max_step=min(duration_s / 200, 0.5 / growing_rad_s),
    )
    time_s = np.linspace(0, duration_s, _SAMPLES + 1)
    samples = [terminals(start)]
    for _ in range(_MAX_STEPS):
        if solver.step() is not None:
            break
        reached = time_s[len(samples) : np.searchsorted(time_s, solver.t, side="right")]
        samples += [terminals(x) for x in solver.dense_output()(reached).T.copy()]
        if solver.status == "finished" or abs(np.abs(samples[-1]) - np.abs(samples[0])).max() > _RUNAWAY_PU:
            break
    voltage, current = np.array(samples).T
    power = (voltage * current.conj()).real
    return TimeResponse(description, time_s[: len(samples)], abs(voltage), power, solver.status == "finished")
