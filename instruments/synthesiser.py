"""Makes the samples of a waveform output, on the time scale of the inputs."""

import threading

from analysis.arrays import Floats
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.stages import Playable


class Synthesiser:
    """Positions are counted in samples of the inputs, whatever the rate of the output."""

    def __init__(self, f0_hz: float, input_rate_hz: float, output_rate_hz: float) -> None:
        self._carrier = Carrier(f0_hz, input_rate_hz)
        self._nominal_step = self._step = input_rate_hz / output_rate_hz
        self._lock = threading.Lock()

    def play(self, stimulus: Playable) -> range:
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
            return self._carrier.next_phases(count, self._step)
