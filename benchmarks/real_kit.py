"""Other makers' kit, all at once.

A SunSpec inverter that needs the grid to start, a generic SCPI source, outputs on a second card whose clock
is 100 ppm off, and inputs that are 40 samples late.
Usage: [HOURS], the length of the long run.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from analysis.signals.frames import space_vector
from analysis.stimuli.stimulus import Stimulus
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from tests.support.live_bench import live_session
from tests.support.served_bench import served_bench, start_gridbench

KIT = {
    "device_driver": "sunspec",
    "source": "scpi-source",
    "output_clock_error_ppm": 100,
    "input_delay_samples": 40,
}
# Long blocks cost less. The clock's error would still empty this queue in 83 minutes.
LONG_BLOCKS = {"block_s": 0.5, "output_lead_s": 1.0}
TEST_IMPEDANCE_PU = 0.0548 + 0.3288j
GRID_PU = TEST_IMPEDANCE_PU + 0.0033 + 0.0197j
MARGIN_DB = 0.2


def ercot(**virtual):
    """The verdict, and each margin in dB."""
    with tempfile.TemporaryDirectory() as name, served_bench(Path(name), **virtual) as served:
        out = Path(name) / "run"
        with start_gridbench("run", "ercot", "--bench", served.file, "--out", out, "--json") as run:
            printed, errors = run.communicate()
    if run.returncode:
        sys.exit(errors + printed)
    result = json.loads(printed)
    return result["verdict"], {
        f"{each['requirement']}, {each['domain']}": each["margin_db"] for each in result["checks"]
    }


def long_run(hours):
    """A lost sample in either direction raises. At the end, phase and time must still be right."""
    with (
        tempfile.TemporaryDirectory() as name,
        live_session(Path(name), **KIT, **LONG_BLOCKS) as (session, bench),
    ):
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.0, TEST_IMPEDANCE_PU)
        queued = []
        for _ in range(round(60 * hours)):
            session.wait(60)
            queued.append(bench.daq.card.reserved["ao"].queued)
        miss_pu = abs(session.grid_impedance_pu() - GRID_PU)
        jump = session.record("jump", 0.1, stimulus=Stimulus(voltage_pu=0.9, fade_s=0), before_s=0.1)
        magnitude = np.abs(space_vector(jump.samples[:][:, :3]))
        slip = int((magnitude[:-4] - magnitude[4:]).argmax()) + 2 - 1000
        lost = round((bench.state().time_s - session.bench_time_s) * session.facts.sample_rate_hz)
    print(f"{session.bench_time_s / 3600:.2f} h under load: {lost} samples lost (target: 0)")
    print(f"the output's queue held {min(queued)} to {max(queued)} samples (target: within 100)")
    print(f"the clock's error reads {session.timing.clock_error_ppm:.2f} ppm")
    print(f"the grid impedance is off by {miss_pu:.4f} pu (target: 0.005)")
    print(f"the last jump is {slip} samples from its place (target: within 1)")
    return not lost and np.ptp(queued) < 100 and miss_pu < 0.005 and abs(slip) <= 1


def main(hours=2.0):
    (plain_verdict, plain), (verdict, margins) = ercot(), ercot(**KIT)
    print(f"ERCOT: {verdict}; on the plain bench: {plain_verdict}")
    for name, margin_db in margins.items():
        print(f"{name}: {margin_db:.3f} dB against {plain[name]:.3f} dB (target: within {MARGIN_DB})")
    agree = margins and all(abs(margins[name] - plain[name]) <= MARGIN_DB for name in plain)
    return int(not (long_run(hours) and agree))


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
