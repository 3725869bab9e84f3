"""Random devices of all families on random grids, with the eigenvalues' verdict on each."""

import math
from typing import NamedTuple

import numpy as np

from analysis.signals.recording import EXACT_SENSORS, ORDINARY_SENSORS
from analysis.stability.admittance import Admittance, SensorErrors
from analysis.stability.system import NoOperatingPoint
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import linear_response
from controllers.model import Model
from tests.support.population import FAMILIES, draw
from tests.support.scan_trials import TOLERANCES, as_measured

# The rms noise as a share of the admittance at each tone, whether the scan states it, and its sensors.
KINDS = {
    "calculated": (0.0, False, EXACT_SENSORS),
    "bench": (0.01, True, TOLERANCES),
    "file": (0.003, False, ORDINARY_SENSORS),
}
_TRIES_FOR_UNSTABLE = 8


def tones_with_gap_hz(lowest_hz, f0_hz):
    """Sixteen to the decade up to 2 kHz, but none within 3 Hz of f0."""
    tones_hz = np.geomspace(lowest_hz, 2000, round(16 * math.log10(2000 / lowest_hz)))
    return tones_hz[abs(tones_hz - f0_hz) > 3]


def unstable_poles(system):
    return int((np.linalg.eigvals(system.linearise().matrix).real > 0).sum())


class Pair(NamedTuple):
    model: Model
    has_loops: bool
    p_pu: float
    q_pu: float
    scr: float
    x_over_r: float
    compensation: float

    def system(self, scale=1.0):
        """With the grid's impedance multiplied by `scale`."""
        on_grid = OnGrid(self.model, self.scr / scale, self.x_over_r, self.compensation)
        return on_grid.dispatched(1.0, self.p_pu, self.q_pu)

    def scan(self, lowest_hz, kind, rng):
        noise, stated, tolerances = KINDS[kind]
        f0_hz = self.model.parameters.f0_hz
        exact = linear_response(self.model, tones_with_gap_hz(lowest_hz, f0_hz), 1.0, self.p_pu, self.q_pu)
        scan = as_measured(exact, noise, tolerances, rng)
        covariance, sensors = scan.covariance if stated else None, SensorErrors.within(tolerances, f0_hz)
        return Admittance("device", scan.frequency_hz, scan.admittance_pu, covariance, sensors=sensors)


def random_pair(number, seed, families=FAMILIES):
    """The families in turn, a third with slow outer loops, and all stable on a stiff source.

    Few pairs are unstable by chance, so half are the first unstable one of several on very weak grids.
    """
    rng = np.random.default_rng([seed, number])

    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    family, has_loops, seeking = families[number % len(families)], rng.random() < 1 / 3, rng.random() < 1 / 2
    while True:
        model = draw(family, rng, loops=has_loops, f0_hz=rng.choice([50.0, 60.0]))
        p_pu, q_pu = rng.uniform(0, 1), rng.uniform(-0.3, 0.3)
        try:
            if unstable_poles(OnGrid(model).dispatched(1.0, p_pu, q_pu)):
                continue
            for _ in range(_TRIES_FOR_UNSTABLE):
                scr = between(0.6, 3) if seeking else between(1, 10)
                compensation = rng.choice([0, rng.uniform(0.1, 0.75)])
                pair = Pair(model, has_loops, p_pu, q_pu, scr, between(1, 20), compensation)
                if unstable_poles(pair.system()) or not seeking:
                    break
        except NoOperatingPoint:
            continue
        return pair
