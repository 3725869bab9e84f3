"""A swing equation behind R-L branches, solved with no small-signal step. It uses none of our models."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from analysis.signals.frames import three_phases
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale
from tests.support.swing_ramps import rating_at


class SwingCircuit(NamedTuple):
    inertia_s: float
    droop_pu: float
    own_pu: complex = 0.025 + 0.25j
    grid_pu: complex = 0j
    p_pu: float = 0.1
    f0_hz: float = 60.0
    # Against the terminals' frequency.
    damping_pu: float = 0.0

    def _terminals(self, angle_rad, current):
        """The voltage, and the current's slope, in the source's frame. The source's own speed cancels."""
        whole_pu, emf = self.own_pu + self.grid_pu, np.exp(1j * angle_rad)
        across = emf - 1 - whole_pu.real * current
        voltage = 1 + self.grid_pu.real * current + self.grid_pu.imag / whole_pu.imag * across
        return voltage, 2 * np.pi * self.f0_hz * (across / whole_pu.imag - 1j * current)

    def _slopes(self, state, source_pu):
        """Speeds are per unit, less one."""
        angle_rad, speed_pu, current = state[0].real, state[1].real, state[2]
        voltage, slope = self._terminals(angle_rad, current)
        # At rest the terminals are at 1 + k (emf - 1). They follow this much of the emf's turn.
        pulled = self.grid_pu / (self.own_pu + self.grid_pu) * np.exp(1j * angle_rad)
        base_rad_s, followed = 2 * np.pi * self.f0_hz, (pulled / voltage).real
        surplus_pu = self.p_pu - (voltage * current.conjugate()).real - speed_pu / self.droop_pu
        surplus_pu -= self.damping_pu * (1 - followed) * (speed_pu - source_pu)
        return [
            base_rad_s * (speed_pu - source_pu),
            surplus_pu / (2 * self.inertia_s),
            slope - 1j * base_rad_s * source_pu * current,
        ]

    def recording(self, rocof_hz_per_s, ramp_s, hold_s, rng, noise_pu, lead_s=0.5, rate_hz=4000):
        """One ramp from rest."""

        def source_pu(time_s):
            return rocof_hz_per_s * np.clip(time_s - lead_s, 0, ramp_s) / self.f0_hz

        time_s = np.arange(round((lead_s + ramp_s + hold_s) * rate_hz)) / rate_hz
        angle_rad = self.p_pu * (self.own_pu + self.grid_pu).imag
        start = [angle_rad, 0, (np.exp(1j * angle_rad) - 1) / (self.own_pu + self.grid_pu)]
        angle_rad, _, current = solve_ivp(
            lambda at_s, state: self._slopes(state, source_pu(at_s)),
            (-4.0, time_s[-1]),
            start,
            t_eval=time_s,
            rtol=1e-6,
            atol=1e-8,
        ).y
        turns = self.f0_hz * (time_s + np.cumsum(source_pu(time_s - 0.5 / rate_hz)) / rate_hz)
        vectors = self._terminals(angle_rad.real, current)[0], current
        samples = np.hstack([three_phases(each * np.exp(2j * np.pi * turns)) for each in vectors])
        samples += noise_pu * rng.standard_normal(samples.shape)
        return Recording("ramp", rate_hz, samples / per_unit_scale(rating_at(self.f0_hz)))
