"""Eight channels at 250 kS/s from nidaqmx to HDF5, paced by the wall clock, with no sample lost.

The stand-in, its plant and the waveform output run in this process too. Usage: [SECONDS]
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from analysis.signals.frames import space_vector
from harness.storage.capture_file import CaptureWriter, capture_attributes, open_capture
from instruments.errors import BenchFault
from sequences.live.pump import Pump
from tests.support.virtual_drivers import RATING, virtual_drivers

RATE_HZ = 250_000
EXTRA_INPUTS = {"seventh": {"input": "Dev1/ai6"}, "eighth": {"input": "Dev1/ai7"}}


def record(path, count):
    """Returns the wall time that it took, and the share of one core."""
    # Without noise and distortion, one lost sample shows in the carrier's phase.
    clean = {"noise_percent": 0, "offset_percent": 0, "multiplexer_spacing_s": 0, "unbalance_percent": 0}
    clean |= {"fifth_harmonic_percent": 0, "seventh_harmonic_percent": 0}
    with virtual_drivers(realtime=True, sample_rate_hz=RATE_HZ, **clean) as drivers:
        drivers.acquisition = drivers.waveform = daq = drivers.another("daq", extra_inputs=EXTRA_INPUTS)
        gc.freeze()  # as a run does, since a full collection stops every thread
        drivers.energise()
        pump = Pump(daq, daq.play, inspect=lambda raw: None, on_fault=lambda fault: None)
        block = daq.read_block()
        pump.position = block.first + len(block.raw)
        attributes = capture_attributes(drivers.stream, 0.0, {}, {})
        with pump.keeping() as first:
            pump.start()
            start_s, start_cpu_s = time.perf_counter(), time.process_time()
            writer = CaptureWriter(path, count, len(drivers.stream.channels), attributes)
            try:
                for rows in pump.take(first, first + count):
                    writer.append(rows)
            finally:
                pump.stop(BenchFault("done"), wait_s=5)
                writer.close()
        wall_s = time.perf_counter() - start_s
        return wall_s, (time.process_time() - start_cpu_s) / wall_s


def largest_slip_samples(path):
    """How far the stored carrier ever strays from a steady one, in samples."""
    samples = open_capture(path).samples
    step_rad = 2 * np.pi * RATING.f0_hz / RATE_HZ
    start, largest_rad = space_vector(samples[:1][:, :3]), 0.0
    for first in range(0, len(samples), RATE_HZ):
        voltage = space_vector(samples[first : first + RATE_HZ][:, :3])
        steady = start * np.exp(1j * step_rad * (first + np.arange(len(voltage))))
        largest_rad = max(largest_rad, np.abs(np.angle(voltage / steady)).max())
    return largest_rad / step_rad


def main(duration_s=60.0):
    count = round(duration_s * RATE_HZ)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "capture.h5"
        try:
            wall_s, cpu_share = record(path, count)
        except BenchFault as fault:
            print(f"MISSED: {fault}")
            return 1
        with h5py.File(path, "r") as hdf:
            stored, channels = int(hdf["count"][()]), hdf["samples"].shape[1]
        slip = largest_slip_samples(path)
    print(f"{channels} channels at {RATE_HZ} S/s for {wall_s:.1f} s, on {cpu_share:.0%} of one core")
    print(f"samples stored: {stored} (target: {count})")
    print(f"largest slip of the stored carrier: {slip:.2f} samples (target: under 0.5; a lost sample is 1)")
    return int(stored != count or channels != 8 or slip >= 0.5)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
