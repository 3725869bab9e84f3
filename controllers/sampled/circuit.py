"""The site's filters, grid and load as one linear system, and its exact steps.

Every quantity is a space vector, written as a row of real weights on the symbols below. The bridges'
voltages are held, and the source is a cubic in time. So both are states too, and a step is one matrix.
"""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from analysis.arrays import Complexes, Floats
from controllers.sampled.settings import PowerStageTable
from controllers.sampled.signals import VECTORS
from controllers.time_domain.site import ARC_S, SiteCircuit

# The source is s0 + s1 t + s2 t^2 + s3 t^3, with t in steps of the plant from now.
SOURCE = ("s0", "s1", "s2", "s3")
# Those four weights, from the newest four samples, when the last but one is now.
FIT: Floats = np.linalg.inv(np.vander([-2.0, -1.0, 0.0, 1.0], increasing=True)).astype(float)
# The loop takes so many rows at once, so the state is padded to a multiple.
GROUP = 4
_SERIES_UP_TO, _SERIES_TERMS = 0.5, 15
# With no source and no bridge, a resistor empties the capacitor. Or no shutdown could be confirmed.
_DISCHARGE_S = 0.05
_OF_A_UNIT = ("e", "i_bridge", "charge", "i")
_SYMBOLS = (*SOURCE, *(f"{name}{k}" for k in (0, 1) for name in _OF_A_UNIT), "grid", "load", "v", "dv", "pad")
_ROW = dict(zip(_SYMBOLS, np.eye(len(_SYMBOLS)), strict=True))
_ZERO = np.zeros(len(_SYMBOLS))


def _weight(row: Floats, symbol: str) -> float:
    return float(row[_SYMBOLS.index(symbol)])


def _solved(row: Floats, symbol: str) -> Floats:
    """The symbol's value, at which the row is zero."""
    return _ROW[symbol] - row / _weight(row, symbol)


def _exponential(matrix: Floats) -> Floats:
    """By its series, scaled and squared. Importing scipy's would add a third to the start of each process."""
    halvings = max(0, math.ceil(math.log2(np.linalg.norm(matrix, 1) / _SERIES_UP_TO)))
    total = identity = np.eye(len(matrix))
    for term in range(_SERIES_TERMS, 0, -1):
        total = identity + matrix @ total / (term * 2.0**halvings)
    return np.linalg.matrix_power(total, 2**halvings)


class LinearSite:
    """`shares` are the units' ratings over the device's. A unit that is "running" has its gates on.
    `arcs` names those of "grid" and "load" whose current is still dying away, if they are open.

    Its state is the source, the circuit's own states, and each bridge's voltage, in that order.
    """

    def __init__(
        self,
        stage: PowerStageTable,
        f0_hz: float,
        step_s: float,
        shares: Sequence[float],
        switched: SiteCircuit,
        arcs: Set[str],
    ) -> None:
        self._stage, self._omega, self._step_s, self._arcs = stage, 2 * math.pi * f0_hz, step_s, arcs
        self._is_dead = switched.grid_pu is None and "running" not in switched.units
        self._slopes: dict[str, Floats] = {}
        self._rows: dict[str, Floats] = {"v": _ROW["v"]}
        self._inductors: list[str] = []
        for k, state in enumerate(switched.units):
            self._add_unit(k, state)
        self._add_branch("load", switched.load_pu, _ROW["v"])
        self._add_branch("grid", switched.grid_pu or None, _ROW["v"] - _ROW["s0"])
        into_bus = sum(share * self._rows[f"i{k}"] for k, share in enumerate(shares)) - self._rows["load"]
        if switched.grid_pu == 0:
            self._slopes.pop("grid", None)
            self._rows["grid"] = into_bus
            self._substitute("v", _ROW["s0"])
            self._substitute("dv", _ROW["s1"] / step_s)
        else:
            self._close_bus(into_bus - self._rows["grid"])
        padding = ["pad"] * (-(len(self._slopes) + len(shares)) % GROUP)
        self._symbols = [*SOURCE, *self._slopes, *padding, *(f"e{k}" for k in range(len(shares)))]
        self._columns = [_SYMBOLS.index(symbol) for symbol in self._symbols]
        # Each unit's vectors, and then the results of a step.
        meters = [f"{name}{k}" for k in range(len(shares)) for name in VECTORS]
        meters += ["v", "grid", *(f"i{k}" for k in range(len(shares)))]
        self.meters: Floats = np.array([self._rows[name][self._columns] for name in meters])

    def _add_branch(self, name: str, impedance_pu: complex | None, across: Floats) -> None:
        if impedance_pu is None:
            self._rows[name] = _ROW[name] if name in self._arcs else _ZERO
            if name in self._arcs:
                self._slopes[name] = -_ROW[name] / ARC_S
        elif impedance_pu.imag:
            self._rows[name] = _ROW[name]
            self._slopes[name] = self._omega / impedance_pu.imag * (across - impedance_pu.real * _ROW[name])
            self._inductors.append(name)
        else:
            self._rows[name] = across / impedance_pu.real

    def _add_unit(self, k: int, state: str) -> None:
        stage, rows, v = self._stage, self._rows, _ROW["v"]
        e, bridge, _, out = (f"{name}{k}" for name in _OF_A_UNIT)
        choke_pu, coupling_pu = complex(stage.rf_pu, stage.xf_pu), complex(stage.rc_pu, stage.xc_pu)
        rows[f"v{k}"] = v
        if state == "apart":
            rows[out] = rows[bridge] = rows[f"v_cap{k}"] = _ZERO
            return
        if not stage.bc_pu:
            self._add_branch(bridge, choke_pu + coupling_pu if state == "running" else None, _ROW[e] - v)
            rows[out] = rows[bridge]
            node = v + stage.rc_pu * rows[out] + stage.xc_pu / self._omega * self._slopes.get(bridge, _ZERO)
        else:
            node = self._add_capacitor(k, _ROW[bridge] if state == "running" else _ZERO)
            self._add_branch(bridge, choke_pu if state == "running" else None, _ROW[e] - node)
            if stage.xc_pu:
                self._add_branch(out, coupling_pu, node - v)
        rows[f"v_cap{k}"] = node

    def _add_capacitor(self, k: int, from_bridge: Floats) -> Floats:
        """Returns the voltage across it and its series resistor. `charge` is that across it alone."""
        stage, v, charge, out = self._stage, _ROW["v"], _ROW[f"charge{k}"], _ROW[f"i{k}"]
        leak_pu = 1 / stage.rp_pu if stage.rp_pu else 0.0
        if self._is_dead:
            leak_pu += stage.bc_pu / (self._omega * _DISCHARGE_S)
        if stage.xc_pu:
            current = (from_bridge - out - leak_pu * charge) / (1 + leak_pu * stage.rd_pu)
        elif stage.rd_pu or stage.rc_pu:
            # From node = charge + rd current = v + rc (from_bridge - current - leak node).
            divider = 1 + stage.rc_pu * leak_pu
            current = (v + stage.rc_pu * from_bridge - divider * charge) / (
                divider * stage.rd_pu + stage.rc_pu
            )
        else:
            charge, current = v, stage.bc_pu / self._omega * _ROW["dv"]
        if charge is not v:
            self._slopes[f"charge{k}"] = self._omega / stage.bc_pu * current
        node = charge + stage.rd_pu * current
        self._rows |= {f"charge{k}": charge, f"i{k}": from_bridge - current - leak_pu * node}
        return node

    def _close_bus(self, into_bus: Floats) -> None:
        """The currents into the bus add up to zero. What that fixes depends on what is on the bus."""
        if _weight(into_bus, "dv"):  # a capacitor
            self._slopes["v"] = _ROW["dv"]
            self._substitute("dv", _solved(into_bus, "dv"))
        elif _weight(into_bus, "v"):  # a resistor
            self._substitute("v", _solved(into_bus, "v"))
        elif feeders := [name for name in self._inductors if _weight(into_bus, name)]:
            # Only inductors: their slopes add up to zero too, and one current follows from the others.
            slope = sum((_weight(into_bus, name) * row for name, row in self._slopes.items()), _ZERO)
            self._substitute("v", _solved(slope, "v"))
            del self._slopes[feeders[-1]]
            self._substitute(feeders[-1], _solved(into_bus, feeders[-1]))
        else:
            self._substitute("v", _ZERO)

    def _substitute(self, symbol: str, value: Floats) -> None:
        for rows in (self._rows, self._slopes):
            for name, row in rows.items():
                rows[name] = row + _weight(row, symbol) * (value - _ROW[symbol])

    def steps(self, ticks: int) -> Floats:
        """For each number of ticks up to a whole step of the plant, the matrix that moves the state."""
        size = len(self._symbols)
        slopes = np.array([self._slopes.get(symbol, _ZERO)[self._columns] for symbol in self._symbols])
        for power in range(1, len(SOURCE)):
            slopes[power - 1, power] = power / self._step_s
        powers = np.array([np.eye(size), _exponential(slopes * self._step_s / ticks)])
        while len(powers) <= ticks:
            powers = np.concatenate([powers, powers[1:] @ powers[-1]])
        return powers[: ticks + 1]

    def quantities(self, state: Complexes) -> dict[str, complex]:
        """All that another switching of the site may take as its state."""
        rows: dict[str, Any] = {name: row[self._columns] @ state for name, row in self._rows.items()}
        return dict(zip(self._symbols, state.tolist(), strict=True)) | rows

    def state(self, quantities: Mapping[str, complex]) -> Complexes:
        """A filter that joins the bus has been charged to its voltage."""
        charged = {f"charge{k}": quantities.get("v", 0j) for k in (0, 1)}
        return np.array([quantities.get(name, charged.get(name, 0j)) for name in self._symbols], complex)
