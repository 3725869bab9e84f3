"""The virtual bench as its instruments show it, against circuit theory and the linearisation."""

import socket
import threading

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.frames import space_vector, three_phases
from analysis.stimuli.stimulus import Stimulus, Tones
from controllers.linear.small_signal import linear_response
from controllers.models.droop import DROOP
from instruments.limits import Limits
from instruments.virtual.bench import VirtualBench, VirtualSettings
from instruments.virtual.signal_path import Amplifier
from instruments.virtual.tables import instrument_tables
from tests.support.virtual_drivers import IDEAL, RATING, make_driver, virtual_drivers

TIME_S = np.arange(1000) / 10e3


def line(samples, frequency_hz):
    """The complex amplitude in 0.1 s of samples."""
    return np.exp(-2j * np.pi * frequency_hz * TIME_S) @ samples / len(TIME_S)


def phasors(**settings):
    with virtual_drivers(**IDEAL, multiplexer_spacing_s=0, **settings) as drivers:
        drivers.power_up()
        return 2 * line(drivers.read(0.1), 60)


def test_a_scan_up_to_2_khz_gives_the_linearised_admittance():
    tones_hz = np.array([10.0, 170, 1230, 2000])
    small, none = np.full(4, 2e-4 + 0j), np.zeros(4, complex)
    with virtual_drivers(**IDEAL) as drivers:
        drivers.power_up()
        spectra = []
        for tones in (Tones(tones_hz, small, none), Tones(tones_hz, none, small)):
            drivers.play(Stimulus(tones=tones))
            spectrum = np.fft.rfft(drivers.read(1.2)[-1000:], axis=0)
            spectrum *= np.exp(-2j * np.pi * np.outer(np.fft.rfftfreq(1000, 1e-4), drivers.stream.skew_s))
            samples = np.fft.irfft(spectrum, axis=0)
            voltage, current = space_vector(samples[:, :3]), space_vector(samples[:, 3:])
            frame = np.exp(1j * (2 * np.pi * 60 * TIME_S + np.angle(line(voltage, 60))))
            voltage, current = voltage / frame, current / frame
            axes = np.column_stack([voltage.real, voltage.imag, current.real, current.imag])
            spectra.append([line(axes, tone_hz) for tone_hz in tones_hz])
    both = np.stack(spectra, axis=-1)
    measured = -both[:, 2:] @ np.linalg.inv(both[:, :2])
    power = voltage.mean() * current.mean().conj()
    exact = linear_response(DROOP, tones_hz, abs(voltage.mean()), power.real, power.imag).admittance_pu
    assert (np.linalg.norm(measured - exact, axis=(1, 2)) < 2e-3 * np.linalg.norm(exact, axis=(1, 2))).all()


def test_the_default_imperfections_have_their_stated_sizes():
    with virtual_drivers(multiplexer_spacing_s=0) as drivers:
        drivers.energise()
        samples = drivers.read(1).reshape(10, 1000, 6)
        raw = drivers.acquisition.read_block().raw
    voltage = space_vector(samples.mean(axis=0)[:, :3])
    assert abs(line(voltage, 60)) == pytest.approx(0.99, abs=0.002)
    assert [abs(line(voltage, order * 60)) for order in (-1, -5, 7)] == pytest.approx(
        [2e-3, 3e-3, 2e-3], rel=0.03
    )
    assert samples[..., 3:].std(axis=(0, 1)) == pytest.approx([1e-3] * 3, rel=0.05)
    assert 1e-4 < np.abs(samples.mean(axis=(0, 1))).max() < 1e-3
    assert not (raw * 2**16 / 20 % 1).any()


@pytest.mark.parametrize("kind", ["power", "controller"])
def test_the_impedances_lie_between_the_source_and_the_sensors(kind):
    with virtual_drivers(kind=kind, multiplexer_spacing_s=0, **IDEAL) as drivers:
        drivers.test_impedance.set_impedance(0.0548 + 0.3288j)
        drivers.energise()
        source = line(drivers.vectors(0.1)[0], 60)
        drivers.device.set_running(True)
        drivers.contactor.set_closed(True)
        drivers.device.set_references(0.5, 1.05)
        voltage, current = (line(vector[-1000:], 60) for vector in drivers.vectors(1))
    assert (voltage - source) / current == pytest.approx(0.0548 + 0.3288j + 0.0033 + 0.0197j, abs=1e-4)


def test_a_grid_forming_device_keeps_the_sensors_live_until_it_stops():
    with virtual_drivers() as drivers:
        drivers.power_up()
        drivers.source.set_output(False)
        voltage, current = drivers.vectors(0.3)
        assert (abs(voltage[-1]), abs(current[-1])) == pytest.approx((1, 0), abs=0.02)
        assert drivers.source.measured_voltage_v() == (0, 0, 0)
        drivers.device.set_running(False)
        assert np.abs(drivers.read(0.1)[10:]).max() < 0.01


def test_each_miswiring_does_what_it_says():
    right = phasors()
    assert phasors(swapped_sensors=["ia", "ic"]) == pytest.approx(right[[0, 1, 2, 5, 4, 3]])
    assert phasors(reversed_sensors=["ib"], dead_sensors=["va"]) == pytest.approx(right * [0, 1, 1, 1, -1, 1])
    ratio = (
        phasors(sensor_gain_error_percent=[0, 0, 0, 2, 0, 0], sensor_phase_error_deg=[0, -1, 0, 0, 0, 3])
        / right
    )
    assert ratio / ratio[0] == pytest.approx(
        [1, np.exp(-1j * np.pi / 180), 1, 1.02, 1, np.exp(3j * np.pi / 180)], abs=1e-5
    )
    with virtual_drivers(swapped_phases=True) as drivers:
        drivers.energise()
        assert abs(line(drivers.vectors(0.1)[0], -60)) == pytest.approx(0.99, abs=0.01)


def test_a_source_that_cannot_absorb_trips():
    with virtual_drivers() as drivers:
        drivers.source = drivers.another("source", regenerative=False)
        drivers.power_up()
        assert drivers.source.trips() == ("voltage fault",)


def test_the_source_trips_past_its_own_current_limit():
    with virtual_drivers() as drivers:
        drivers.source = drivers.another("source", current_limit_a=15)
        drivers.power_up()
        assert drivers.source.trips() == ("over-current",)
        assert drivers.bench.state().relay_opened_monotonic_s is not None


@pytest.mark.parametrize("fault", ["over_current", "unstable_device"])
def test_a_device_fault_starts_on_time_and_drives_the_current_past_the_limit(fault):
    with virtual_drivers() as drivers:
        drivers.power_up()
        drivers.bench.inject(fault, at_s=drivers.bench.state().time_s + 0.2)
        current = np.abs(drivers.vectors(1)[1])
        assert current[:2000].max() < 0.6
        assert current.max() > 1.45
        with pytest.raises(InputError, match="no fault 'rt_box_restart'"):
            drivers.bench.inject("rt_box_restart")


def test_a_model_that_runs_away_stops_and_leaves_finite_samples():
    with virtual_drivers(DROOP.with_parameters(kpc=-1)) as drivers:
        drivers.power_up()
        assert not drivers.device.is_running()
        assert np.isfinite(drivers.read(0.1)).all()


def test_time_passes_only_as_samples_are_read_and_a_seed_repeats_them():
    def samples(seed):
        with virtual_drivers(seed=seed) as drivers:
            drivers.acquisition.start_stream(with_waveform=False)
            assert not drivers.acquisition.block_is_due()
            raw = drivers.acquisition.read_block().raw
            assert drivers.bench.state().time_s == pytest.approx(0.1)
            return raw

    assert np.array_equal(samples(3), samples(3))
    assert not np.array_equal(samples(3), samples(4))


@pytest.mark.parametrize("kind", ["power", "controller"])
def test_a_paced_bench_runs_unread_and_leaves_no_thread_or_socket(kind):
    threads, sockets = threading.active_count(), len(psutil.Process().net_connections())
    with virtual_drivers(kind=kind, realtime=True, timeout_s=5) as drivers, drivers.bench.plant.lock:
        assert drivers.bench.plant.lock.wait_for(lambda: drivers.bench.plant.time_s > 0.05, 30)
    assert threading.active_count() <= threads
    assert len(psutil.Process().net_connections()) <= sockets


def test_the_source_takes_long_forms_and_chained_commands():
    with VirtualBench(VirtualSettings(), RATING, DROOP) as bench:
        address = ("127.0.0.1", bench.scpi["source"].server.port)
        with socket.create_connection(address) as link, link.makefile("rb") as replies:
            link.sendall(b"OUTPut:STATe on;:voltage:range 300;:outp?;:SYSTem:ERRor?\r\n")
            assert replies.readline() == b'1;-300,"Device specific error"\n'


@given(st.lists(st.integers(1, 99), max_size=4, unique=True), st.sampled_from([1, 2, 4, 5]))
def test_the_amplifier_does_not_depend_on_the_size_of_the_blocks(cuts, steps):
    reference = three_phases(np.exp(0.3j * np.arange(100))).T

    def amplified(blocks):
        amplifier = Amplifier(VirtualSettings(), 25e-6, steps)
        return np.concatenate([amplifier.amplify(block)[0] for block in blocks])

    assert amplified(np.split(reference, sorted(cuts), axis=1)) == pytest.approx(amplified([reference]))


@given(st.floats(20, 50e3), st.floats(100, 1e8), st.sampled_from(["power", "controller"]))
def test_the_planned_tables_serve_any_rating(v_base_v, s_base_va, kind):
    rating = Rating(f0_hz=50, s_base_va=s_base_va, v_base_v=v_base_v)
    tables = instrument_tables(VirtualSettings(kind=kind), rating, Limits(), "power")
    roles = [role for table in tables.values() for role in make_driver(table, rating).roles]
    assert sorted(roles) == ["acquisition", "contactor", "device", "source", "test_impedance", "waveform"]
