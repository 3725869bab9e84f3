"""What the steps share in which the converter itself injects a tone."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.signals.recording import Recording
from controllers.pll.protocol import TONE_HZ
from instruments.errors import BenchFault, PastLimit
from instruments.roles import TELEMETRY_CHANNELS, Target
from sequences.procedure import BenchFacts, Rig

# The DSP hears nothing during a wait or a capture, and its telemetry holds little more than this.
LONGEST_SILENCE_S = 2.0
# It ends the injection by itself after this long without a request.
QUIET_S = 4.0
FADE_OUT_S = 0.2
CLEARANCE_HZ = 3.0


def check_injection(facts: BenchFacts, tone_hz: float, amplitude_a: float) -> None:
    """The tone is in the dq frame. The PLL mirrors it, so both signs have to be safe."""
    rating, size_hz = facts.rating, abs(tone_hz)
    highest_hz = min(TONE_HZ[1], facts.limits.bandwidth_hz, facts.sample_rate_hz / 5 - rating.f0_hz)
    if not TONE_HZ[0] <= size_hz <= highest_hz:
        raise PastLimit(
            f"a tone at {size_hz:g} Hz in the dq frame is outside {TONE_HZ[0]:g} to {highest_hz:g} Hz"
        )
    if abs(size_hz - rating.f0_hz) < CLEARANCE_HZ:
        raise InputError(f"a tone at {size_hz:g} Hz in the dq frame would put direct current into the grid")
    most_a = facts.limits.perturbation_pu * rating.peak_current_a
    if amplitude_a > most_a:
        raise PastLimit(
            f"an injection of {amplitude_a:g} A is past limits.perturbation_pu, which is {most_a:.3g} A: "
            "give a lower amplitude_a in a sequence file"
        )


class Injector:
    def __init__(self, rig: Rig, dsp: Target, log: Callable[[Floats], None], most_rows: int) -> None:
        self._rig, self._dsp, self._log, self._rows_left = rig, dsp, log, most_rows
        self._injecting = False

    def inject(self, tone_hz: float, amplitude_a: float) -> None:
        self._dsp.inject(tone_hz, amplitude_a, QUIET_S)
        self._injecting = True

    def wait(self, duration_s: float) -> None:
        pieces = math.ceil(duration_s / LONGEST_SILENCE_S)
        for _ in range(pieces):
            self._rig.wait(duration_s / pieces)
            self._catch_up()

    def record(self, name: str, duration_s: float, labels: Mapping[str, Any]) -> Recording:
        recording = self._rig.record(name, duration_s, labels=labels)
        self._catch_up()
        return recording

    def _catch_up(self) -> None:
        self.save_telemetry()
        if self._injecting and not self._dsp.is_injecting():
            raise BenchFault("the DSP ended the injection by itself: it was reset, or its link went quiet")

    def save_telemetry(self) -> None:
        rows = np.asarray(self._dsp.read_telemetry(), float)
        if rows.size and rows.shape[1:] != (len(TELEMETRY_CHANNELS),):
            raise BenchFault(f"the target's telemetry has to be rows of {', '.join(TELEMETRY_CHANNELS)}")
        rows = rows[: self._rows_left]
        self._rows_left -= len(rows)
        self._log(rows)


@contextmanager
def injector(rig: Rig, bench_time_s: float) -> Iterator[Injector]:
    """Logs the DSP's telemetry meanwhile, and always ends the injection."""
    dsp = rig.instrument("target")
    dsp.start_telemetry()
    # Talking to the instruments takes time too.
    most_rows = math.ceil((3 * bench_time_s + 60) * dsp.telemetry_rate_hz)
    with rig.log("telemetry", TELEMETRY_CHANNELS, dsp.telemetry_rate_hz, most_rows) as log:
        working = Injector(rig, dsp, log, most_rows)
        try:
            yield working
        except BaseException:
            # The first fault is the one to report. What led up to it is worth keeping.
            with suppress(BenchFault):
                dsp.stop_injection()
                working.save_telemetry()
            raise
        dsp.stop_injection()
    rig.wait(FADE_OUT_S)
