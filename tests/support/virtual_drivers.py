"""The real drivers on a virtual bench, with nothing of the session in between."""

import contextlib
import io

import numpy as np

from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.stimuli.stimulus import Stimulus
from controllers.models.droop import DROOP
from instruments.limits import Limits
from instruments.registry import driver_class
from instruments.virtual.bench import VirtualBench, VirtualSettings

RATING = Rating(f0_hz=60, s_base_va=30e3, v_base_v=400)
IDEAL = {
    "amplifier_gain_error_percent": 0,
    "fifth_harmonic_percent": 0,
    "seventh_harmonic_percent": 0,
    "unbalance_percent": 0,
    "noise_percent": 0,
    "offset_percent": 0,
    "bits": 48,
}


def make_driver(table, rating=RATING, **changes):
    settings = {**table, **changes}
    kind = driver_class(settings.pop("driver"))
    return kind(kind.settings_type.model_validate(settings), rating, Limits())


class Drivers:
    """Has each connected driver as an attribute, by its role."""

    def __init__(self, bench, cleanup):
        self.bench, self._cleanup = bench, cleanup
        for name in bench.instruments:
            driver = self.another(name)
            driver.connect()
            for role in driver.roles:
                setattr(self, role, driver)

    def another(self, name, **changes):
        """A further driver for the same instrument, not yet connected."""
        driver = make_driver(self.bench.instruments[name], **changes)
        self._cleanup.callback(driver.close)
        return driver

    def energise(self):
        self.source.prepare_source()
        self.stream = self.acquisition.start_stream(with_waveform=True)
        self.source.set_output(True)
        self.play(Stimulus(fade_s=0.05))
        self.read(0.1)

    def power_up(self, p_pu=0.5, reactive_pu=1.0):
        self.energise()
        self.contactor.set_closed(True)
        self.device.set_running(True)
        self.read(0.1)
        self.device.set_references(p_pu, reactive_pu)
        self.read(0.6)

    def play(self, stimulus):
        """Reads on until it has started."""
        start = self.waveform.play(stimulus)
        position = 0
        while position < start.stop:
            block = self.acquisition.read_block()
            position = block.first + len(block.raw)

    def read(self, duration_s):
        """Per-unit samples of the six channels."""
        rows = []
        while sum(map(len, rows)) < duration_s * self.stream.sample_rate_hz - 0.5:
            rows.append(self.acquisition.read_block().raw)
        peaks = np.repeat([RATING.peak_voltage_v, RATING.peak_current_a], 3)
        return (np.vstack(rows) * self.stream.scale)[:, :6] / peaks

    def vectors(self, duration_s):
        samples = self.read(duration_s)
        return space_vector(samples[:, :3]), space_vector(samples[:, 3:])


@contextlib.contextmanager
def virtual_drivers(device=DROOP, **settings):
    bench = VirtualBench(VirtualSettings(**settings), RATING, device)
    with bench, contextlib.ExitStack() as cleanup:
        yield Drivers(bench, cleanup)


def type_at_terminal(monkeypatch, text):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal(text))
