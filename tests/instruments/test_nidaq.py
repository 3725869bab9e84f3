"""The DAQ driver over nidaqmx, against the gRPC stand-in."""

import threading

import numpy as np
import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.signals.frames import space_vector
from analysis.stimuli.stimulus import Stimulus
from instruments.errors import BenchFault
from tests.support.virtual_drivers import IDEAL, virtual_drivers


@pytest.fixture
def drivers():
    with virtual_drivers(daq_reset_s=0) as drivers:
        yield drivers


def pass_time(bench, duration_s):
    """As if nobody were reading."""
    with bench.plant.lock:
        for _ in range(round(duration_s * 100)):
            bench.daq.card.advance(100)


def test_a_jump_starts_at_the_sample_that_play_names():
    with virtual_drivers(**IDEAL) as drivers:
        drivers.energise()
        start = drivers.waveform.play(Stimulus(voltage_pu=0.9, fade_s=0))
        blocks = [drivers.acquisition.read_block() for _ in range(6)]
        magnitude = np.abs(space_vector(np.vstack([block.raw[:, :3] for block in blocks])))
    halfway = blocks[0].first + np.argmax(magnitude < 0.95 * magnitude[0])
    assert len(start) == 1
    assert 0 < halfway - start[0] < 8  # the amplifier's delay


def test_the_reported_skew_is_the_one_in_the_samples():
    with virtual_drivers(**IDEAL) as drivers:
        drivers.energise()
        samples = drivers.read(0.1)
    phasors = np.exp(-2j * np.pi * 60 * np.arange(1000) / 10e3) @ samples[:, :3]
    late_s = np.angle(phasors / phasors[0] * np.exp(2j * np.pi / 3 * np.arange(3))) / (2 * np.pi * 60)
    assert drivers.stream.skew_s == pytest.approx(11e-6 * np.arange(6))
    assert late_s == pytest.approx(drivers.stream.skew_s[:3], rel=1e-3)


def test_the_carrier_is_made_for_the_rate_that_the_card_reports(drivers):
    drivers.acquisition = drivers.waveform = drivers.another("daq", sample_rate_hz=12_000)
    drivers.energise()
    assert drivers.stream.sample_rate_hz == pytest.approx(40_000 / 3)
    angle_rad = np.unwrap(np.angle(drivers.vectors(0.5)[0]))
    slope = np.polyfit(np.arange(len(angle_rad)) / drivers.stream.sample_rate_hz, angle_rad, 1)[0]
    assert slope / (2 * np.pi) == pytest.approx(60, abs=0.001)


def test_extra_inputs_follow_the_six(drivers):
    daq = drivers.another("daq", extra_inputs={"dc_link": {"input": "Dev1/ai9", "scale": 100}})
    stream = daq.start_stream(with_waveform=False)
    assert (stream.channels[6:], stream.inputs[6:], stream.scale[6:]) == (("dc_link",), ("Dev1/ai9",), (100,))
    assert daq.read_block().raw.shape == (1000, 7)


def test_polarity_undoes_an_inverting_amplifier():
    def first_samples(polarity, **settings):
        with virtual_drivers(**IDEAL, **settings) as drivers:
            drivers.acquisition = drivers.waveform = drivers.another("daq", amplifier_polarity=polarity)
            drivers.energise()
            return drivers.read(0.1)

    straight = first_samples(1)
    assert first_samples(-1, reversed_amplifier=True) == pytest.approx(straight)
    assert first_samples(1, reversed_amplifier=True) == pytest.approx(-straight)


def test_a_waveform_past_the_output_range_is_refused_and_not_clipped(drivers):
    drivers.energise()
    with pytest.raises(BenchFault, match=r"waveform needs 11\.5\d V"):
        drivers.play(Stimulus(voltage_pu=1.5, fade_s=0))


@pytest.mark.parametrize(
    ("fault", "message"), [("input_overflow", "samples were lost"), ("output_underflow", "underflow")]
)
def test_a_stream_that_has_failed_stays_failed_and_is_left_at_zero(drivers, fault, message):
    drivers.energise()
    drivers.bench.inject(fault, at_s=drivers.bench.state().time_s + 0.2)
    with pytest.raises(BenchFault, match=message):
        drivers.read(1)
    with pytest.raises(BenchFault, match=message):
        drivers.acquisition.read_block()
    assert drivers.bench.state().output_level > 5  # held, as on a real card
    drivers.acquisition.stop_stream()
    assert drivers.bench.state().output_level == 0
    assert not drivers.bench.daq.card.tasks


@pytest.mark.parametrize("has_watchdog", [True, False])
def test_the_watchdog_zeroes_an_output_that_nobody_feeds(has_watchdog):
    with virtual_drivers(watchdog=has_watchdog, daq_reset_s=0) as drivers:
        drivers.energise()
        pass_time(drivers.bench, 0.5)
        assert (drivers.bench.state().output_level == 0) is has_watchdog
        with pytest.raises(BenchFault, match="watchdog expired" if has_watchdog else "underflow"):
            drivers.read(0.1)
        drivers.energise()
        assert np.abs(drivers.vectors(0.1)[0]).mean() == pytest.approx(0.99, abs=0.01)


def test_a_reader_that_falls_behind_by_the_whole_buffer_overflows(drivers):
    daq = drivers.another("daq", input_buffer_s=0.3)
    daq.start_stream(with_waveform=False)
    assert not daq.block_is_due()
    pass_time(drivers.bench, 0.3)
    assert daq.block_is_due()
    pass_time(drivers.bench, 0.01)
    with pytest.raises(BenchFault, match="input overflow"):
        daq.read_block()


def test_the_card_is_reserved_until_its_holder_dies_and_holds_its_output(drivers):
    drivers.energise()
    second = drivers.another("daq")
    with pytest.raises(BenchFault, match="reserved by another program"):
        second.start_stream(with_waveform=False)

    card = drivers.bench.daq.card
    holder = card.reserved["ai"].owner
    drivers.acquisition._link.close()  # as a killed process does, with no task cleared
    while drivers.bench.daq._is_connected(holder):
        pass
    second.start_stream(with_waveform=False)
    assert drivers.bench.state().output_level > 5


@pytest.mark.parametrize("idle_s", [0, 1])
def test_zeroing_takes_the_card_from_a_holder_that_has_hung(drivers, idle_s):
    drivers.energise()
    pass_time(drivers.bench, idle_s)
    second = drivers.another("daq")
    second.zero_output()
    assert drivers.bench.state().output_level == 0
    second.start_stream(with_waveform=True)
    assert second.read_block().first == 0


@pytest.mark.filterwarnings("ignore::nidaqmx.errors.DaqResourceWarning")
def test_a_card_that_stops_answering_is_a_fault_and_can_be_used_again(drivers):
    daq = drivers.another("daq", timeout_s=0.3, block_s=0.01)
    daq.start_stream(with_waveform=True)
    drivers.bench.inject("daq_hang")
    with pytest.raises(BenchFault, match="does not answer"):
        daq.read_block()
    with pytest.raises(BenchFault, match="does not answer to zero its outputs"):
        daq.stop_stream()
    drivers.bench.clear_faults()
    daq.start_stream(with_waveform=True)
    assert daq.read_block().first == 0


def test_another_thread_can_stop_a_stream_that_is_being_read():
    with virtual_drivers(realtime=True, timeout_s=5, output_lead_s=5) as drivers:
        daq, ended = drivers.acquisition, []

        def read_for_ever():
            try:
                while True:
                    daq.read_block()
            except BaseException as error:
                ended.append(error)

        daq.start_stream(with_waveform=True)
        reader = threading.Thread(target=read_for_ever)
        reader.start()
        daq.stop_stream()
        reader.join()
        assert isinstance(ended[0], BenchFault)
        assert not drivers.bench.daq.card.tasks


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outputs": ["Dev2/ao0", "Dev2/ao1", "Dev2/ao2"]}, "no device Dev2.*-200220"),
        ({"current_inputs": ["Dev1/ai3", "Dev1/ai4", "Dev1/ai55"]}, "no channel Dev1/ai55"),
        ({"identity": "PCIe-6353"}, "not 'PCIe-6353'"),
    ],
)
def test_a_card_unlike_the_bench_file_is_named_and_left_free(drivers, change, message):
    with pytest.raises(BenchFault, match=message):
        drivers.another("daq", **change).start_stream(with_waveform=True)
    assert not drivers.bench.daq.card.tasks


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"current_inputs": ["Dev1/ai3", "Dev1/ai4", "dev1/AI0"]}, "dev1/ai0 is used twice"),
        ({"current_inputs": ["Mod2/ai0", "Mod2/ai1", "Mod2/ai2"]}, "need skew_s"),
        ({"current_inputs": ["Dev1/ai3:5", "Dev1/ai6", "Dev1/ai7"]}, "not one analog channel"),
        ({"skew_s": [0, 0]}, "each of the 6 inputs"),
        ({"voltage_scale_v_per_v": 0}, "cannot be zero"),
        ({"output_lead_s": 0.1}, "twice block_s"),
        ({"amplifier_gain_v_per_v": 20}, "18.8 V on the DAQ, past its output_range_v"),
        ({"current_scale_a_per_v": [20, 20, -5]}, "current limit peaks at 24.5 V"),
    ],
)
def test_bad_settings_are_refused(drivers, change, message):
    with pytest.raises((ValidationError, InputError), match=message):
        drivers.another("daq", **change)
