"""A waveform output and an acquisition that are different instruments, as one that is both."""

from contextlib import suppress

from analysis.stimuli.repertoire import EVERYTHING
from analysis.stimuli.stages import Playable
from instruments.errors import BenchFault
from instruments.roles import Acquisition, Block, Output, Stream
from instruments.synthesiser import Synthesiser


class Pair:
    """The two share no clock and no trigger. The output is topped up after each block of the inputs."""

    repertoire = EVERYTHING

    def __init__(self, output: Output, acquisition: Acquisition, f0_hz: float) -> None:
        self.free_running: Synthesiser | None = None
        self._output, self._acquisition, self._f0_hz = output, acquisition, f0_hz
        self._must_zero = False

    @property
    def nominal_sample_rate_hz(self) -> float:
        return self._acquisition.nominal_sample_rate_hz

    def start_stream(self, *, with_waveform: bool) -> Stream:
        self.stop_stream()
        if not with_waveform:
            return self._acquisition.start_stream(with_waveform=False)
        try:
            self._must_zero = True
            output_rate_hz = self._output.open_output()
            stream = self._acquisition.start_stream(with_waveform=False)
            self.free_running = Synthesiser(self._f0_hz, stream.sample_rate_hz, output_rate_hz)
            self._feed()
        except BaseException:
            with suppress(BenchFault):
                self.stop_stream()
            raise
        return stream

    def block_is_due(self) -> bool:
        return self._acquisition.block_is_due()

    def read_block(self) -> Block:
        block = self._acquisition.read_block()
        self._feed()
        return block

    def stop_stream(self) -> None:
        try:
            if self._must_zero:
                self.zero_output()
        finally:
            # Inputs that do not answer leave nothing on. That shows when they are next started.
            with suppress(BenchFault):
                self._acquisition.stop_stream()

    def play(self, stimulus: Playable) -> range:
        if (synthesiser := self.free_running) is None:
            raise BenchFault("the waveform output is not running")
        return synthesiser.play(stimulus)

    def zero_output(self) -> None:
        self.free_running, self._must_zero = None, False
        self._output.zero_output()

    def _feed(self) -> None:
        if (synthesiser := self.free_running) and (count := self._output.samples_wanted()) > 0:
            self._output.write_output(synthesiser.next(count))
