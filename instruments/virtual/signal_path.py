"""Between the instruments' samples and the plant's finer steps. Arrays have a row for each channel."""

import math

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.signals.frames import PHASE_AXES
from analysis.signals.recording import CHANNELS
from instruments.virtual.settings import VirtualSettings

# A Kaiser-windowed sinc of this span is flat to 0.2 of the sample rate, and 75 dB down on that band's images.
_RECONSTRUCTION_SPAN = 8
_KAISER_BETA = 7.5
_INTERPOLATION_NODES = np.arange(-2, 4)
_NOISE_RATE_HZ = 10_000.0


class Amplifier:
    """Makes a band-limited voltage of the reference's samples, with `steps` plant steps to each."""

    def __init__(self, settings: VirtualSettings, step_s: float, steps: int) -> None:
        self._settings = settings
        kernel = np.ones(1)
        if steps > 1:
            place = np.linspace(-0.5, 0.5, _RECONSTRUCTION_SPAN * steps + 1) * _RECONSTRUCTION_SPAN
            kernel = np.sinc(place) * np.kaiser(len(place), _KAISER_BETA)
        if settings.amplifier_lag_s:
            time_constants = np.arange(0, 8, step_s / (settings.amplifier_lag_s + step_s / 2))
            kernel = np.convolve(kernel, np.exp(-time_constants))
        # A row for each sample, the oldest first, and a column for each step within a sample.
        taps = np.pad(kernel, (0, -len(kernel) % steps)).reshape(-1, steps)[::-1]
        gain = (1 + settings.amplifier_gain_error_percent / 100) * (-1 if settings.reversed_amplifier else 1)
        self._taps: Floats = gain * taps / taps.sum(axis=0)
        self._history = np.zeros((3, len(taps) - 1))
        order = np.roll([0, 2, 1] if settings.swapped_phases else [0, 1, 2], int(settings.rotated_phases))
        axes = 2 / 3 * PHASE_AXES[order]
        self._to_alpha_beta_zero = np.array([axes.real, axes.imag, np.full(3, 1 / 3)])

    def amplify(self, reference_pu: Floats) -> tuple[Complexes, Floats]:
        """The space vector and the zero sequence at each step."""
        samples = np.hstack([self._history, self._to_alpha_beta_zero @ reference_pu])
        self._history = samples[:, reference_pu.shape[1] :]
        # A convolution for each step within a sample, as one product.
        newest = np.lib.stride_tricks.sliding_window_view(samples, len(self._taps), axis=1)
        alpha, beta, zero = (newest.reshape(-1, len(self._taps)) @ self._taps).reshape(3, -1)
        return self._distorted(alpha, beta), zero

    def _distorted(self, alpha: Floats, beta: Floats) -> Complexes:
        settings = self._settings
        vector = np.empty(len(alpha), complex)
        vector.real, vector.imag = alpha, beta
        twice = vector * vector * (1 / (alpha * alpha + beta * beta + 1e-30))
        six_times = twice * twice * twice
        backwards = (
            settings.fifth_harmonic_percent / 100 * six_times + settings.unbalance_percent / 100 * twice
        )
        vector *= 1 + settings.seventh_harmonic_percent / 100 * six_times + backwards.conj()
        return vector


class Sensors:
    """Samples the six channels every `steps` plant steps, each `spacing_s` after the one before."""

    def __init__(
        self,
        settings: VirtualSettings,
        f0_hz: float,
        step_s: float,
        steps: int,
        spacing_s: float,
        noise: np.random.Generator,
    ) -> None:
        self._steps, self._noise = steps, noise
        self._noise_pu = settings.noise_percent / 100 / math.sqrt(step_s * steps * _NOISE_RATE_HZ)
        bound_pu = settings.offset_percent / 100
        self._offset_pu = np.random.default_rng([settings.seed, 1]).uniform(-bound_pu, bound_pu, (6, 1))

        self._wiring = list(range(6))
        if settings.swapped_sensors:
            first, second = map(CHANNELS.index, settings.swapped_sensors)
            self._wiring[first], self._wiring[second] = second, first
        gain = 1 + np.array(settings.sensor_gain_error_percent) / 100
        gain *= np.where(np.isin(CHANNELS, settings.reversed_sensors), -1, 1)
        gain *= ~np.isin(CHANNELS, settings.dead_sensors)

        late_s = np.arange(6) * spacing_s + np.array(settings.sensor_phase_error_deg) / 360 / f0_hz
        undelayed = np.floor(late_s / step_s).astype(int)
        whole, fraction = np.divmod(late_s / step_s - steps * np.array(settings.sensor_delays_samples), 1)
        nodes = len(_INTERPOLATION_NODES)
        lagrange = np.vander(fraction, nodes) @ np.linalg.inv(np.vander(_INTERPOLATION_NODES))
        self._weights: Floats = gain[:, None] * lagrange
        self._first = (whole - whole.min()).astype(int)
        # Interpolating needs steps that are still to come, so all channels share a delay of a few steps.
        shared = max(np.ptp(undelayed) + nodes - steps, -_INTERPOLATION_NODES[0])
        self._history = np.zeros((6, shared + undelayed.min() - int(whole.min())))

    def sample(self, signals_pu: Floats) -> Floats:
        count = signals_pu.shape[1] // self._steps
        signals = np.hstack([self._history, signals_pu])
        self._history = signals[:, signals_pu.shape[1] :]
        # Drawn sample by sample, so that the noise does not depend on the size of the blocks.
        samples: Floats = self._noise.normal(0, self._noise_pu, (count, 6)).T + self._offset_pu
        for channel, wire in enumerate(self._wiring):
            between = np.correlate(signals[wire, self._first[channel] :], self._weights[channel])
            samples[channel] += between[:: self._steps][:count]
        return samples
