"""The dsp driver over pyserial, against the virtual DSP."""

import contextlib

import numpy as np
import pytest

from analysis.errors import InputError
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll import protocol
from controllers.pll import words as w
from controllers.pll.design import default_design
from instruments.dsp.driver import Dsp, DspSettings
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.roles import TELEMETRY_CHANNELS
from instruments.virtual.dsp import VirtualDsp
from tests.support.platforms import needs_compiler

NEW = default_design().with_tuning(ki_max=150)
EMULATOR = pytest.param("emulator", marks=needs_compiler)
on_both = pytest.mark.parametrize("engine", [EMULATOR, "twin"])


class Setup:
    def __init__(self, virtual, dsp):
        self.converter, self.firmware, self.dsp = virtual.converter, virtual.converter.firmware, dsp
        self._samples = 0

    def start(self):
        self.converter.set_references(0.3, 0)
        self.converter.set_running(True)
        self.converter.synchronise(1 + 0j)

    def run(self, duration_s):
        """The size of the current's component at 115 Hz over the last 0.2 s, in amperes."""
        time_s = (self._samples + np.arange(round(duration_s * 1e4))) * 1e-4
        self._samples += len(time_s)
        current = self.converter.advance(np.exp(100j * np.pi * time_s), 0.2j)[1]
        return 214.3 * abs(np.mean((current * np.exp(-230j * np.pi * time_s))[-2000:]))

    def spoil(self, change):
        """`change(count, reply)` stands between the firmware and the line."""
        serve, replies = self.firmware.serve, []

        def spoiled(octets):
            if reply := serve(octets):
                replies.append(reply)
                return change(len(replies), reply)
            return b""

        self.firmware.serve = spoiled

    def runs(self, design):
        return np.array_equal(self.firmware.core["set"], w.set_words(design))


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connect(engine="twin", timeout_s=3.0):
            virtual = VirtualDsp(GRID_FOLLOWING, engine)
            port = stack.enter_context(virtual)["port"]
            dsp = Dsp(
                DspSettings(port=port, timeout_s=timeout_s, baud=10**7), GRID_FOLLOWING.rating, Limits()
            )
            stack.callback(dsp.close)
            return Setup(virtual, dsp)

        yield connect


@on_both
def test_the_vectors_run_apart_from_the_live_pll_and_the_commit_waits_for_a_stop(connect, engine):
    setup = connect(engine)
    setup.start()
    setup.run(0.1)
    with pytest.raises(BenchFault, match="running; stop it first"):
        setup.dsp.deploy(NEW)
    before, words = setup.firmware.core.tobytes(), w.set_words(NEW)
    digest = setup.dsp.verify(words)
    # The firmware refuses by itself, whatever the host believes.
    with pytest.raises(BenchFault, match="refused COMMIT: the converter is running"):
        setup.dsp._link.call(protocol.Command.COMMIT, [protocol.checksum(words), digest])
    assert setup.firmware.core.tobytes() == before
    setup.converter.set_running(False)
    assert setup.dsp.deploy(NEW) == protocol.checksum(words)
    assert setup.runs(NEW)


def test_damaged_replies_are_retried(connect):
    setup = connect(timeout_s=0.3)
    setup.spoil(lambda count, reply: reply[:3] + reply[4:] if count in (2, 40) else reply)
    setup.dsp.deploy(NEW)
    assert setup.runs(NEW)


def test_a_line_that_dies_in_mid_transfer_leaves_the_old_set(connect):
    setup = connect(timeout_s=0.2)
    setup.spoil(lambda count, reply: reply if count < 20 else b"")
    with pytest.raises(BenchFault, match="did not answer REPLAY in 4 attempts"):
        setup.dsp.deploy(NEW)
    assert setup.runs(default_design())


def test_a_target_that_computes_differently_is_not_committed_to(connect):
    setup = connect()

    def one_bit_off(count, reply):
        if count == 90:
            setup.firmware._trial.core["source"] += 1
        return reply

    setup.spoil(one_bit_off)
    with pytest.raises(BenchFault, match="differs from the twin"):
        setup.dsp.deploy(NEW)
    assert setup.runs(default_design())


@pytest.mark.parametrize(
    ("other", "message"), [(-1, "version 1 .* rebuild its firmware"), (1, "update gridbench")]
)
def test_another_protocol_version_is_named(connect, other, message):
    setup = connect()
    setup.spoil(lambda _, reply: protocol.frame([protocol.FrameReader().feed(reply)[0][0] + other, 1]))
    with pytest.raises(BenchFault, match=message):
        setup.dsp.connect()


def test_weights_for_another_grid_are_refused(connect):
    with pytest.raises(InputError, match="60 Hz"):
        connect().dsp.deploy(NEW.with_tuning(f0_hz=60))
    with pytest.raises(InputError, match="20000 samples a second, and the DSP takes 10000"):
        connect().dsp.deploy(NEW.with_tuning(sample_hz=20_000))


@on_both
def test_the_injection_ends_when_the_link_goes_quiet_or_the_converter_stops(connect, engine):
    setup = connect(engine)
    with pytest.raises(BenchFault, match="the converter is stopped"):
        setup.dsp.inject(65, 3, 0.5)
    setup.start()
    for tone_hz, amplitude_a, quiet_s in ((65, 11, 1), (2, 3, 1), (901, 3, 1), (65, 3, 11), (65, -3, 1)):
        with pytest.raises(BenchFault, match="past its limits"):
            setup.dsp.inject(tone_hz, amplitude_a, quiet_s)
    setup.dsp.inject(65, 3, 0.5)
    setup.run(0.4)
    assert setup.dsp.is_injecting()
    assert setup.run(0.4) == pytest.approx(3, rel=0.25)
    assert setup.run(0.45) < 0.02
    assert not setup.dsp.is_injecting()
    setup.dsp.inject(65, 3, 5)
    setup.run(0.05)
    setup.converter.set_running(False)
    assert setup.firmware.core["amplitude"] == 0


@on_both
def test_telemetry_is_whole_while_it_is_read_in_time_and_says_what_it_missed(connect, engine):
    setup = connect(engine)
    setup.start()
    setup.converter.set_references(0, 0)
    setup.run(0.3)
    setup.converter.set_references(0.3, 0)
    setup.dsp.start_telemetry()
    setup.run(1.0)
    rows = dict(zip(TELEMETRY_CHANNELS, setup.dsp.read_telemetry().T, strict=True))
    assert np.diff(rows["time_s"]) == pytest.approx([0.01] * 99)
    assert (rows["kp"][-1], rows["ki"][-1]) == pytest.approx((1, 200), rel=0.01)
    assert (150 < rows["worst_count"].max() <= 220) == (engine == "emulator")
    setup.run(2.7)
    assert len(setup.dsp.read_telemetry()) == 255
    assert setup.dsp.records_missed == 15


def test_a_port_that_does_not_exist_is_a_bench_fault(tmp_path):
    dsp = Dsp(DspSettings(port=str(tmp_path / "tty")), GRID_FOLLOWING.rating, Limits())
    with pytest.raises(BenchFault, match="could not open port"):
        dsp.connect()
