"""The time for the 39-bus modes, for a stability region, and for a network ten times as large."""

import math
import sys
import time
from dataclasses import replace

import numpy as np
import scipy.linalg

from analysis.stability.modes import find_modes
from analysis.stability.power_flow import Branch, solve_power_flow
from analysis.stability.sweep import stability_region
from controllers.linear.network import Network
from harness.stability.modal_study import load_system

COPIES = 10
REGIONS = (
    ("gfl-paper", "lg_h", np.linspace(1e-3, 9e-3, 50), "id_a", np.linspace(10, 150, 50)),
    ("gfm-reference", "mp", np.linspace(0.01, 0.3, 50), "tf_s", np.linspace(0.002, 0.05, 50)),
)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def chained(network, copies):
    """Copies of a network, each tied to the next at bus 16."""
    case, offsets = network.flow.case, range(0, 100 * copies, 100)
    buses = [bus._replace(number=bus.number + k) for k in offsets for bus in case.buses]
    branches = [b._replace(start=b.start + k, end=b.end + k) for k in offsets for b in case.branches]
    branches += [Branch(16 + k, 116 + k, 0.002 + 0.02j) for k in offsets[:-1]]
    units = [replace(u, name=f"bus{u.bus + k}", bus=u.bus + k) for k in offsets for u in network.inverters]
    flow = solve_power_flow(replace(case, buses=tuple(buses), branches=tuple(branches)))
    return Network("chain", flow, tuple(units))


def main():
    found, small_s = timed(lambda: find_modes(load_system("ieee39-a")))
    states = len(found.linearisation.states)
    _, bare_s = timed(scipy.linalg.eig, found.linearisation.matrix, left=True)
    print(f"39 buses, {states} states, from the file to the modes: {small_s:.2f} s (target 2 s)")
    print(f"  {small_s / bare_s:.1f} times the bare eigenvalue problem")
    missed = small_s > 2
    for name, *axes in REGIONS:
        _, region_s = timed(stability_region, load_system(name), *axes, jobs=-1)
        print(f"50 by 50 region of {name}, on all cores: {region_s:.1f} s (target 10 s)")
        missed |= region_s > 10
    found, large_s = timed(lambda: find_modes(chained(load_system("ieee39-a"), COPIES)))
    growth = large_s / small_s
    print(
        f"{39 * COPIES} buses, {len(found.linearisation.states)} states: {large_s:.1f} s, {growth:.0f} times "
        f"as long, or buses to the power {math.log(growth, COPIES):.1f}"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
