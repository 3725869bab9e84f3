"""The closed loop around a compiled controller, against its bare calls: python -m benchmarks.controller_loop

It times the example at 10 and at 100 us, and any device files that are named. Three things take turns:
- the bare calls, from a compiled loop that only replays the inputs of a steady state;
- the closed loop with its power stage and grid, in this process too;
- the same in its child process, with each block's way there and back, which is what a bench pays.
Times are CPU time, each the best of several rounds.
"""

import argparse
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import psutil

from controllers.sampled.exchange import HISTORY, Exchange
from controllers.sampled.memory import call, store
from controllers.sampled.signals import VECTORS
from controllers.sampled.site import SampledSite
from controllers.sampled.unit import WiredController
from controllers.time_domain.site import SiteCircuit
from harness.benches.controller_site import ControllerSite
from harness.configuration.device_file import load_device

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_controller"
STEP_S, BLOCK_S, GRID_PU, P_PU = 25e-6, 0.1, 0.0548 + 0.3288j, 0.5
SETTLING_BLOCKS, PAIRS, ROUNDS = 50, 200, 3
CALLS_IN_A_ROUND = 2_000_000
MOST_RATIO, LEAST_SPEED = 1.3, 150


@numba.njit
def replay(address, instance, time_address, places, rows, first, count, sample_time_s):
    row = 0
    for sample in range(first, first + count):
        for k in range(len(places)):
            store(places[k], rows[row, k])
        row = row + 1 if row + 1 < len(rows) else 0
        store(time_address, sample * sample_time_s)
        call(address, (instance,))


class BareCalls:
    """Of an IEEE/CIGRE library whose inputs are doubles, at the closed loop's steady state."""

    def __init__(self, device, block, scratch):
        self._wired, self._device, self._done = WiredController(device, scratch), device, 0
        commands = {"run": 1, "p_ref": P_PU, "q_ref": 0, "v_ref": 1}
        dc_pu = (device.power_stage.dc_voltage_v or 0) / device.rating.peak_voltage_v
        self._wired.initialise(commands | {"v": 1, "v_dc": dc_pu}, 1)
        times_s = np.arange(round(BLOCK_S / device.sample_time_s)) * device.sample_time_s
        turn = np.exp(2j * np.pi * device.rating.f0_hz * times_s)
        phasors = {"v": block.bus_pu[0], "i": block.currents_pu[0][0]}
        wires = [wire for wire in device.wiring.inputs if wire.element.source in VECTORS]
        hooks = self._wired.hooks
        self._places = np.array([hooks.inputs[wire.port][wire.position :].ctypes.data for wire in wires])
        self._rows = np.column_stack(
            [(scale * phasors[each.source[0]] * turn / each.axis).real for _, _, each, scale in wires]
        )
        self.run(1)

    def run(self, count):
        hooks = self._wired.hooks
        target = hooks.calls[0].address, hooks.calls[0].arguments[0], hooks.time_address
        replay(*target, self._places, self._rows, self._done, count, self._device.sample_time_s)
        self._done += count


def measure(device, scratch):
    """Returns the closed loop's time over the bare calls', and the speed as a bench has it."""
    source = np.exp(2j * np.pi * device.rating.f0_hz * STEP_S * np.arange(round(BLOCK_S / STEP_S)))
    circuit, references = SiteCircuit(GRID_PU), (P_PU, 1.0 if device.reactive_kind == "voltage" else 0.0)
    calls = round(BLOCK_S / device.sample_time_s)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    here = SampledSite(device, STEP_S, [1.0], folder)
    Exchange(folder, device, STEP_S).source[HISTORY : HISTORY + len(source)] = source
    with ControllerSite(device, STEP_S) as site:
        child = psutil.Process(site.pid)
        site.units[0].set_references(*references)
        for _ in range(SETTLING_BLOCKS):
            block = site.advance(source, circuit)
            here.advance(len(source), circuit, [references])
        assert abs((block.bus_pu * block.currents_pu[0].conj()).real.mean() - P_PU) < 0.02, site.failure
        bare = BareCalls(device, block, scratch)
        pairs = [
            (cpu_s(lambda: bare.run(calls)), cpu_s(lambda: here.advance(len(source), circuit, [references])))
            for _ in range(PAIRS)
        ]

        def on_a_bench_s():
            """The child's time comes in steps of 10 ms, so this takes many blocks."""
            before_s, blocks = sum(child.cpu_times()[:2]), round(CALLS_IN_A_ROUND / (calls + len(source)))
            own_s = sum(cpu_s(lambda: site.advance(source, circuit)) for _ in range(blocks))
            site.take_monitors()
            return (own_s + sum(child.cpu_times()[:2]) - before_s) / blocks

        bench_s = min(on_a_bench_s() for _ in range(ROUNDS))
    bare_s, closed_s = np.min(pairs, axis=0)
    times = [f"{each_s / calls * 1e9:5.0f} {each_s / bare_s:5.2f}" for each_s in (closed_s, bench_s)]
    name = f"{device.name} at {device.sample_time_s * 1e6:g} us"
    print(f"{name:<28} {bare_s / calls * 1e9:5.0f}   {'   '.join(times)}   {BLOCK_S / bench_s:5.0f}")
    return closed_s / bare_s, BLOCK_S / bench_s


def cpu_s(work):
    started_s = time.process_time()
    work()
    return time.process_time() - started_s


def built(folder, name, *sources_and_flags):
    build = runpy.run_path(str(EXAMPLE / "build.py"))
    library = folder / f"{name}.{build['NATIVE']}"
    build["compile_library"](library, EXAMPLE / "as_cigre.c", f"-I{EXAMPLE}", *sources_and_flags)
    path = folder / f"{name}.toml"
    path.write_text((EXAMPLE / "inverter.toml").read_text().replace("inverter.so", library.name))
    return load_device(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", type=Path)
    named = parser.parse_args().devices
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, source = Path(name), EXAMPLE / "inverter.c"
        print(f"{'ns a call, and over the bare':<28}  bare   closed loop    on a bench   times real time")
        ratio, _ = measure(built(folder, "quick-example", source, "-DSAMPLE_TIME_S=10e-6"), folder)
        _, speed = measure(built(folder, "example", source), folder)
        for path in named:
            measure(load_device(path), folder)
    print(f"Wanted: a ratio of at most {MOST_RATIO} at 10 us, and {LEAST_SPEED} times real time at 100 us.")
    sys.exit(not (ratio <= MOST_RATIO and speed >= LEAST_SPEED))
