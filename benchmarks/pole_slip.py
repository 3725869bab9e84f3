"""Holds the live watch for pole slips against the models' own angles, over random events."""

import numpy as np

from analysis.signals.frames import three_phases
from controllers.linear.small_signal import dispatch
from controllers.time_domain.simulation import ModelConverter
from harness import load_model
from sequences.live.pole_slip import SlipWatch

DEVICES = ("gfm-strong", "gfm-reference", "gfm-admittance", "vsm-reference", "gfl-typical")
EVENTS_EACH = 200
RATE_HZ, BLOCK = 3000, 50
TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ


def random_source(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The magnitude and the angle of a dip, a swell, a jump or a change of frequency."""
    during = (TIME_S > 0.1) & (0.1 + rng.uniform(0.05, 0.6) > TIME_S)
    level, angle = np.ones_like(TIME_S), np.zeros_like(TIME_S)
    match rng.integers(4):
        case 0:
            level[during] = rng.uniform(0, 0.9)
        case 1:
            level[during] = rng.uniform(1.05, 1.3)
        case 2:
            angle[TIME_S > 0.1] = np.radians(rng.uniform(-60, 60))
        case 3:
            angle = 2 * np.pi * rng.uniform(-3, 3) * np.cumsum(during) / RATE_HZ
    return level, angle


def trial(name: str, rng: np.random.Generator) -> tuple[bool, bool, bool]:
    """Whether the device slipped, whether the watch said so, and whether it ended at rest at its power."""
    point = dispatch(load_model(name), 1.0, rng.uniform(-0.9, 1.0), rng.uniform(-0.3, 0.3))
    grid_pu, f0_hz = rng.choice([0.02, 0.33, 0.5]) * (1 / 6 + 1j), point.model.parameters.f0_hz
    level, angle = random_source(rng)
    source = level * np.exp(1j * (angle + 2 * np.pi * f0_hz * TIME_S))
    source *= abs(point.voltage_pu - grid_pu * point.current_pu)
    converter = ModelConverter(point.model, 1 / RATE_HZ)
    converter.start_at(point, grid_pu)
    power_pu = point.voltage_pu * point.current_pu.conjugate()
    watch, sensed_pu = SlipWatch(f0_hz, RATE_HZ, power_pu.imag), grid_pu * rng.uniform(0.9, 1.1)
    first_rad, furthest_rad = converter.states[0], 0.0
    for start in range(0, len(source), BLOCK):
        voltage, current = converter.advance(source[start : start + BLOCK], grid_pu)
        watch.see(np.hstack([three_phases(voltage), three_phases(current)]), sensed_pu)
        # Each model's first state is its angle.
        furthest_rad = max(furthest_rad, abs(converter.states[0] - first_rad - angle[start + BLOCK - 1]))
    at_rest = abs((voltage * current.conj()).real - power_pu.real).max() < 0.1
    return furthest_rad > 1.5 * np.pi, watch.has_slipped, bool(at_rest)


if __name__ == "__main__":
    for device in DEVICES:
        rng = np.random.default_rng(2)
        slipped, seen, at_rest = np.array([trial(device, rng) for _ in range(EVENTS_EACH)]).T
        print(
            f"{device}: {slipped.sum()} of {EVENTS_EACH} slipped, and {(slipped & seen).sum()} were seen. "
            f"{(slipped & ~seen & at_rest).sum()} were missed and recovered. "
            f"{(seen & ~slipped).sum()} false alarms, "
            f"{(seen & ~slipped & at_rest).sum()} of them on a device that recovered."
        )
