"""The converter's steady state, and its exact sampled-data linearisation with fixed PLL gains."""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint, Response
from analysis.rating import Rating
from analysis.stability.system import Linearisation, NoOperatingPoint, check_names
from controllers.grid_following import equations as eq
from controllers.grid_following.circuit import circuit_of
from controllers.grid_following.equations import STATES, Parameters

MAY_BE_ZERO = ("lg_h", "rg_ohm", "rl_ohm", "k_repetitive", "kp_dc", "kp_pll")
MAY_BE_NEGATIVE = ("id_a", "q_ref_pu")
# The powers of volts and of amperes in the unit of each parameter that follows the rating.
_DIMENSIONS = {
    **dict.fromkeys(("dc_source_v", "vdc_ref_v"), (1, 0)),
    **dict.fromkeys(("id_a", "current_limit_a"), (0, 1)),
    **dict.fromkeys(("lg_h", "rg_ohm", "lf_h", "rl_ohm", "rd_ohm", "dc_source_ohm"), (1, -1)),
    **dict.fromkeys(("kp_current", "ki_current", "k_repetitive"), (1, -1)),
    **dict.fromkeys(("cf_f", "cdc_f", "kp_dc", "ki_dc"), (-1, 1)),
    **dict.fromkeys(("kp_pll", "ki_pll"), (-1, 0)),
}


def rating_of(p: Parameters) -> Rating:
    return Rating(f0_hz=p.f0_hz, s_base_va=p.s_base_va, v_base_v=p.v_base_v)


def _rerated(p: Parameters, s_base_va: float, v_base_v: float) -> Parameters:
    """The same converter per unit, at another rating."""
    volts = v_base_v / p.v_base_v
    amperes = s_base_va / p.s_base_va / volts
    scaled = {name: getattr(p, name) * volts**v * amperes**a for name, (v, a) in _DIMENSIONS.items()}
    return p._replace(s_base_va=s_base_va, v_base_v=v_base_v, **scaled)


def dc_voltage_v(p: Parameters, power_w: float) -> float:
    """The DC link's voltage at which the source behind its resistance gives this power, or its most."""
    return (p.dc_source_v + math.sqrt(max(p.dc_source_v**2 - 4 * p.dc_source_ohm * power_w, 0))) / 2


def _phasor_state(p: Parameters, active_a: float) -> tuple[Floats, float]:
    """The states of the continuous circuit at this current, with the source on d, and the bridge's power."""
    speed, rating = 2 * math.pi * p.f0_hz, rating_of(p)
    source_v = p.source_pu * rating.peak_voltage_v
    i = complex(active_a, -p.q_ref_pu * rating.peak_current_a)
    drop = complex(p.rg_ohm, speed * p.lg_h) * i
    if abs(drop.imag) >= source_v:
        raise NoOperatingPoint(f"no operating point: a grid of {p.lg_h * 1e3:.3g} mH cannot carry this power")
    v = drop.real + math.sqrt(source_v**2 - drop.imag**2)
    vc = v / (1 + 1j * speed * p.cf_f * p.rd_ohm)
    i1 = i + 1j * speed * p.cf_f * vc
    bridge = v + complex(p.rl_ohm, speed * p.lf_h) * i1
    x = np.zeros(len(STATES))
    x[eq.ANGLE], x[eq.DC_SUM] = -cmath.phase(v - drop), active_a
    turn, half_sample = cmath.exp(1j * x[eq.ANGLE]), cmath.exp(0.5j * speed / p.sample_hz)
    current_sum = bridge * half_sample**3 - v - 1j * speed * p.lf_h * i
    vectors = [i1 * turn, vc * turn, i * turn, bridge * half_sample * turn, current_sum, v]
    x[: eq.UDC] = np.array(vectors).view(float)
    return x, 1.5 * (bridge * i1.conjugate()).real


def _inputs(p: Parameters) -> tuple[Parameters, Floats, Complexes]:
    circuit = circuit_of(p)
    return p, circuit.free, circuit.forced(p.f0_hz)[0] * p.source_pu * rating_of(p).peak_voltage_v


def steady_state(p: Parameters) -> tuple[Floats, Parameters]:
    """The states with the source on the d axis, and the parameters with `vdc_ref_v` set to match `id_a`."""
    if p.id_a:
        x, power_w = _phasor_state(p, p.id_a)
        if 4 * p.dc_source_ohm * power_w >= p.dc_source_v**2:
            raise NoOperatingPoint(f"no operating point: the DC source cannot give {power_w / 1e3:.3g} kW")
        p = p._replace(vdc_ref_v=dc_voltage_v(p, power_w), current_limit_a=math.inf)
    else:
        wanted_w = p.vdc_ref_v * (p.dc_source_v - p.vdc_ref_v) / p.dc_source_ohm
        active_a = 0.0
        for _ in range(200):
            x, power_w = _phasor_state(p, active_a)
            if abs(wanted_w - power_w) < 2e-4 * p.s_base_va:
                break
            active_a += (wanted_w - power_w) / (1.5 * x[eq.FEEDFORWARD])
    x[eq.UDC] = p.vdc_ref_v
    inputs = _inputs(p)
    for _ in range(12):
        change = eq.turning_frame_step(x, *inputs) - x
        if np.abs(change / eq.state_bases(p)).max() < 3e-12:
            return x, p
        try:
            x = x - np.linalg.solve(eq.state_jacobian(x, *inputs) - np.eye(len(x)), change)
        except np.linalg.LinAlgError:
            break
    raise NoOperatingPoint("no operating point within the converter's current and voltage limits")


@dataclass(frozen=True)
class GridFollowing:
    """DC link, current loop, sampling delay and SRF-PLL, on a grid of its own: `lg_h` and `rg_ohm`."""

    name: str = "gfl-sampled"
    parameters: Parameters = Parameters()  # noqa: RUF009 - immutable

    def __post_init__(self) -> None:
        for name, value in self.parameters._asdict().items():
            if name not in MAY_BE_NEGATIVE and (value < 0 or (value == 0 and name not in MAY_BE_ZERO)):
                raise InputError(f"{self.name}: {name} must be positive, not {value:g}")

    @property
    def rating(self) -> Rating:
        return rating_of(self.parameters)

    @property
    def values(self) -> dict[str, float]:
        return self.parameters._asdict()

    def with_parameters(self, **changes: float) -> Self:
        """With a new rating, whatever is not given keeps its value per unit."""
        check_names(self.name, changes, Parameters._fields)
        floats = {name: float(value) for name, value in changes.items()}
        given = replace(self, parameters=self.parameters._replace(**floats)).parameters
        rerated = _rerated(self.parameters, given.s_base_va, given.v_base_v)
        return replace(self, parameters=rerated._replace(**floats))

    def linearise(self) -> Linearisation:
        x, p = steady_state(self.parameters)
        v, i = eq.terminal_voltage(x, p), eq.get(x, eq.IG)
        power_pu = 1.5 * v * i.conjugate() / p.s_base_va
        peak_v = self.rating.peak_voltage_v
        point = {
            "v_pu": abs(v) / peak_v,
            "p_pu": power_pu.real,
            "q_pu": power_pu.imag,
            "angle_deg": math.degrees(x[eq.ANGLE]),
            "id_a": float(x[eq.DC_SUM]),
            "udc_v": float(x[eq.UDC]),
        }
        residual = np.abs(eq.turning_frame_step(x, *_inputs(p)) - x).max() * p.sample_hz / peak_v
        return Linearisation(
            STATES, eq.state_jacobian(x, *_inputs(p)), point, float(residual), 1 / p.sample_hz
        )

    def poles(self) -> Complexes:
        """In 1/s, in the dq frame."""
        linear = self.linearise()
        return linear.to_continuous(np.linalg.eigvals(linear.matrix).astype(complex))

    def response(self, frequency_hz: Floats, point: OperatingPoint) -> Response:
        """The converter alone: its sampled current under a continuous sinusoid on the terminal voltage."""
        current_pu = complex(point.p_pu, point.q_pu) / point.v_pu
        stiff = self.parameters._replace(lg_h=0.0, rg_ohm=0.0, source_pu=point.v_pu, q_ref_pu=current_pu.imag)
        x, p = steady_state(stiff._replace(id_a=current_pu.real * self.rating.peak_current_a or 1e-9))
        circuit, steady = circuit_of(p), _inputs(p)[2]
        transition = eq.state_jacobian(x, *_inputs(p))

        def effect(forced: Complexes) -> Floats:
            above, below = (eq.turning_frame_step(x, p, circuit.free, steady + s * forced) for s in (1, -1))
            return (above - below) / 2

        admittance = []
        for tone_hz in frequency_hz:
            upper, lower = (circuit.forced(p.f0_hz + sign * float(tone_hz))[0] for sign in (1, -1))
            cosine, sine = (upper + lower) / 2, (upper - lower) / 2j
            drive = np.array([effect(axis * cosine) + 1j * effect(axis * sine) for axis in (1, 1j)]).T
            z = cmath.exp(2j * math.pi * tone_hz / p.sample_hz)
            admittance.append(-np.linalg.solve(z * np.eye(len(x)) - transition, drive)[eq.IG : eq.IG + 2])
        return Response(
            p.f0_hz, np.asarray(frequency_hz, float), np.array(admittance) * self.rating.impedance_ohm, point
        )


GRID_FOLLOWING = GridFollowing()
