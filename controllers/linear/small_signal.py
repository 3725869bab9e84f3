"""A model at a given dispatch: its operating point, and its exact small-signal response."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.arrays import Floats
from analysis.frequency.response import OperatingPoint, Response
from analysis.stability.system import find_rest, in_use, jacobian
from controllers.linear.memory import refuse_memory
from controllers.model import Model, current_slope


@dataclass(frozen=True, eq=False)
class Dispatched:
    """A model whose references are trimmed to hold a terminal voltage and current, and its states there."""

    model: Model
    states: Floats
    voltage_pu: complex
    current_pu: complex

    def state_space(self) -> tuple[Floats, Floats]:
        """A and B on a stiff source. The inputs are its d and q voltage; the last two states, the current."""
        v, i = self.voltage_pu, self.current_pu
        point = np.array([*self.states, i.real, i.imag, v.real, v.imag])
        slopes = jacobian(lambda z: terminal_slopes(self.model, z[:-2], complex(*z[-2:])), point)
        used = in_use(slopes[:, :-2])
        return slopes[np.ix_(used, used)], slopes[used, -2:]


def terminal_slopes(model: Model, z: Floats, source_pu: complex, grid_pu: complex = 0j) -> Floats:
    """Derivatives of the model's states and then of its current, on a source behind an impedance."""
    p, current, slopes = model.parameters, complex(z[-2], z[-1]), np.zeros(len(z))
    inner = model.evaluate(z[:-2], current, slopes[:-2])
    slope = current_slope(inner - source_pu, current, model.coupling_pu + grid_pu, p.f0_hz)
    slopes[-2], slopes[-1] = slope.real, slope.imag
    return slopes


def dispatch(model: Model, v_pu: complex = 1.0, p_pu: float = 0.5, q_pu: float = 0.0) -> Dispatched:
    """Finds the references and the states that give this power at this terminal voltage."""
    current = (complex(p_pu, q_pu) / v_pu).conjugate()
    reactive = model.reactive_reference

    def trimmed(z: Floats) -> Model:
        return model.with_parameters(**{"p_ref_pu": z[-2], reactive: z[-1]})

    def slopes(z: Floats) -> Floats:
        return terminal_slopes(trimmed(z), np.array([*z[:-2], current.real, current.imag]), v_pu)

    inner = v_pu + model.coupling_pu * current
    guess = np.array([*model.initial(inner, model.parameters), p_pu, q_pu], dtype=float)
    if reactive == "v_ref_pu":
        guess[-1] = abs(inner)
    what = f"{model.name} at V = {abs(v_pu):.4g}, P = {p_pu:.4g}, Q = {q_pu:.4g} pu"
    rest = find_rest(slopes, guess, (*model.states, "i_d", "i_q"), what)
    trimmed(rest).refuse_saturated(rest[:-2], current, what)
    return Dispatched(trimmed(rest), rest[:-2], complex(v_pu), current)


def linear_response(
    model: Model, frequency_hz: ArrayLike, v_pu: float = 1.0, p_pu: float = 0.5, q_pu: float = 0.0
) -> Response:
    """What a perfect scan at the model's terminals would measure."""
    refuse_memory(model)
    frequency_hz = np.atleast_1d(np.asarray(frequency_hz, dtype=float))
    a, b = dispatch(model, v_pu, p_pu, q_pu).state_space()
    resolvent = 2j * np.pi * frequency_hz[:, None, None] * np.eye(len(a)) - a
    admittance_pu = -np.linalg.solve(resolvent, b[None])[:, -2:].astype(complex)
    return Response(model.parameters.f0_hz, frequency_hz, admittance_pu, OperatingPoint(v_pu, p_pu, q_pu))
