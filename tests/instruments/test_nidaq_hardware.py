"""The DAQ driver on CompactDAQ chassis, on two cards, and as two instruments."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from harness import run_sequence
from harness.benches.file import load_bench
from instruments.errors import BenchFault
from instruments.pair import Pair
from sequences.live.shutdown import shut_down
from tests.support import lab
from tests.support.served_bench import served_bench, start_gridbench, virtual_bench_file, wait_for, write_toml
from tests.support.virtual_drivers import IDEAL, RATING, virtual_drivers

CHASSIS = {"daq": "cdaq-9215", "daq_reset_s": 0}


def pass_time(bench, duration_s):
    with bench.plant.lock:
        bench.daq.card.advance(round(duration_s * bench.plant.sample_rate_hz))


def paired(drivers):
    if drivers.waveform is not drivers.acquisition:
        drivers.waveform = drivers.acquisition = Pair(drivers.waveform, drivers.acquisition, RATING.f0_hz)
    return drivers


@pytest.mark.parametrize(
    "settings",
    [
        {"output_clock_error_ppm": 1000},
        {"output_clock_error_ppm": -1000, "separate_output": True},
        {"output_clock_error_ppm": 1000, **CHASSIS},
    ],
)
def test_the_output_s_queue_neither_runs_dry_nor_grows(settings):
    """At these rates, 100 s of an error that is not followed would move it by 200 samples."""
    with virtual_drivers(sample_rate_hz=2000, block_s=1, output_lead_s=2, **settings) as drivers:
        daq = paired(drivers).acquisition
        daq.start_stream(with_waveform=True)
        for _ in range(100):
            daq.read_block()
        assert drivers.bench.daq.card.reserved["ao"].queued == pytest.approx(4000, abs=64)


def test_outputs_in_the_chassis_take_the_rate_and_the_clock_of_a_delta_sigma_module():
    with virtual_drivers(output_clock_error_ppm=500, **CHASSIS, **IDEAL) as drivers:
        drivers.acquisition = drivers.waveform = drivers.another("daq", sample_rate_hz=7000)
        drivers.energise()
        angle_rad = np.unwrap(np.angle(drivers.vectors(0.5)[0]))
        assert drivers.waveform.free_running is None
    assert drivers.stream.sample_rate_hz == pytest.approx(50_000 / 7)
    slope = np.polyfit(np.arange(len(angle_rad)) / drivers.stream.sample_rate_hz, angle_rad, 1)[0]
    assert slope / (2 * np.pi) == pytest.approx(60, abs=0.001)


@pytest.mark.parametrize(("daq", "current_span"), [("cdaq-9215", 10), ("cdaq-9227", 14)])
def test_unlike_modules_measure_the_power_that_one_card_does(daq, current_span):
    def power(**settings):
        with virtual_drivers(multiplexer_spacing_s=0, daq_reset_s=0, **settings, **IDEAL) as drivers:
            drivers.power_up()
            voltage, current = drivers.vectors(0.1)
        return np.mean(voltage * current.conj()), drivers.stream

    measured_pu, stream = power(daq=daq)
    assert measured_pu == pytest.approx(power()[0], abs=0.005)
    assert stream.full_scale == (500,) * 3 + (current_span,) * 3
    assert stream.skew_s == (0,) * 6


def test_a_filter_s_delay_that_the_bench_file_overlooks_is_refused():
    with virtual_drivers(**CHASSIS) as drivers:
        daq = drivers.another("daq", channels={"cDAQ1Mod1": {"range_v": 500}}, skew_s=[0] * 6)
        with pytest.raises(BenchFault, match=r"cDAQ1Mod1 \(NI 9242.* about 40 samples"):
            daq.start_stream(with_waveform=False)


def test_an_input_s_own_settings_come_before_its_module_s():
    channels = {
        "cdaq1mod1": {"range_v": 500, "delay_samples": 40},
        "cDAQ1Mod2": {"delay_samples": 0.25},
        "/cDAQ1Mod2/ai1": {"range_v": 8},
    }
    with virtual_drivers(**CHASSIS) as drivers:
        stream = drivers.another("daq", channels=channels).start_stream(with_waveform=False)
    assert stream.full_scale == (500, 500, 500, 10, 8, 10)
    assert stream.skew_s == pytest.approx([0] * 3 + [75e-6] * 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channels": {"Dev7": {"range_v": 5}}}, "Dev7, which is not an input"),
        ({"channels": {"Dev1": {"range_v": 5, "range_a": 5}}}, "not both"),
        ({"channels": {"Dev1/ai4": {"range_a": 14}}}, "Dev1/ai4: current_scale_a_per_a"),
        ({"channels": {"Dev1/ai1": {"range_v": 5}}}, "on Dev1/ai1, past its range of 5 V"),
        ({"amplifier_polarity": None}, "amplifier_polarity must be given"),
    ],
)
def test_bad_channel_settings_are_refused(change, message):
    with virtual_drivers() as drivers, pytest.raises((ValidationError, InputError), match=message):
        drivers.another("daq", **change)


@pytest.mark.parametrize("separate_output", [False, True])
@pytest.mark.parametrize("idle_s", [0.35, 1])
def test_a_chassis_is_made_safe_whether_its_watchdog_is_about_to_expire_or_has(
    tmp_path, separate_output, idle_s
):
    with served_bench(tmp_path, separate_output=separate_output, **CHASSIS) as served:
        runner, rescuer = (load_bench(served.file).build() for _ in range(2))
        runner.acquisition.start_stream(with_waveform=True)
        runner.acquisition.read_block()
        for role in ("waveform", "acquisition"):
            runner.roles[role]._link.close()  # as a killed process does, with no task cleared
        card = served.bench.daq.card
        while any(served.bench.daq._is_connected(task.owner) for task in card.tasks.values()):
            pass
        pass_time(served.bench, idle_s)
        assert card.watchdog_expired is (idle_s > 0.4)
        assert shut_down(rescuer) == []
        assert served.state().is_off
        assert not card.reserved
        rescuer.close()
        runner.close()


def test_the_guardian_makes_two_instruments_in_one_chassis_safe(tmp_path, cli):
    with served_bench(tmp_path, {"heartbeat_s": 20}, daq="cdaq-9215", separate_output=True) as served:
        with start_gridbench("run", lab.sequence("hold"), "--bench", served.file, "--out", "out") as runner:
            wait_for(Path("live").exists, 200)
            runner.kill()
            said = runner.communicate(timeout=120)[1]
        assert "The bench is off" in said
        assert served.state().is_off
        assert not served.bench.daq.card.reserved


def test_a_reset_gets_a_deadline_of_its_own():
    with virtual_drivers(daq="cdaq-9215", daq_reset_s=1.5) as drivers:
        drivers.another("daq", timeout_s=0.9, block_s=0.01).zero_output()
        with pytest.raises(BenchFault, match="does not answer"):
            drivers.another("daq", reset_timeout_s=0.1).zero_output()


def test_the_watchdog_outlasts_a_slow_start():
    """The stand-in takes 0.6 s to commit each of two tasks."""
    with virtual_drivers(realtime=True, timeout_s=5, output_lead_s=1.1, **CHASSIS) as drivers:
        drivers.acquisition.start_stream(with_waveform=True)
        assert drivers.acquisition.read_block().first == 0


@pytest.mark.parametrize(
    ("settings", "has_watchdog"), [({}, False), (CHASSIS, True), ({"watchdog": False, **CHASSIS}, False)]
)
def test_bench_check_says_when_there_is_no_watchdog(tmp_path, cli, settings, has_watchdog):
    checked = cli("bench", "check", "--bench", virtual_bench_file(tmp_path, **settings))
    assert checked.status == 0
    assert ("daq: No watchdog" in checked.out) is not has_watchdog


def test_a_run_on_two_instruments_keeps_their_notes(tmp_path):
    sequence = write_toml(
        tmp_path / "s.toml", {"steps": [{"kind": "step", "code": "ercot", "element": "Q/V"}]}
    )
    bench = virtual_bench_file(tmp_path, separate_output=True, output_clock_error_ppm=-100)
    run = run_sequence(sequence, bench=bench, out=tmp_path / "run")
    assert run.result.verdict == "pass"
    assert list(json.loads((tmp_path / "run/run.json").read_bytes())["provenance"]["instrument_notes"]) == [
        "output"
    ]
    assert "No watchdog covers the analog outputs" in run.report.read_text(encoding="utf-8")


WITHOUT_GRPC = """
import sys
sys.modules.update(grpc=None, google=None)
from analysis.errors import InputError
from harness.benches.file import load_bench
from instruments.errors import BenchFault
import instruments.virtual.bench

daq = load_bench(sys.argv[1]).build().acquisition
try:
    daq.connect()
except BenchFault as fault:
    print(fault)
try:
    load_bench("virtual")
except InputError as error:
    print(error)
"""


def test_a_real_bench_needs_no_grpc_and_nothing_private(request):
    root = request.config.rootpath
    command = [sys.executable, "-c", WITHOUT_GRPC, root / "examples/benches/ametek-nidaq.toml"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert printed[0].startswith("the DAQ failed on connecting")
    assert printed[1].endswith('pip install ".[virtual]"')
    for path in root.glob("instruments/nidaq/*.py"):
        assert "nidaqmx._" not in path.read_text(encoding="utf-8")
