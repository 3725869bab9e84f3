"""How much faster than real time the virtual bench runs: the plant alone, and through the drivers."""

import sys
import time

import numpy as np

from analysis.signals.frames import three_phases
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.stimulus import Stimulus, Tones
from controllers.models.droop import DROOP
from instruments.virtual.bench import VirtualBench, VirtualSettings
from tests.support.virtual_drivers import RATING, virtual_drivers

SIMULATED_S = 10
REPEATS = 3
TONES = 30


def multi_sine():
    amplitudes = 0.002 * np.exp(1j * np.pi * np.arange(TONES) ** 2 / TONES)
    return Stimulus(tones=Tones(np.geomspace(1, 100, TONES), amplitudes, amplitudes))


def times_real_time(simulate):
    """The best of a few runs, by the wall clock."""
    durations_s = []
    for _ in range(REPEATS):
        start_s = time.perf_counter()
        simulate()
        durations_s.append(time.perf_counter() - start_s)
    return SIMULATED_S / min(durations_s)


def plant_alone():
    """Amplifier, device and sensors, with the default imperfections, in blocks of 0.1 s."""
    plant = VirtualBench(VirtualSettings(), RATING, DROOP).plant
    carrier = Carrier(RATING.f0_hz, plant.sample_rate_hz)
    carrier.play(multi_sine())
    blocks = [three_phases(carrier.next(1000)).T for _ in range(10 * SIMULATED_S)]

    def simulate():
        plant.set_contactor(False)
        for number, block in enumerate(blocks):
            plant.set_contactor(number >= 3)  # once the voltage has faded in
            sensors_pu = plant.advance(block)
        assert 0.4 < np.abs(sensors_pu[3:]).max() < 0.8

    with plant.lock:
        plant.source_gain, plant.absorbs = 1.0, True
        plant.set_relay(True)
        plant.device.set_running(True)
        plant.device.set_references(0.5, 1.0)
        return times_real_time(simulate) * (1 - 3 / len(blocks))


def through_drivers(kind):
    with virtual_drivers(kind=kind) as drivers:
        drivers.power_up()
        drivers.play(multi_sine())
        return times_real_time(lambda: drivers.read(SIMULATED_S))


def main():
    figures = [
        ("plant alone", plant_alone(), 50),
        ("power bench, through the drivers", through_drivers("power"), 5),
        ("controller bench, through the driver", through_drivers("controller"), None),
    ]
    for name, speed, target in figures:
        print(f"{name}: {speed:.1f} times real time" + (f" (target: at least {target})" if target else ""))
    return int(any(target and speed < target for _, speed, target in figures))


if __name__ == "__main__":
    sys.exit(main())
