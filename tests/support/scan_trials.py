"""Scans of simulated devices whose true response is known, for tests and benchmarks alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import bilinear, lfilter

from analysis.estimation import estimate_response
from analysis.frequency.response import ELEMENTS
from analysis.frequency.sensors import _scaled as scaled_by_sensors
from analysis.frequency.sensors import with_sensor_errors
from analysis.judging.envelope import envelope_of
from analysis.signals.recording import SensorTolerances
from controllers.linear.small_signal import linear_response
from harness.configuration.code_file import load_code
from sequences.kinds.scan.procedure import Scan
from tests.support.direct_rig import DirectRig

PHASE, MAGNITUDE = load_code("ercot").requirements[::2]
# Class 0.5 sensors.
TOLERANCES = SensorTolerances(
    voltage_gain_percent=0.5, voltage_phase_deg=0.33, current_gain_percent=0.5, current_phase_deg=0.5
)


def scanned(model, requirement=MAGNITUDE, scan=None, **rig_options):
    """The rig, the step's details, and the response as worked out afresh from the captures."""
    rig = DirectRig(model, p_pu=requirement.p_pu, **rig_options)
    details = (scan or Scan()).run(rig, requirement)
    return rig, details, estimate_response(rig.recordings, rig.facts.rating, None, rig.facts.tolerances)


def truth_of(model, frequency_hz, requirement=MAGNITUDE):
    return linear_response(model, frequency_hz, p_pu=requirement.p_pu)


def as_measured(exact, noise, tolerances, rng):
    """With noise of this rms share of the admittance at each tone, and with each sensor's error drawn."""
    sigma = noise * np.linalg.norm(exact.admittance_pu, axis=(1, 2), keepdims=True) / 2
    scatter = sigma * (rng.standard_normal((len(sigma), 2, 2, 2)) @ [1, 1j]) / np.sqrt(2)
    # Each is the mean of three phases' errors.
    errors = {name: bound * rng.uniform(-1, 1, 3).mean() for name, bound in tolerances}
    sensed = scaled_by_sensors(
        exact,
        1 + errors["voltage_gain_percent"] / 100,
        1 + errors["current_gain_percent"] / 100,
        np.radians(errors["current_phase_deg"] - errors["voltage_phase_deg"]),
    )
    covariance = sigma**2 * np.eye(4, dtype=complex)
    return with_sensor_errors(
        replace(sensed, admittance_pu=sensed.admittance_pu + scatter, covariance=covariance), tolerances
    )


def covered(response, model, requirement):
    """For each element, the share of a scan's 95 % regions that hold the truth."""
    truth = truth_of(model, response.frequency_hz, requirement)
    return np.mean(abs(response.jacobian - truth.jacobian) <= response.expanded, axis=0)


def with_margin(model, requirement, margin_db, notch=None):
    """The requirement, with its peak moved so that the model, with this notch, truly has this margin."""
    envelope = envelope_of(requirement)
    near_notch_hz = notch.frequency_hz * (1 + notch.damping * np.linspace(-2, 2, 200)) if notch else []
    band_hz = np.r_[np.geomspace(*envelope.band_hz, 1000), envelope.crossover_hz, near_notch_hz]
    band_hz = np.unique(np.clip(band_hz, *envelope.band_hz))
    truth = truth_of(model, band_hz, requirement)
    jacobian = (with_notch(truth, notch) if notch else truth).behind(requirement.impedance_pu).jacobian
    least = min(abs(jacobian[:, *ELEMENTS[requirement.element]]) / envelope.magnitude(band_hz))
    return requirement.model_copy(update={"peak_pu": requirement.peak_pu * least / 10 ** (margin_db / 20)})


def should_pass(model, requirement, margin_db):
    """The true verdict: over the envelope, with a voltage source's sign over half of the band."""
    truth = truth_of(model, np.geomspace(*envelope_of(requirement).band_hz, 400), requirement)
    views = (truth, truth.behind(requirement.impedance_pu))
    wrong_sign = max(np.mean(each.jacobian[:, *ELEMENTS[requirement.element]].real > 0) for each in views)
    return margin_db > 0 and wrong_sign <= 0.5


class Reshaped:
    """A converter whose current's departure from the steady state goes through `reshape`, in the dq frame."""

    def __init__(self, converter, reshape, f0_hz=60.0):
        self._converter, self._reshape = converter, reshape
        self._turn_per_sample = 2j * np.pi * f0_hz * converter.step_s
        self._position, self._steady = 0, None

    def advance(self, source_pu, grid_pu):
        voltage, current = self._converter.advance(source_pu, grid_pu)
        frame = np.exp(self._turn_per_sample * (self._position + np.arange(len(current))))
        self._position += len(current)
        if self._steady is None:  # the rig's first call lets the device settle
            self._steady = current[-1] / frame[-1]
            return voltage, current
        return voltage, (self._steady + self._reshape(current / frame - self._steady)) * frame


def wrong_sign(converter):
    return Reshaped(converter, np.negative)


class Notch(NamedTuple):
    """The admittance times 1 - depth 2 damping w s / (s^2 + 2 damping w s + w^2)."""

    frequency_hz: float
    damping: float = 0.05
    depth: float = 1.0

    @property
    def polynomials(self):
        w = 2 * np.pi * self.frequency_hz
        return [1, 2 * self.damping * (1 - self.depth) * w, w**2], [1, 2 * self.damping * w, w**2]


def notched(shape):
    """For `DirectRig(wrap=...)`."""

    def wrap(converter):
        above, below = bilinear(*shape.polynomials, 1 / converter.step_s)
        state = np.zeros(2, complex)

        def notch(change):
            filtered, state[:] = lfilter(above, below, change, zi=state)
            return filtered

        return Reshaped(converter, notch)

    return wrap


def with_notch(response, notch):
    """The same, on an exact response."""
    above, below = (np.polyval(each, 2j * np.pi * response.frequency_hz) for each in notch.polynomials)
    return replace(response, admittance_pu=response.admittance_pu * (above / below)[:, None, None])
