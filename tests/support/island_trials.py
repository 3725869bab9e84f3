"""An island of a device and its copy, simulated in process, as a rig records it."""

import numpy as np

from analysis.judging.codes import Code
from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import EXACT_SENSORS, Recording, SensorTolerances
from controllers.linear.small_signal import dispatch
from controllers.time_domain.model_site import ModelSite
from controllers.time_domain.site import SiteCircuit
from sequences.findings import Evidence
from sequences.kinds.islanding import KIND
from sequences.procedure import IslandLabels

RATE_HZ, BEFORE_S, GRID_PU = 10_000, 1.5, 0.002 + 0.02j
RATING = Rating(f0_hz=60, s_base_va=10_000, v_base_v=400)
SENSORS = SensorTolerances(
    voltage_gain_percent=0.2, voltage_phase_deg=0.1, current_gain_percent=0.5, current_phase_deg=0.3
)
# MISO's three, as the device's P, the second unit's and the load.
CASES = [
    dict(zip(("p_pu", "second_p_pu", "load_pu"), powers, strict=True))
    for powers in ((-0.5, -0.5, 0.5), (0.0, 1.0, 1.0), (0.5, 0.5, 0.75))
]
# Past these, protection would stop both units.
_MOST_PU, _MOST_HZ = 2.0, 10.0


def simulate_island(model, requirement, late_s=0.03):
    """The true samples, per unit. The breaker opens `late_s` after its command."""
    case, site = requirement, ModelSite(model, 1 / RATE_HZ, requirement.second_share)
    for unit, p_pu in zip(site.units, (case.p_pu, case.second_p_pu), strict=True):
        parameters = dispatch(model, 1.0, p_pu, 0.0).model.parameters
        unit.set_references(parameters.p_ref_pu, getattr(parameters, model.reactive_reference))
    drawn_pu = case.load_power_pu - case.p_pu - case.second_share * case.second_p_pu
    source_pu, load_pu = 1 + GRID_PU * np.conj(drawn_pu), 1 / np.conj(case.load_power_pu)
    site.restart(source_pu)
    blocks, done = [], 0
    for duration_s, grid_pu in (2.0, GRID_PU), (BEFORE_S + late_s, GRID_PU), (case.hold_s - late_s, None):
        steps = done + np.arange(round(duration_s * RATE_HZ))
        source = source_pu * np.exp(2j * np.pi * RATING.f0_hz / RATE_HZ * steps)
        with np.errstate(all="ignore"):
            block = site.advance(source, SiteCircuit(grid_pu, ("running", "running"), load_pu))
        blocks.append([block.bus_pu, block.currents_pu[0]])
        done += len(steps)
    return np.hstack([three_phases(vector) for vector in _protected(np.hstack(blocks[1:]))])


def _protected(vectors):
    window = RATE_HZ // 10
    with np.errstate(all="ignore"):
        turned = np.unwrap(np.angle(vectors[0])) / (2 * np.pi) - RATING.f0_hz / RATE_HZ * np.arange(
            len(vectors[0])
        )
        is_out = ~(abs(vectors).max(axis=0) < _MOST_PU)
        is_out[window:] |= abs(turned[window:] - turned[:-window]) * RATE_HZ / window > _MOST_HZ
    return np.where(np.cumsum(is_out) > 0, 0, vectors)


def island_findings(samples_pu, requirement, seed=None, by_hand=False):
    """With a seed, the sensors have noise and errors."""
    if seed is not None:
        rng = np.random.default_rng(seed)
        gain_percent = np.repeat([SENSORS.voltage_gain_percent, SENSORS.current_gain_percent], 3)
        phase_deg = np.repeat([SENSORS.voltage_phase_deg, SENSORS.current_phase_deg], 3)
        late = rng.uniform(-1, 1, 6) * phase_deg / 360 / RATING.f0_hz * RATE_HZ
        samples_pu = samples_pu - late * np.gradient(samples_pu, axis=0)
        samples_pu *= 1 + rng.uniform(-1, 1, 6) * gain_percent / 100
        samples_pu += 0.001 * rng.standard_normal(samples_pu.shape)
    labels = IslandLabels(second_share=requirement.second_share, commanded_s=BEFORE_S, by_hand=by_hand)
    samples = samples_pu * np.repeat([RATING.peak_voltage_v, RATING.peak_current_a], 3)
    recording = Recording("island", RATE_HZ, samples, labels=labels.model_dump())
    code = Code(name="trial", source="a test", requirements=(requirement,))
    tolerances = EXACT_SENSORS if seed is None else SENSORS
    return KIND.assess(Evidence("islanding", RATING, tolerances, [recording], code, requirement))
