"""The RT Box driver over XML-RPC, against the stand-in."""

import io
import time
import xmlrpc.client
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.signals.frames import space_vector
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.rt_box.link import _Transport
from instruments.rt_box.model import BlockPaths
from sequences.live.bench import Bench
from sequences.live.shutdown import shut_down
from tests.support.virtual_drivers import IDEAL, RATING, virtual_drivers


@pytest.fixture
def drivers():
    with virtual_drivers(kind="controller", **IDEAL) as drivers:
        yield drivers


def tones(count, seed=0):
    amplitudes = 0.002 * np.random.default_rng(seed).normal(size=(2, count, 2)) @ [1, 1j]
    return Tones(10.0 * np.arange(1, count + 1), *amplitudes)


def test_on_a_model_of_format_1_a_stimulus_starts_within_the_range_and_keeps_its_tones():
    stimulus = Stimulus(0.9, 0.1, tones(3), fade_s=0)
    with virtual_drivers(kind="controller", rt_box_model_format=1, **IDEAL) as drivers:
        drivers.energise()
        start = drivers.waveform.play(stimulus)
        block = drivers.acquisition.read_block()
        with pytest.raises(BenchFault, match="format 1, which plays no program"):
            drivers.waveform.play(Program([Segment(0.1)]))
    magnitude = np.abs(space_vector(block.raw[:, :3])) / 326.6
    assert block.first + np.argmax(magnitude < 0.95) in start
    # The amplifier's lag takes 0.07 % at 60 Hz.
    expected = 0.9993 * stimulus.at(np.arange(50, 1000) / 1e4 - 5.5e-4)[0]
    assert magnitude[50:] == pytest.approx(expected, abs=3e-4)


def test_a_model_of_another_format_is_refused_before_anything_is_on(drivers):
    drivers.bench.rt_box.model_format = 3
    with pytest.raises(BenchFault, match=r"model of format 3.*model_format = 2"):
        drivers.source.prepare_source()


def test_a_program_that_may_have_come_late_claims_no_exact_start(drivers):
    drivers.energise()
    box = drivers.bench.rt_box
    set_value = box.methods["setProgrammableValue"]

    def late(path, values):
        box.advance(3000)
        time.sleep(0.1)
        set_value(path, values)

    box.methods["setProgrammableValue"] = late
    starts = drivers.waveform.play(Program([Segment(0.1, 0.9)]))
    assert len(starts) > 2000


def test_more_tones_than_the_model_takes_are_refused(drivers):
    drivers.energise()
    with pytest.raises(BenchFault, match="at most 64 tones"):
        drivers.waveform.play(Stimulus(tones=tones(MAX_TONES + 1)))


@pytest.mark.parametrize(
    ("fault", "message"), [("input_overflow", "overwrote 1 unread"), ("rt_box_restart", "restarted")]
)
def test_a_break_in_the_samples_is_a_fault(drivers, fault, message):
    drivers.energise()
    drivers.bench.inject(fault, at_s=drivers.bench.state().time_s + 0.2)
    with pytest.raises(BenchFault, match=message):
        drivers.read(0.5)


def test_a_capture_that_the_box_cuts_short_is_noticed(drivers):
    box = drivers.bench.rt_box
    whole = box.methods["getCaptureData"]
    box.methods["getCaptureData"] = lambda path: whole(path) | {"data": whole(path)["data"][:600]}
    drivers.acquisition.start_stream(with_waveform=False)
    with pytest.raises(BenchFault, match="fit the box's transfer buffer"):
        drivers.acquisition.read_block()


def test_a_model_that_stands_still_times_out(drivers):
    box = drivers.another("rt-box", timeout_s=0.3, busy_s=0.1)
    box.start_stream(with_waveform=False)
    counter = box.link.call("queryCounter")
    box.read_block()
    drivers.bench.rt_box.methods["queryCounter"] = lambda: counter
    with pytest.raises(BenchFault, match="filled no block"):
        box.read_block()


def test_a_box_that_does_not_answer_times_out(drivers):
    with drivers.bench.plant.lock, pytest.raises(BenchFault, match=r"does not answer.*timed out"):
        drivers.another("rt-box", timeout_s=0.05, busy_s=0).set_output(False)


def test_the_model_file_is_loaded_once_and_started(drivers, tmp_path):
    path = tmp_path / "model.elf"
    with pytest.raises(InputError, match="does not exist"):
        drivers.another("rt-box", model_file=path)
    path.write_bytes(bytes(range(256)))
    box = drivers.another("rt-box", model_file=path)
    assert box.connect().endswith("model 29058c73")  # the CRC-32 of those bytes
    assert drivers.bench.rt_box.loaded != path.read_bytes()
    box.prepare_source()
    box.set_closed(True)
    box.start_stream(with_waveform=True)
    assert drivers.bench.rt_box.loaded == path.read_bytes()
    assert box.is_closed()


def test_a_stopped_model_is_off_and_only_a_run_starts_it(drivers):
    box = drivers.source
    box.link.stop()
    for switch in (box.set_running, box.set_output, box.set_closed):
        switch(False)
    box.zero_output()
    assert not any([box.output_is_on(), box.is_running(), box.is_closed(), box.trips()])
    assert box.cpu_load_percent() == ()
    with pytest.raises(BenchFault, match="Simulation is not running"):
        box.start_stream(with_waveform=False)
    box.prepare_source()
    assert box.link.model_state() == "running"


def test_stopping_may_take_longer_than_other_calls(drivers):
    drivers.another("rt-box", timeout_s=0.25).link.stop()
    assert drivers.bench.rt_box.status == "stopped"


def test_a_model_that_is_still_starting_is_off_and_is_waited_for(drivers):
    box = drivers.source
    drivers.bench.rt_box.status = "stopped"
    box.link.start()
    box.set_output(False)
    box.prepare_source()
    box.set_output(True)
    assert drivers.bench.state().relay_closed


def test_someone_else_s_model_does_not_keep_the_model_file_from_loading(drivers, tmp_path):
    (tmp_path / "model.elf").write_bytes(b"ours")
    elsewhere = {name: f"Grid/{path}" for name, path in BlockPaths()}
    box = drivers.another("rt-box", blocks=elsewhere, model_file=tmp_path / "model.elf")
    box.zero_output()
    assert box.trips() == ()
    # With no file to replace it, the paths may be misspelt, and nothing says that it is off.
    with pytest.raises(BenchFault, match="Invalid Programmable Value path"):
        drivers.another("rt-box", blocks=elsewhere).set_output(False)


@pytest.mark.parametrize("status", ["stopped", "error"])
def test_a_box_that_runs_no_model_is_confirmed_off(drivers, status):
    drivers.bench.rt_box.status = status
    assert shut_down(Bench({"box": drivers.source}, RATING, Limits())) == []


def test_a_call_waits_for_its_turn_behind_a_slow_one(drivers):
    methods, box = drivers.bench.rt_box.methods, drivers.another("rt-box", timeout_s=0.5)
    busy = []
    methods["hostname"] = lambda: (busy.append(True), time.sleep(0.6), "box")[-1]
    with ThreadPoolExecutor() as threads:
        threads.submit(drivers.source.link.call, "hostname")
        while not busy:
            time.sleep(0.001)
        assert box.trips() == ()


def test_the_box_is_asked_only_a_few_times_for_each_block():
    with virtual_drivers(kind="controller", block_s=0.5) as drivers:
        box, methods = drivers.another("rt-box", timeout_s=0.25), drivers.bench.rt_box.methods
        box.start_stream(with_waveform=False)
        asked, count, counter = [], methods["getCaptureTriggerCount"], box.link.call("queryCounter")
        box.read_block()
        methods["queryCounter"] = lambda: counter
        methods["getCaptureTriggerCount"] = lambda path: asked.append(path) or count(path)
        start_s = time.monotonic()
        while time.monotonic() < start_s + 0.3:
            assert not box.block_is_due()
            time.sleep(0.02)  # as the pump does
        with pytest.raises(BenchFault, match="filled no block"):
            box.read_block()
        assert len(asked) <= 2 + 8 * (time.monotonic() - start_s) / 0.5


def test_a_model_that_ended_in_an_error_is_a_trip_and_is_not_restarted(drivers):
    drivers.bench.rt_box.status = "error"
    assert drivers.source.trips() == ("the model stopped with an error",)
    with pytest.raises(BenchFault, match="restart it by hand"):
        drivers.source.prepare_source()


def test_a_missing_block_is_named(drivers):
    with pytest.raises(BenchFault, match=r"without Grid/Relay; it has Contactor, Impedance"):
        drivers.another("rt-box", blocks={"source": "Grid/Relay"}).prepare_source()


@pytest.mark.parametrize("generation", [1, 2])
def test_the_cpu_load_is_read_from_either_kind_of_reply(generation):
    with virtual_drivers(kind="controller", rt_box_generation=generation) as drivers:
        assert drivers.source.cpu_load_percent() == pytest.approx([40])


@given(
    st.lists(st.lists(st.floats(allow_nan=False) | st.integers(-9, 9), min_size=3, max_size=3), max_size=4)
)
def test_a_capture_reads_as_the_standard_parser_reads_it(rows):
    reply = xmlrpc.client.dumps(({"sampleTime": 1e-4, "data": rows, "triggerCount": 7},), methodresponse=True)
    (capture,) = _Transport(1, 1).parse_response(io.BytesIO(reply.encode()))
    assert capture | {"data": capture["data"].tolist()} == xmlrpc.client.loads(reply)[0][0]
