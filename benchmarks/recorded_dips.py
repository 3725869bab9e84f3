"""Reads dips as from another tool's file, and holds them against the source's times and the models' angles.

The analysis is told nothing: not the dip, and not the impedance behind which the voltage was recorded.
"""

import sys

import numpy as np

from analysis.errors import InputError
from analysis.events.faults import fault_voltages
from analysis.rating import Rating
from analysis.signals.frames import PHASE_AXES, space_vector, three_phases
from analysis.signals.recording import UNSTATED_SENSORS, Recording
from analysis.signals.screening import per_unit_scale
from controllers.linear.small_signal import dispatch
from controllers.time_domain.simulation import ModelConverter
from harness import load_model
from sequences.findings import Evidence
from sequences.kinds.dip import KIND

DEVICES = ("gfm-strong", "gfm-reference", "gfm-admittance", "vsm-reference", "gfl-typical")
FAULTS = ("three-phase", "three-phase", "one-phase-to-ground", "two-phase-to-ground", "phase-to-phase")
RATE_HZ, BLOCK, START_S, NOISE_PU = 4000, 100, 0.1, 0.002
TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ


def trial(name, rng):
    """The true duration, whether the device slipped, and the figures."""
    point = dispatch(load_model(name), 1.0, rng.uniform(-0.9, 1.0), rng.uniform(-0.2, 0.2))
    grid_pu, f0_hz = rng.choice([0.02, 0.1, 0.33, 0.5]) * (1 / 6 + 1j), point.model.parameters.f0_hz
    start_s, duration_s = START_S + rng.uniform(0, 0.02), rng.uniform(0.06, 0.6)
    during = (start_s <= TIME_S) & (start_s + duration_s > TIME_S)
    levels = np.where(during[:, None], fault_voltages(rng.choice(FAULTS), rng.uniform(0, 0.6)), 1)
    source = space_vector((levels * PHASE_AXES.conj() * np.exp(2j * np.pi * f0_hz * TIME_S)[:, None]).real)
    source *= abs(point.voltage_pu - grid_pu * point.current_pu)
    converter = ModelConverter(point.model, 1 / RATE_HZ)
    converter.start_at(point, grid_pu)
    # Each model's first state is its angle.
    first_rad, furthest_rad, blocks = converter.states[0], 0.0, []
    for block in source.reshape(-1, BLOCK):
        blocks.append(np.hstack([three_phases(each) for each in converter.advance(block, grid_pu)]))
        furthest_rad = max(furthest_rad, abs(converter.states[0] - first_rad))
    rating = Rating(f0_hz=f0_hz, s_base_va=1e5, v_base_v=400)
    samples = np.vstack(blocks) + NOISE_PU * rng.standard_normal((len(TIME_S), 6))
    recording = Recording(name, RATE_HZ, samples / per_unit_scale(rating))
    try:
        figures = KIND.assess(Evidence(name, rating, UNSTATED_SENSORS, [recording])).figures
    except InputError:
        figures = None
    return duration_s, furthest_rad > 1.5 * np.pi, figures


def main(count=60):
    for device in DEVICES:
        trials = [trial(device, np.random.default_rng([3, index])) for index in range(count)]
        read = [each for each in trials if each[2]]
        timed = sum(abs(figures["duration_s"].reading.value - true_s) <= 0.002 for true_s, _, figures in read)
        slipped = [figures["pole_slips"].reading for _, has_slipped, figures in read if has_slipped]
        in_step = [figures["pole_slips"].reading for _, has_slipped, figures in read if not has_slipped]
        print(
            f"{device}: {len(read)} of {count} found, {timed} within 2 ms. Of {len(slipped)} slips, "
            f"{sum(each.low > 0 for each in slipped)} seen and {sum(each.high == 0 for each in slipped)} "
            f"ruled out. Of {len(in_step)} in step, {sum(each.low > 0 for each in in_step)} false alarms and "
            f"{sum(each.low == 0 < each.high for each in in_step)} undecided."
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
