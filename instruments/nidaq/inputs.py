"""The task that samples the sensors."""

import contextlib
import math
import re

import numpy as np
from nidaqmx import constants
from nidaqmx.stream_readers import AnalogMultiChannelReader

from analysis.arrays import Floats
from instruments.errors import BenchFault
from instruments.nidaq.link import DaqLink
from instruments.nidaq.settings import NiDaqSettings, device_of
from instruments.roles import Block, Stream

_DELTA_SIGMA = re.compile(r"\b92(25|27|29|34|37|39|42|44|46|47)\b")
# Their filters delay by about 40 samples. A bench file that allows for less than this has overlooked that.
_LEAST_FILTER_DELAY_SAMPLES = 10


class Inputs:
    """Making it reserves the hardware. Closing `tasks` frees it."""

    def __init__(self, link: DaqLink, settings: NiDaqSettings, tasks: contextlib.ExitStack) -> None:
        self._link, self._settings = link, settings
        self.task = task = tasks.enter_context(link.task())
        self.position = 0
        for name in settings.inputs:
            self._add_channel(name)
        task.timing.cfg_samp_clk_timing(
            settings.sample_rate_hz, sample_mode=constants.AcquisitionType.CONTINUOUS
        )
        rate_hz = float(task.timing.samp_clk_rate)
        self._block = round(settings.block_s * rate_hz)
        task.in_stream.input_buf_size = self._block * math.ceil(settings.input_buffer_s / settings.block_s)
        task.control(constants.TaskMode.TASK_COMMIT)
        self._reader = AnalogMultiChannelReader(task.in_stream)
        self._reader.verify_array_shape = False

        # Whole samples are evened out here. What is left is the skew, for which the analysis corrects.
        late = self._late_samples(rate_hz)
        whole = np.floor(late + 1e-9)
        self._held_back = [np.zeros(int(count)) for count in whole]
        skew_s = tuple((np.maximum(late - whole, 0) / rate_hz).tolist())
        full_scale = tuple(settings.channel(name).span for name in settings.inputs)
        self.stream = Stream(rate_hz, settings.names, settings.inputs, settings.scale, full_scale, skew_s)

    def block_is_due(self) -> bool:
        return bool(self.task.in_stream.avail_samp_per_chan >= self._block)

    def read_block(self) -> Block:
        raw = np.empty((len(self._held_back), self._block))
        timeout_s = self._settings.block_s + self._settings.timeout_s
        if self._reader.read_many_sample(raw, self._block, timeout_s) != self._block:
            raise BenchFault("the DAQ returned part of a block, so samples were lost")
        for index, held in enumerate(self._held_back):
            if len(held):
                raw[index], self._held_back[index] = np.split(np.append(held, raw[index]), [self._block])
        self.position += self._block
        return Block(self.position - self._block, np.ascontiguousarray(raw.T))

    def _add_channel(self, name: str) -> None:
        channel, channels = self._settings.channel(name), self.task.ai_channels
        add = channels.add_ai_current_chan if channel.range_a else channels.add_ai_voltage_chan
        terminals = constants.TerminalConfiguration[channel.terminals.upper()]
        add(name, terminal_config=terminals, min_val=-channel.span, max_val=channel.span)

    def _late_samples(self, rate_hz: float) -> Floats:
        """How much later than the earliest each input is sampled. A filter's delay makes it earlier."""
        settings = self._settings
        late: Floats = np.array(settings.skew_s or self._multiplexer_skew_s()) * rate_hz
        late -= [settings.channel(name).delay_samples or 0 for name in settings.inputs]
        self._check_filter_delays(late)
        late -= late.min()
        return late

    def _multiplexer_skew_s(self) -> list[float]:
        settings = self._settings
        devices = settings.input_devices
        multiplexed = [
            name for name in devices if not self._link.device(name).ai_simultaneous_sampling_supported
        ]
        if multiplexed and len(devices) > 1:
            raise BenchFault(f"{multiplexed[0]} samples its inputs one after another: give skew_s")
        spacing_s = 1 / self.task.timing.ai_conv_rate if multiplexed else 0.0
        return [slot * spacing_s for slot in range(len(settings.inputs))]

    def _check_filter_delays(self, late: Floats) -> None:
        """A delay between voltage and current would turn every measured power."""
        devices = [device_of(name) for name in self._settings.inputs]
        products = {name: self._link.device(name).product_type for name in set(devices)}
        filtered = np.array([bool(_DELTA_SIGMA.search(products[name])) for name in devices])
        # Modules that are not listed may have a filter too. They then need the same delay_samples.
        stated = np.array(
            [bool(self._settings.channel(name).delay_samples) for name in self._settings.inputs]
        )
        plain = ~filtered & ~stated
        if (
            filtered.any()
            and plain.any()
            and late[plain].min() - late[filtered].max() < _LEAST_FILTER_DELAY_SAMPLES
        ):
            slow, quick = devices[filtered.argmax()], devices[plain.argmax()]
            raise BenchFault(
                f"{slow} ({products[slow]}) delays its inputs by about 40 samples, and {quick} may not: "
                "give each module the delay_samples of its data sheet, under channels"
            )
