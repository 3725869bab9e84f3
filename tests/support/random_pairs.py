"""Random devices on random grids, with the eigenvalues' verdict on each."""

import math
from typing import NamedTuple

import numpy as np

from analysis.excitation import choose_tones
from analysis.stability.grid import Admittance
from analysis.stability.system import NoOperatingPoint
from controllers.current_source import GFL
from controllers.droop import DROOP
from controllers.on_grid import OnGrid
from controllers.small_signal import linear_response
from controllers.virtual_machine import VSM
from harness import builtin, toml_file

_HARDWARE = {"xc_pu": (0.08, 0.3), "xf_pu": (0.06, 0.15), "bc_pu": (0.03, 0.1)}
_CASCADE = {
    "mq": (0.01, 0.2),
    "tf_s": (0.005, 0.1),
    "kpv": (0.3, 2.0),
    "kiv": (5, 300),
    "kpc": (0.5, 1.5),
    "feedforward": (0.4, 1.0),
    "rv_pu": (0.005, 0.2),
    "xv_pu": (0.005, 0.3),
}
_FOLLOWING = {
    "kp_pll": (15, 400),
    "ki_pll": (200, 30000),
    "kp_power": (0.03, 1.0),
    "ki_power": (5, 100),
    "kpc": (0.2, 1.0),
    "feedforward": (0.4, 1.0),
    "rd_pu": (0.1, 0.6),
}
RANGES = (
    (DROOP, {**_CASCADE, "mp": (0.005, 0.1)}),
    (VSM, {**_CASCADE, "inertia_s": (0.3, 8), "damping_pu": (20, 200)}),
    (GFL, _FOLLOWING),
)


class Pair(NamedTuple):
    system: OnGrid
    p_pu: float
    q_pu: float
    unstable_poles: int

    def scan(self, frequency_hz, noise=0.0, rng=None):
        """The exact admittance, plus noise as a share of its size at each tone."""
        exact = linear_response(self.system.model, frequency_hz, 1.0, self.p_pu, self.q_pu).admittance_pu
        if not noise:
            return Admittance("device", frequency_hz, exact)
        sigma = noise * np.linalg.norm(exact, axis=(1, 2), keepdims=True) * np.ones((2, 2)) / 2
        error = sigma * (rng.normal(size=(*exact.shape, 2)) @ [1, 1j]) / math.sqrt(2)
        return Admittance("device", frequency_hz, exact + error, sigma)


def sequence_tones_hz(f0_hz):
    """The tones with which the built-in stability sequence starts."""
    (step,) = toml_file.read_table(builtin.find("sequences", "stability"))["steps"]
    return choose_tones(
        step["lowest_hz"], step["highest_hz"], step["tones"], f0_hz, limit_hz=step["highest_hz"]
    )


def unstable_poles(system):
    return int((np.linalg.eigvals(system.linearise().matrix).real > 0).sum())


def random_pairs(count, seed):
    """Only devices that are stable on a stiff source, since no other can be scanned.

    Every third pair is drawn until it is unstable, which few are by chance.
    """
    rng = np.random.default_rng(seed)

    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    while count:
        model, ranges = RANGES[rng.integers(len(RANGES))]
        model = model.with_parameters(
            f0_hz=rng.choice([50, 60]),
            delay_s=rng.choice([0, between(30e-6, 150e-6)]),
            **{name: between(*limits) for name, limits in {**_HARDWARE, **ranges}.items()},
        )
        p_pu, q_pu = rng.uniform(0, 1), rng.uniform(-0.3, 0.3)
        grid = between(1, 10), between(1, 20), rng.choice([0, rng.uniform(0.1, 0.75)])
        try:
            system = OnGrid(model, *grid).dispatched(1.0, p_pu, q_pu)
            poles = unstable_poles(system)
            if (count % 3 == 0 and not poles) or unstable_poles(OnGrid(model).dispatched(1.0, p_pu, q_pu)):
                continue
            yield Pair(system, p_pu, q_pu, poles)
        except NoOperatingPoint:
            continue
        count -= 1
