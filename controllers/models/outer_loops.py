"""Ramp limits and slow outer loops with a dead band, around any model, as a plant controller adds them.

Each reference first passes its ramp limit, and becomes an order. Then, at the terminals:

    d(model's Pref)/dt = dead_band(P order - P) / p_loop_s
    d(model's Qref)/dt = dead_band(Q order + voltage_gain (V order - V) - Q) / q_loop_s

A model that takes a voltage has its Vref moved in place of Qref, by a quarter as much. Zero turns a ramp
or a loop off.
"""

import functools
from collections import namedtuple
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from analysis.arrays import Floats
from analysis.errors import InputError
from controllers.model import Equations, Model
from controllers.models.blocks import clipped, past_dead_band

OPTIONS = (
    "p_loop_s",
    "q_loop_s",
    "voltage_gain",
    "loop_dead_band_pu",
    "p_ramp_pu_per_s",
    "reactive_ramp_pu_per_s",
)
_LARGE_SIGNAL = OPTIONS[3:]
_REFERENCES = {"p_ref_pu": 0.0, "q_ref_pu": 0.0, "v_ref_pu": 1.0}
_STATES = ("p_order", "q_order", "v_order", "p_loop", "q_loop")
# A ramp ends in a lag this short, since an integrator cannot follow a corner.
_CORNER_S = 0.01
# dV/dQ of the voltage source for which `q_loop_s` is the time constant.
_REACTANCE_PU = 0.25


@dataclass(frozen=True)
class _Regulated(Model):
    takes_voltage: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in OPTIONS:
            if getattr(self.parameters, name) < 0:
                raise InputError(f"{self.name}: {name} must not be below zero")
        if self.parameters.voltage_gain and not self.parameters.q_loop_s:
            raise InputError(f"{self.name}: voltage_gain acts through the Q loop, so it needs a q_loop_s")

    @property
    def reactive_reference(self) -> str:
        by_voltage = self.parameters.voltage_gain if self.parameters.q_loop_s else self.takes_voltage
        return "v_ref_pu" if by_voltage else "q_ref_pu"

    def with_ramps_ended(self, x: Floats) -> Floats:
        ended, first = x.copy(), self.states.index(_STATES[0])
        ended[first : first + len(_REFERENCES)] = self.parameters[: len(_REFERENCES)]
        return ended


def with_outer_loops(model: Model, **options: float) -> Model:
    """The model inside the loops. The options become parameters, beside its own."""
    own = model.parameters._asdict()
    if taken := [name for name in (*OPTIONS, *_STATES) if name in (*own, *model.states)]:
        raise InputError(f"{model.name} already has {', '.join(taken)}, which the outer loops need")
    values = _REFERENCES | own | dict.fromkeys(OPTIONS, 0.0)
    takes_voltage = model.reactive_reference == "v_ref_pu"
    parameters, equations = _around(model.equations, tuple(values), takes_voltage)

    def initial(v: complex, p: Any) -> Sequence[float]:
        return [*model.initial(v, p), 0, 0, abs(v), 0, abs(v) if takes_voltage else 0]

    return _Regulated(
        model.name,
        (*model.states, *_STATES),
        parameters(**values),
        equations,
        initial,
        model.positive,
        (*model.large_signal, *_LARGE_SIGNAL),
        takes_voltage,
    ).with_parameters(**options)


def _order(x: Floats, at: int, reference: float, ramp_pu_per_s: float, dx: Floats) -> float:
    dx[at] = clipped((reference - x[at]) / _CORNER_S, ramp_pu_per_s)
    return float(x[at]) if ramp_pu_per_s else reference


@functools.cache
def _around(inner: Equations, names: tuple[str, ...], takes_voltage: bool) -> tuple[Any, Equations]:
    """Cached, so that every design of a model shares one compilation."""
    parameters = cast(Any, namedtuple("RegulatedParameters", names))
    count = len(_STATES)

    def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
        n = len(x) - count
        p_order = _order(x, n, p.p_ref_pu, p.p_ramp_pu_per_s, dx)
        q_order = _order(x, n + 1, p.q_ref_pu, p.reactive_ramp_pu_per_s, dx)
        v_order = _order(x, n + 2, p.v_ref_pu, p.reactive_ramp_pu_per_s, dx)
        p_ref = x[n + 3] if p.p_loop_s else p_order
        q_ref, v_ref = q_order, v_order
        if p.q_loop_s:
            q_ref, v_ref = (0.0, x[n + 4]) if takes_voltage else (x[n + 4], 1.0)
        emf = inner(x[:n], i, parameters(p_ref, q_ref, v_ref, *p[3:]), dx[:n])

        terminal = emf - complex(p.rc_pu, p.xc_pu) * i
        power = terminal * i.conjugate()
        q_wanted = q_order + p.voltage_gain * (v_order - abs(terminal))
        p_error = past_dead_band(p_order - power.real, p.loop_dead_band_pu)
        q_error = past_dead_band(q_wanted - power.imag, p.loop_dead_band_pu)
        dx[n + 3] = p_error / p.p_loop_s if p.p_loop_s else 0.0
        dx[n + 4] = q_error / p.q_loop_s * (_REACTANCE_PU if takes_voltage else 1.0) if p.q_loop_s else 0.0
        return emf

    return parameters, equations
