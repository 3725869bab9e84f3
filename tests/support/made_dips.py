"""Recordings of an ideal source behind an impedance in a dip, from the circuit's exact solution."""

from dataclasses import dataclass

import numpy as np

from analysis.rating import Rating
from analysis.signals.frames import PHASE_AXES, space_vector, three_phases
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale


@dataclass(frozen=True)
class MadeDip:
    """The device E lies behind `device_pu`, and the grid's source behind `grid_pu`, seen from the sensors."""

    # Each phase of the source over its healthy phasor.
    levels: tuple = (0.5, 0.5, 0.5)
    before_s: float = 0.2
    duration_s: float = 0.15
    after_s: float = 0.6
    f0_hz: float = 60.0
    grid_hz: float = 60.0
    start_rad: float = 0.3
    p_pu: float = 0.5
    device_pu: complex = 0.08 + 0.4j
    grid_pu: complex = 0j

    @property
    def rating(self):
        return Rating(f0_hz=self.f0_hz, s_base_va=1e5, v_base_v=400)

    @property
    def _loop_pu(self):
        return self.device_pu + self.grid_pu

    @property
    def _source_sequences(self):
        """Of phase a, in the dip."""
        return np.mean(self.levels), np.mean(np.array(self.levels) * PHASE_AXES)

    def expected(self):
        """From the two sequence networks, once the offset has died away."""
        source_1, source_2 = self._source_sequences
        i_1, i_2 = self.p_pu + (1 - source_1) / self._loop_pu, -source_2 / self._loop_pu
        v_1, v_2 = source_1 + self.grid_pu * i_1, source_2 + self.grid_pu * i_2
        return {
            "duration_s": self.duration_s,
            "v_positive_pu": abs(v_1),
            "v_negative_pu": abs(v_2),
            "reactive_current_pu": (np.exp(1j * np.angle(v_1 + 1e-12)) * np.conj(i_1)).imag,
            "negative_current_pu": abs(i_2),
        }

    def waveforms(self, time_s):
        """In the time domain: L di/dt + R i is the sum of two steps of the source, one on and one off."""
        omega = 2 * np.pi * self.grid_hz
        resistance, inductance = self._loop_pu.real, self._loop_pu.imag / omega
        change = (1 - np.array(self.levels)) * PHASE_AXES.conj()

        def turn(at_s):
            return np.exp(1j * (omega * (np.atleast_1d(at_s) - self.before_s) + self.start_rad))[:, None]

        source = (turn(time_s) * PHASE_AXES.conj()).real
        current = self.p_pu * source
        slope = self.p_pu * (1j * omega * turn(time_s) * PHASE_AXES.conj()).real
        for sign, edge_s in ((1, self.before_s), (-1, self.before_s + self.duration_s)):
            is_on = (time_s >= edge_s)[:, None]
            drive = sign * is_on * (change * turn(time_s)).real
            decay = np.exp(-resistance / inductance * np.maximum(time_s - edge_s, 0))[:, None]
            answer = sign * is_on * (change / self._loop_pu * (turn(time_s) - decay * turn(edge_s))).real
            source, current = source - drive, current + answer
            slope = slope + (drive - resistance * answer) / inductance
        # Three wires carry no zero sequence.
        current, slope = (three_phases(space_vector(each)) for each in (current, slope))
        return np.hstack([source + self.grid_pu.real * current + self.grid_pu.imag / omega * slope, current])

    def recording(self, rate_hz=10_000.0, noise_pu=0.001, ripple_pu=0.0, dirty=False, seed=0, change=None):
        """`change(time_s, samples)` may alter the samples, which are per unit."""
        time_s = np.arange(round((self.before_s + self.duration_s + self.after_s) * rate_hz)) / rate_hz
        samples = self.waveforms(time_s)
        if change:
            change(time_s, samples)
        if dirty:
            turns = np.outer(time_s * self.grid_hz, [-5, 7])
            samples += np.tile(three_phases(np.exp(2j * np.pi * turns) @ [0.02, 0.01] + 0.01), 2)
        sidebands_hz = 4130 + self.grid_hz * np.array([-2, 2])
        samples += ripple_pu * np.tile(
            three_phases(np.exp(2j * np.pi * np.outer(time_s, sidebands_hz)).mean(axis=1)), 2
        )
        samples += noise_pu * np.random.default_rng(seed).standard_normal(samples.shape)
        return Recording("made", rate_hz, samples / per_unit_scale(self.rating))
