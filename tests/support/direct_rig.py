"""A rig with no drivers: the carrier goes straight into a converter, and noisy sensors read it."""

import math
from contextlib import nullcontext

import numpy as np

from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import Recording, SensorTolerances
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.played import played_labels
from analysis.stimuli.program import Program
from analysis.stimuli.repertoire import Repertoire
from analysis.stimuli.stimulus import Stimulus
from controllers.linear.small_signal import dispatch
from controllers.time_domain.simulation import ModelConverter
from instruments.limits import Limits
from sequences.procedure import BenchFacts

BALANCED = Repertoire(programs=True, frequency=True)


class DirectRig:
    """Starts settled, with `p_pu` and `q_pu` at terminals that are at 1 pu.

    `wrap` turns the converter into another. `disturbance(time_s)` is added to the source's space vector.
    Each sensor's gain and phase errors are drawn from `tolerances`. `recordings` keeps every capture.
    A `noise_seed` gives other noise on the same sensors.
    """

    device_failure = None
    event = nullcontext

    def __init__(
        self,
        model,
        *,
        p_pu=0.5,
        q_pu=0.0,
        grid_pu=0.002 + 0.02j,
        noise_pu=0.001,
        seed=0,
        noise_seed=None,
        sample_rate_hz=10_000.0,
        latency_s=0.4,
        limits=None,
        tolerances=None,
        wrap=None,
        disturbance=None,
        repertoire=BALANCED,
    ):
        f0_hz = model.parameters.f0_hz
        rating = Rating(f0_hz=f0_hz, s_base_va=10_000, v_base_v=400)
        self.facts = BenchFacts(
            rating, limits or Limits(), tolerances or SensorTolerances(), sample_rate_hz, repertoire
        )
        self.recordings, self.stimuli = [], []
        self._grid_pu, self._noise_pu, self._latency_s = grid_pu, noise_pu, latency_s
        self._disturbance = disturbance
        self._rng = np.random.default_rng(seed)
        bounds = self.facts.tolerances
        gain_percent = np.repeat([bounds.voltage_gain_percent, bounds.current_gain_percent], 3)
        phase_deg = np.repeat([bounds.voltage_phase_deg, bounds.current_phase_deg], 3)
        self._gain = 1 + self._rng.uniform(-1, 1, 6) * gain_percent / 100
        self._delay_samples = self._rng.uniform(-1, 1, 6) * phase_deg / 360 / f0_hz * sample_rate_hz
        if noise_seed is not None:
            self._rng = np.random.default_rng(noise_seed)
        self._source_pu = abs(1 - grid_pu * complex(p_pu, -q_pu))

        point = dispatch(model, 1.0, p_pu, q_pu)
        self._converter = ModelConverter(point.model, 1 / sample_rate_hz)
        self._converter.start_at(point, grid_pu)
        self._carrier = Carrier(f0_hz, sample_rate_hz)
        self._carrier.play(Stimulus(fade_s=0.0))
        if wrap:
            self._converter = wrap(self._converter)
        self._advance(3.0)
        self._zero = self._carrier.position

    @property
    def bench_time_s(self):
        return (self._carrier.position - self._zero) / self.facts.sample_rate_hz

    def _advance(self, duration_s):
        first, count = self._carrier.position, math.ceil(duration_s * self.facts.sample_rate_hz - 1e-6)
        if count == 0:
            return np.empty((2, 0), complex)
        source = self._source_pu * self._carrier.next(count)
        if self._disturbance:
            source += self._disturbance((first + np.arange(count)) / self.facts.sample_rate_hz)
        return np.array(self._converter.advance(source, self._grid_pu))

    def _start(self, stimulus):
        self.stimuli.append(stimulus)
        self._carrier.play(stimulus)

    def play(self, stimulus):
        self._advance(self._latency_s)
        self._start(stimulus)

    def wait(self, duration_s):
        self._advance(duration_s)

    def record(self, name, duration_s, *, stimulus=None, before_s=0.0, labels=None):
        if stimulus:
            self._advance(max(0.0, self._latency_s - before_s))
        start_s = self.bench_time_s
        before = self._advance(before_s)
        if stimulus:
            self._start(stimulus)
        if isinstance(stimulus, Program):
            labels = (labels or {}) | played_labels(stimulus, range(before.shape[1], before.shape[1] + 1))
        samples = np.hstack(
            [three_phases(vector) for vector in np.hstack([before, self._advance(duration_s)])]
        )
        if self._delay_samples.any():
            samples -= self._delay_samples * np.gradient(samples, axis=0, edge_order=2)
        samples = self._gain * samples + self._noise_pu * self._rng.standard_normal(samples.shape)
        rating = self.facts.rating
        samples *= np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
        recording = Recording(name, self.facts.sample_rate_hz, samples, start_s=start_s, labels=labels or {})
        self.recordings.append(recording)
        return recording

    def record_in_turn(self, captures, stimulus):
        self.play(stimulus)
        return [self.record(name, duration_s, labels=labels) for name, duration_s, labels in captures]

    def grid_impedance_pu(self):
        return self._grid_pu

    def instrument(self, role):
        raise LookupError(f"this rig has no {role}")
