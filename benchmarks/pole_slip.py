"""Holds the live watch for pole slips, and the check of a capture, against the models' own angles."""

import argparse

import numpy as np

from analysis.events.cycles import one_cycle_dft
from analysis.events.slips import pole_slips
from analysis.signals.frames import three_phases
from analysis.signals.screening import per_unit_scale
from controllers.linear.small_signal import dispatch
from controllers.time_domain.simulation import ModelConverter
from harness import Rating, Recording, load_model
from sequences.live.pole_slip import SlipWatch

DEVICES = ("gfm-strong", "gfm-reference", "gfm-admittance", "vsm-reference", "gfl-typical")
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


def trial(name: str, rng: np.random.Generator, limit_pu: float) -> tuple[bool, ...]:
    """Whether it slipped, the watch said so, it ended at rest, the check failed, and the check passed."""
    model, share = load_model(name).with_parameters(current_limit_pu=limit_pu), min(1.0, limit_pu / 1.25)
    point = dispatch(model, 1.0, share * rng.uniform(-0.9, 1.0), share * rng.uniform(-0.3, 0.3))
    grid_pu, f0_hz = rng.choice([0.02, 0.33, 0.5]) * (1 / 6 + 1j), point.model.parameters.f0_hz
    level, angle = random_source(rng)
    source = level * np.exp(1j * (angle + 2 * np.pi * f0_hz * TIME_S))
    source *= abs(point.voltage_pu - grid_pu * point.current_pu)
    converter = ModelConverter(point.model, 1 / RATE_HZ)
    converter.start_at(point, grid_pu)
    power_pu = point.voltage_pu * point.current_pu.conjugate()
    watch, sensed_pu = SlipWatch(f0_hz, RATE_HZ, power_pu.imag), grid_pu * rng.uniform(0.9, 1.1)
    first_rad, furthest_rad, blocks = converter.states[0], 0.0, []
    for start in range(0, len(source), BLOCK):
        voltage, current = converter.advance(source[start : start + BLOCK], grid_pu)
        blocks.append(np.hstack([three_phases(voltage), three_phases(current)]))
        watch.see(blocks[-1], sensed_pu)
        # Each model's first state is its angle.
        furthest_rad = max(furthest_rad, abs(converter.states[0] - first_rad - angle[start + BLOCK - 1]))
    at_rest = abs((voltage * current.conj()).real - power_pu.real).max() < 0.1
    rating = Rating(f0_hz=f0_hz, s_base_va=1e5, v_base_v=400)
    recording = Recording(name, RATE_HZ, np.vstack(blocks) / per_unit_scale(rating))
    count = pole_slips(one_cycle_dft(recording, rating, grid_hz=f0_hz), sensed_pu, from_s=0.09)
    return furthest_rad > 1.5 * np.pi, watch.has_slipped, bool(at_rest), count.low > 0, count.high == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--events", type=int, default=200, help="for each device")
    parser.add_argument("--current-limit", type=float, default=1.5, help="the devices', per unit")
    options = parser.parse_args()
    for device in DEVICES:
        rng = np.random.default_rng(options.seed)
        trials = [trial(device, rng, options.current_limit) for _ in range(options.events)]
        slipped, seen, at_rest, failed, passed = np.array(trials).T
        print(
            f"{device}: {slipped.sum()} of {len(trials)} slipped. The watch saw {(slipped & seen).sum()}. "
            f"{(slipped & ~seen & at_rest).sum()} were missed and recovered. "
            f"{(seen & ~slipped).sum()} false alarms, "
            f"{(seen & ~slipped & at_rest).sum()} of them on a device that recovered."
        )
        for name, among in (("Slipped", slipped), ("In step", ~slipped)):
            print(
                f"  {name}: the check failed {(among & failed).sum()}, passed {(among & passed).sum()}, "
                f"and was inconclusive for {(among & ~failed & ~passed).sum()}."
            )


if __name__ == "__main__":
    main()
