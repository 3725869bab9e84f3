"""Scans of simulated devices whose true response is known, for tests and benchmarks alike."""

from dataclasses import replace

import numpy as np
from scipy.signal import bilinear, lfilter

from analysis.envelope import envelope_of
from analysis.estimation import estimate_response
from analysis.recording import SensorTolerances
from analysis.response import ELEMENTS
from analysis.verdict import judge_response
from controllers.small_signal import linear_response
from harness.code_file import load_code
from sequences.scan import Scan
from tests.support.direct_rig import DirectRig

PHASE, MAGNITUDE = load_code("ercot").requirements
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


def coverage(model, requirement, seed, tolerances=None):
    """The share of a scan's 95 % regions that hold the truth."""
    *_, response = scanned(model, requirement, seed=seed, tolerances=tolerances)
    truth = truth_of(model, response.frequency_hz, requirement)
    return np.mean(abs(response.jacobian - truth.jacobian) <= response.expanded)


def with_margin(model, requirement, margin_db):
    """The requirement, with its peak moved so that the model truly has this margin."""
    envelope = envelope_of(requirement)
    band_hz = np.sort([*np.geomspace(*envelope.band_hz, 300), envelope.crossover_hz])
    jacobian = truth_of(model, band_hz, requirement).behind(requirement.impedance_pu).jacobian
    least = min(abs(jacobian[:, *ELEMENTS[requirement.element]]) / envelope.magnitude(band_hz))
    return requirement.model_copy(update={"peak_pu": requirement.peak_pu * least / 10 ** (margin_db / 20)})


def verdict_at_margin(model, requirement, margin_db, seed):
    moved = with_margin(model, requirement, margin_db)
    rig, _, response = scanned(model, moved, seed=seed, tolerances=TOLERANCES)
    return judge_response(response, "moved", moved).verdict, rig.bench_time_s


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


def notched(frequency_hz, damping=0.05):
    """For `DirectRig(wrap=...)`: the admittance times (s^2 + w^2) / (s^2 + 2 damping w s + w^2)."""

    def wrap(converter):
        w = 2 * np.pi * frequency_hz
        above, below = bilinear([1, 0, w**2], [1, 2 * damping * w, w**2], 1 / converter.step_s)
        state = np.zeros(2, complex)

        def notch(change):
            filtered, state[:] = lfilter(above, below, change, zi=state)
            return filtered

        return Reshaped(converter, notch)

    return wrap


def with_notch(response, frequency_hz, damping=0.05):
    """The same, on an exact response."""
    ratio = response.frequency_hz / frequency_hz
    notch = (1 - ratio**2) / (1 - ratio**2 + 2j * damping * ratio)
    return replace(response, admittance_pu=response.admittance_pu * notch[:, None, None])
