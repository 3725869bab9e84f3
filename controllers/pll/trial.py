"""Simulated trials of a PLL on the grid-following converter, and what is measured in them."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from analysis.arrays import Floats
from controllers.grid_following.equations import PEAK_V
from controllers.grid_following.model import GRID_FOLLOWING, GridFollowing, dc_voltage_v
from controllers.grid_following.simulation import GridFollowingConverter
from controllers.pll.design import STEP_S
from controllers.pll.port import Pll

SLIP_RAD = 2.5


@dataclass(frozen=True)
class Case:
    """It starts at rest on the first grid. `tone_hz` is in the phases, so 115 Hz is 65 Hz in dq."""

    duration_s: float = 3.0
    vdc_ref_v: float = 1060.0
    source_pu: float = 1.0
    grid: tuple[tuple[float, float], ...] = ((0.0, 5e-3),)  # from each time on, an inductance
    injection_a: float = 0.0
    tone_hz: float = 115.0
    injection_s: tuple[float, float] = (0.5, math.inf)
    noise_v: float = 0.0  # rms on each axis
    harmonics: tuple[tuple[int, float], ...] = ()  # signed order and per unit: (-5, 0.03) is a 3 % fifth
    ramp_hz_s: float = 0.0  # through the last half second
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Outcome:
    case: Case
    trace: Any  # rows of TRACE, one a sample
    power_angle_rad: Floats  # the PLL's angle less the source's
    updates: int

    @property
    def lost_lock_s(self) -> float | None:
        slipped = np.flatnonzero(~(np.abs(self.power_angle_rad - self.power_angle_rad[0]) < SLIP_RAD))
        return float(slipped[0] * STEP_S) if len(slipped) else None

    @property
    def final_phase_error_rad(self) -> float:
        """How far the PLL lags the terminal voltage, on average over the last 0.3 s."""
        last = self.trace[-round(0.3 / STEP_S) :]
        return float(np.angle(np.hanning(len(last)) @ (last["v"] * np.exp(-1j * last["angle_rad"]))))

    @property
    def retreats(self) -> int:
        """How often ki's mean over 0.1 s fell by a fifth or more, after having risen or stayed."""
        width = round(0.1 / STEP_S)
        ki = self.trace["ki"][: len(self.trace) // width * width].reshape(-1, width).mean(axis=1)
        falling = ki[1:] < 0.8 * ki[:-1]
        return int(np.sum(falling[1:] & ~falling[:-1]))


def run_trial(case: Case, pll: Pll, model: GridFollowing = GRID_FOLLOWING) -> Outcome:
    f0_hz = model.parameters.f0_hz
    count = round(case.duration_s / STEP_S)
    time_s = np.arange(count) * STEP_S
    ramping_s = np.maximum(time_s - (case.duration_s - 0.5), 0)
    source_rad = 2 * np.pi * (f0_hz * time_s + case.ramp_hz_s * ramping_s**2 / 2)
    parts = ((1, case.source_pu), *case.harmonics)
    source_v = PEAK_V * np.sum([size * np.exp(1j * order * source_rad) for order, size in parts], axis=0)
    noise_v = np.random.default_rng(case.seed).normal(0, case.noise_v, 2 * count).view(complex)
    # It stays white, and in dq it is the same with a ramp as without.
    noise_v *= np.exp(1j * source_rad)

    start = model.with_parameters(vdc_ref_v=case.vdc_ref_v, lg_h=case.grid[0][1], source_pu=case.source_pu)
    converter = GridFollowingConverter(start, pll)
    events_s = {0.0, *dict(case.grid), *case.injection_s, case.duration_s}
    pieces = []
    for begin_s, end_s in pairwise(sorted(at_s for at_s in events_s if at_s <= case.duration_s)):
        injecting = case.injection_s[0] <= begin_s < case.injection_s[1]
        pll.inject(case.tone_hz - f0_hz, case.injection_a if injecting else 0.0)
        lg_h = [inductance_h for at_s, inductance_h in case.grid if at_s <= begin_s][-1]
        rows = slice(round(begin_s / STEP_S), round(end_s / STEP_S))
        pieces.append(converter.run(source_v[rows], lg_h, model.parameters.rg_ohm, noise_v[rows]))
    trace = np.concatenate(pieces)
    ahead = np.angle(np.exp(1j * (trace["angle_rad"] - source_rad)))
    return Outcome(case, trace, np.unwrap(ahead), pll.updates)


def random_case(seed: int) -> Case:
    """Two grids of 2 to 7.5 mH, a power that both carry, a tone, noise, harmonics, a source within 3 %."""
    random = np.random.default_rng(seed)
    first_h, second_h = random.uniform(2e-3, 7.5e-3, 2)
    tone_hz = random.choice([-1, 1]) * math.exp(random.uniform(math.log(10), math.log(500)))
    source_pu = random.uniform(0.97, 1.03)
    most_w = 0.75 * (source_pu * PEAK_V) ** 2 / (100 * math.pi * max(first_h, second_h))
    return Case(
        vdc_ref_v=dc_voltage_v(GRID_FOLLOWING.parameters, random.uniform(5e3, min(0.95 * most_w, 50e3))),
        source_pu=source_pu,
        grid=((0.0, first_h), (random.uniform(0.6, 2.0), second_h)),
        injection_a=random.uniform(0, 5),
        tone_hz=50 + tone_hz,
        injection_s=(random.uniform(0.4, 1.5), math.inf),
        noise_v=random.uniform(0, 2),
        harmonics=tuple(
            (order, random.uniform(0, most)) for order, most in ((-1, 0.01), (-5, 0.03), (7, 0.02))
        ),
        seed=seed,
    )
