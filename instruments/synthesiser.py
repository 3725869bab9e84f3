"""Makes the samples of a waveform output, on the time scale of the inputs."""

import threading

from analysis.arrays import Floats
from analysis.signals.frames import three_phases
from analysis.stimuli.stimulus import Carrier, Stimulus


class Synthesiser:
    """Positions are counted in samples of the inputs, whatever the rate of the output."""

    def __init__(self, f0_hz: float, input_rate_hz: float, output_rate_hz: float) -> None:
        self._carrier = Carrier(f0_hz, input_rate_hz)
        self._nominal_step = self._step = input_rate_hz / output_rate_hz
        self._lock = threading.Lock()

    def play(self, stimulus: Stimulus) -> range:
        with self._lock:
            first = self._carrier.play(stimulus)
        return range(first, first + 1)

    def set_pace(self, pace: float) -> float:
        """Above 1, it makes up for an output that is slow. Returns the position from which it holds."""
        with self._lock:
            self._step = pace * self._nominal_step
            return self._carrier.position

    def next(self, count: int) -> Floats:
        """Per unit, with a column for each phase."""
        with self._lock:
            return three_phases(self._carrier.next(count, self._step))
