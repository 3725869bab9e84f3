"""The filter and the grid's impedance, solved exactly over one sample."""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from analysis.arrays import Complexes, Floats
from controllers.grid_following.equations import Parameters

# A stiff source is one behind this much, which keeps the grid's current a state.
LEAST_INDUCTANCE_H = 1e-9


class ConverterCircuit:
    """Rows are i1, vc and ig at the end of a sample, and the mean of i1 over it."""

    def __init__(
        self,
        step_s: float,
        lf_h: float,
        rl_ohm: float,
        cf_f: float,
        rd_ohm: float,
        lg_h: float,
        rg_ohm: float,
    ):
        self._step_s = step_s
        # Columns: i1, vc, ig, the integral of i1, the bridge, the source, and the source's slope.
        terminal = np.array([rd_ohm, 1, -rd_ohm, 0, 0, 0, 0])
        i1, _, ig, _, bridge, source, slope = np.eye(7)
        self._rates = np.zeros((7, 7))
        self._rates[0] = (bridge - terminal - rl_ohm * i1) / lf_h
        self._rates[1] = (i1 - ig) / cf_f
        self._rates[2] = (terminal - source - rg_ohm * ig) / max(lg_h, LEAST_INDUCTANCE_H)
        self._rates[3] = i1 / step_s
        self._rates[5] = slope / step_s
        # Columns: i1, vc, ig and the bridge's voltage at the start.
        self.free: Floats = np.ascontiguousarray(expm(self._rates * step_s)[:4, [0, 1, 2, 4]])
        self._forced: dict[float, Complexes] = {}

    def forced(self, frequency_hz: float) -> Complexes:
        """What a source (a + b t / step_s) exp(j 2 pi f t) adds: one row for a, and one for b."""
        if frequency_hz not in self._forced:
            turning = np.diag([0, 0, 0, 0, 0, 1, 1]) * 2j * math.pi * frequency_hz
            self._forced[frequency_hz] = expm((self._rates + turning) * self._step_s)[:4, 5:].T.copy()
        return self._forced[frequency_hz]


_cached = lru_cache(maxsize=256)(ConverterCircuit)


def circuit_of(p: Parameters) -> ConverterCircuit:
    return _cached(1 / p.sample_hz, p.lf_h, p.rl_ohm, p.cf_f, p.rd_ohm, p.lg_h, p.rg_ohm)
