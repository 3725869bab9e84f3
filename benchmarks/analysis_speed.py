"""The estimate's processor time beside a bare FFT of the same samples, and its memory on long captures."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np

from analysis.estimation import estimate_response
from analysis.stimuli.excitation import choose_tones
from tests.support.synthetic import RATING, both, errors, ideal_source

TONES_HZ = choose_tones(1, 100, 30, RATING.f0_hz)
PERIOD_S = 3
# Sample rate and seconds for each of two experiments.
SIZES = [(10_000, 6), (10_000, 60), (10_000, 100), (50_000, 20), (250_000, 6)]
# The target holds from this many samples a channel in a capture. Below that, fixed costs outweigh the FFT.
MOST_TIMES_FFT, FROM_SAMPLES = 5, 1_000_000


class Repeated:
    """One period over and over with fresh noise, made as it is read, like a capture that stays on disk."""

    def __init__(self, period, length):
        self._period, self._length = period, length

    def __len__(self):
        return self._length

    def __getitem__(self, rows):
        index = np.arange(*rows.indices(self._length))
        noise = 0.2 * np.random.default_rng(index[0]).standard_normal((len(index), 6))
        return self._period[index % len(self._period)] + noise


def captures(rate_hz, duration_s):
    return [
        replace(each, samples=Repeated(each.samples, rate_hz * duration_s))
        for each in both(TONES_HZ, duration_s=PERIOD_S, rate_hz=rate_hz, dirty=True)
    ]


def best_s(work):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(3))


def speed_ratios(rate_hz, duration_s):
    """For a scan's own captures, for files with their tones given, and for files without."""
    files = [replace(each, samples=each.samples[:]) for each in captures(rate_hz, duration_s)]
    own = [replace(each, labels={"tones_hz": TONES_HZ.tolist()}) for each in files]
    assert errors(estimate_response(files, RATING), ideal_source(TONES_HZ)).max() < 0.01
    fft_s = best_s(lambda: [np.fft.rfft(each.samples, axis=0) for each in files])
    cases = ((own, None), (files, TONES_HZ), (files, None))
    return fft_s, [best_s(lambda r=r, t=t: estimate_response(r, RATING, t)) / fft_s for r, t in cases]


def peak_memory_mb(duration_s):
    recordings = captures(10_000, duration_s)
    tracemalloc.start()
    estimate_response(recordings, RATING)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    missed = False
    print("own captures / files with tones / files, searching for the tones too")
    for rate_hz, duration_s in SIZES:
        fft_s, ratios = speed_ratios(rate_hz, duration_s)
        shown = " / ".join(f"{ratio * fft_s:.2f}" for ratio in ratios) + " s"
        if rate_hz * duration_s >= FROM_SAMPLES:
            missed |= max(ratios) > MOST_TIMES_FFT
            times = " / ".join(f"{ratio:.1f}" for ratio in ratios)
            shown += f", or {times} times numpy.fft.rfft (target: at most {MOST_TIMES_FFT})"
        print(f"  2 x {duration_s} s at {rate_hz} S/s: {shown}", flush=True)
    short, long = peak_memory_mb(60), peak_memory_mb(600)
    print(f"peak memory: {short:.1f} MB for 60 s, {long:.1f} MB for 600 s (target: within 20 %)")
    return int(missed or long > 1.2 * short)


if __name__ == "__main__":
    sys.exit(main())
