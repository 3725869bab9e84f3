"""Simulated trials of a PLL on the grid-following converter, and what is measured in them."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from analysis.arrays import Floats
from controllers.grid_following.model import GRID_FOLLOWING, GridFollowing, dc_voltage_v
from controllers.grid_following.simulation import GridFollowingConverter
from controllers.pll.port import Pll

SLIP_RAD = 2.5
# Before a case's time begins, the converter idles and then takes up its power.
_POWER_UP_S, _LOADING_AT_S = -1.2, -0.7


@dataclass(frozen=True)
class TrialCase:
    """`tone_hz` is in the phases, so 115 Hz is 65 Hz in dq."""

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
    # Without it the case starts at rest under load, and the tuner has never seen the source alone.
    powers_up: bool = True
    source_drift: tuple[tuple[float, float], ...] = (
        (0.0, 0.0),
    )  # times and offsets, joined by straight lines

    def scaled_to(self, model: GridFollowing) -> "TrialCase":
        """A case for the paper's converter, as the same case per unit for another."""
        own, paper, p = model.rating, GRID_FOLLOWING.rating, GRID_FOLLOWING.parameters
        volts, amperes = own.v_base_v / paper.v_base_v, own.peak_current_a / paper.peak_current_a
        power_w = self.vdc_ref_v * (p.dc_source_v - self.vdc_ref_v) / p.dc_source_ohm
        speed = own.f0_hz / paper.f0_hz
        return replace(
            self,
            vdc_ref_v=dc_voltage_v(model.parameters, power_w * volts * amperes),
            grid=tuple((at_s, lg_h * volts / amperes / speed) for at_s, lg_h in self.grid),
            injection_a=self.injection_a * amperes,
            tone_hz=self.tone_hz - paper.f0_hz + own.f0_hz,
            noise_v=self.noise_v * volts,
        )


@dataclass(frozen=True, eq=False)
class TrialOutcome:
    case: TrialCase
    model: GridFollowing
    trace: Any  # rows of TRACE, one a sample
    power_angle_rad: Floats  # the PLL's angle less the source's
    updates: int
    lost_lock_s: float | None  # negative in the power-up

    def samples(self, duration_s: float) -> int:
        return round(duration_s * self.model.parameters.sample_hz)

    @property
    def final_phase_error_rad(self) -> float:
        """How far the PLL lags the terminal voltage, on average over the last 0.3 s."""
        last = self.trace[-self.samples(0.3) :]
        return float(np.angle(np.hanning(len(last)) @ (last["v"] * np.exp(-1j * last["angle_rad"]))))

    @property
    def retreats(self) -> int:
        """How often ki's mean over 0.1 s fell by a fifth or more, after having risen or stayed."""
        width = self.samples(0.1)
        ki = self.trace["ki"][: len(self.trace) // width * width].reshape(-1, width).mean(axis=1)
        falling = ki[1:] < 0.8 * ki[:-1]
        return int(np.sum(falling[1:] & ~falling[:-1]))


def run_trial(case: TrialCase, pll: Pll, model: GridFollowing = GRID_FOLLOWING) -> TrialOutcome:
    p, start_s = model.parameters, _POWER_UP_S if case.powers_up else 0.0
    before = round(-start_s * p.sample_hz)
    time_s = np.arange(-before, round(case.duration_s * p.sample_hz)) / p.sample_hz
    ramping_s = np.maximum(time_s - (case.duration_s - 0.5), 0)
    source_rad = 2 * np.pi * (p.f0_hz * (time_s - time_s[0]) + case.ramp_hz_s * ramping_s**2 / 2)
    turn = np.exp(1j * source_rad)
    size_pu = case.source_pu + np.interp(time_s, *np.transpose(case.source_drift))
    source_pu = sum((size * turn**order for order, size in case.harmonics), size_pu * turn)
    source_v = model.rating.peak_voltage_v * source_pu
    # It stays white, and in dq it is the same with a ramp as without.
    noise_v = turn * np.random.default_rng(case.seed).normal(0, case.noise_v, 2 * len(turn)).view(complex)

    first_vdc_v = p.dc_source_v if case.powers_up else case.vdc_ref_v
    start = model.with_parameters(vdc_ref_v=first_vdc_v, lg_h=case.grid[0][1], source_pu=case.source_pu)
    converter = GridFollowingConverter(start, pll)
    events_s = {start_s, _LOADING_AT_S, *dict(case.grid), *case.injection_s, case.duration_s}
    pieces = []
    for begin_s, end_s in pairwise(sorted(at_s for at_s in events_s if start_s <= at_s <= case.duration_s)):
        if begin_s == _LOADING_AT_S:
            converter.set_dc_voltage(case.vdc_ref_v)
        injecting = case.injection_s[0] <= begin_s < case.injection_s[1]
        pll.inject(case.tone_hz - p.f0_hz, case.injection_a if injecting else 0.0)
        lg_h = [inductance_h for at_s, inductance_h in case.grid if at_s <= max(begin_s, 0)][-1]
        rows = slice(before + round(begin_s * p.sample_hz), before + round(end_s * p.sample_hz))
        pieces.append(converter.run(source_v[rows], lg_h, p.rg_ohm, noise_v[rows]))
    trace = np.concatenate(pieces)
    ahead_rad = np.unwrap((trace["angle_rad"] - source_rad + np.pi) % (2 * np.pi) - np.pi)
    slipped = np.flatnonzero(~(np.abs(ahead_rad - ahead_rad[0]) < SLIP_RAD))
    lost_s = float(time_s[slipped[0]]) if len(slipped) else None
    return TrialOutcome(case, model, trace[before:], ahead_rad[before:], pll.updates, lost_s)


def random_case(seed: int) -> TrialCase:
    """Two grids of 2 to 7.5 mH, a power that both carry, a tone, noise, harmonics, a source within 5 %."""
    random = np.random.default_rng(seed)
    first_h, second_h = random.uniform(2e-3, 7.5e-3, 2)
    tone_hz = random.choice([-1, 1]) * math.exp(random.uniform(math.log(10), math.log(500)))
    source_pu = random.uniform(0.95, 1.05)
    source_v = source_pu * GRID_FOLLOWING.rating.peak_voltage_v
    most_w = 0.75 * source_v**2 / (100 * math.pi * max(first_h, second_h))
    return TrialCase(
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
