"""Reads ramps as from another tool's file, and holds inertia and droop against the device's settings.

The analysis is told nothing: not the ramp, and not the impedance behind which the voltage was recorded.
"""

import sys

import numpy as np

from analysis.events.ramp_response import RampResponse
from analysis.signals.recording import EXACT_SENSORS
from benchmarks.tally import Tally
from tests.support.swing_circuit import SwingCircuit
from tests.support.swing_ramps import rating_at

NOISE_PU, MOST_POWER_PU = 0.0005, 0.9
TOLERANCES = {"inertia_s": 0.05, "droop_pu": 0.03}


def trial(rng, hold_s):
    """The device, and what is read of it."""
    device = SwingCircuit(
        inertia_s=rng.uniform(1, 10),
        droop_pu=1 / rng.uniform(20, 120),
        own_pu=rng.uniform(0.1, 0.35) * (rng.uniform(0.08, 0.2) + 1j),
        grid_pu=rng.choice([0, 0.1, 0.3]) * (1 / 6 + 1j),
        p_pu=rng.uniform(-0.3, 0.3),
        f0_hz=rng.choice([50.0, 60.0]),
        damping_pu=rng.choice([0, 100]),
    )
    rocof_hz_per_s = rng.choice([-1, 1]) * rng.choice([0.25, 0.5, 1, 2])
    room_pu = MOST_POWER_PU + np.sign(rocof_hz_per_s) * device.p_pu
    ramp_s = min(rng.uniform(0.5, 2), room_pu * device.droop_pu * device.f0_hz / abs(rocof_hz_per_s))
    recording = device.recording(rocof_hz_per_s, ramp_s, hold_s, rng, NOISE_PU)
    return device, RampResponse.of(recording, rating_at(device.f0_hz), EXACT_SENSORS)


def main(count=100):
    tally = Tally()
    for hold_s in 2.0, 0.0:
        trials = [trial(np.random.default_rng([4, index]), hold_s) for index in range(count)]
        for name, tolerance in TOLERANCES.items():
            read = [
                ("damped" if device.damping_pu else "plain", getattr(device, name), getattr(response, name))
                for device, response in trials
            ]
            near = [(family, abs(each.value / true - 1) <= tolerance) for family, true, each in read]
            held = [(family, each.low <= true <= each.high) for family, true, each in read]
            tally.share(f"Hold of {hold_s:g} s, {name} within {tolerance:.0%}", near)
            tally.share(f"Hold of {hold_s:g} s, {name} in its interval", held, 92)
    sys.exit(tally.missed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
