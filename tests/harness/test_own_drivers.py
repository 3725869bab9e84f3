"""A driver from a file beside the bench file."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.signals.frames import space_vector
from analysis.stimuli.stimulus import Stimulus
from harness.benches.file import load_bench
from harness.benches.lock import locked
from harness.configuration import toml_file
from instruments.optional import repertoire_of
from sequences.live.shutdown import shut_down
from tests.support.served_bench import QUICK_SCAN, served_bench, wait_for, write_toml

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_driver"
SOURCE = (EXAMPLE / "lab_drivers.py").read_text(encoding="utf-8")


def use_relay(served, changes="pass"):
    """Puts a subclass of the example's relay in front of the served contactor."""
    folder = served.file.parent / "Our Drivers"
    folder.mkdir(exist_ok=True)
    (folder / "Lab.py").write_text(f"{SOURCE}\nclass OurRelay(Relay):\n    {changes}\n", encoding="utf-8")
    table = toml_file.read_table(served.file)
    relay = {"host": "127.0.0.1", "port": served.bench.scpi["contactor"].server.port, "timeout_s": 3}
    table["instruments"]["contactor"] = {"driver": "Our Drivers/Lab.py:OurRelay", **relay}
    write_toml(served.file, table)
    return folder / "Lab.py"


@pytest.fixture
def served(tmp_path):
    (tmp_path / "lab").mkdir()
    with served_bench(tmp_path / "lab") as served:
        yield served


def test_a_run_keeps_the_driver_and_does_not_resume_with_another(cli, served, tmp_path):
    driver = use_relay(served)
    run = ["run", write_toml(tmp_path / "quick.toml", {"steps": [QUICK_SCAN]}), "--out", "run"]
    run += ["--bench", "lab/bench.toml"]
    assert cli(*run).status == 0
    assert (tmp_path / "run/inputs/driver-1-Lab.py").read_bytes() == driver.read_bytes()
    assert cli(*run, "--resume").status == 0
    use_relay(served, "changed = True")
    assert "the bench has changed" in cli(*run, "--resume").err


def test_the_guardian_uses_a_driver_that_prints_after_the_runner_changed_folder(served, tmp_path):
    use_relay(
        served,
        "def __init__(self, *given): print('made'); super().__init__(*given)\n"
        "    def set_closed(self, closed): print('switch', flush=True); super().set_closed(closed)",
    )
    script = (
        "import os; from harness.benches import file, live, opening; from harness.storage import recorder\n"
        "definition = file.load_bench('lab/bench.toml'); os.chdir('lab/Our Drivers')\n"
        "with opening.open_bench(definition, 'a test', guarded=True) as opened:\n"
        "    with live.live(opened, recorder.FolderRecorder(), print):\n"
        "        opened.bench.contactor.set_closed(True); print('closed', flush=True); os._exit(9)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 9, done.stderr
    assert "The bench is off" in done.stderr
    wait_for(lambda: served.state().is_off, 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Relay:", "class relay:", "no class 'Relay'; its classes are RelaySettings, relay"),
        ("class Relay:", "class Relay", r"lab_drivers.py, line \d+: SyntaxError"),
        ("import socket", "raise SystemExit(3)", "line 3: SystemExit"),
        ("import socket", "import helper", "cannot import the files beside it"),
        ("settings_type = RelaySettings", "", "needs a settings_type"),
        ("needs_operator = False", "", "needs needs_operator"),
        ('{"contactor"}', '"contactor"', "roles must be a set of some of source"),
        ('{"contactor"}', '{"contactor", "device"}', "lacks reactive_kind, .*which the device role needs"),
        ("def is_closed", "def closed", "Relay lacks is_closed, which the contactor role needs"),
        ("def close(", "def shut(", "lacks close, which every driver needs"),
        ("set_closed(self, closed)", "set_closed(self)", r"takes \(self, closed\)"),
        ("def set_closed", "async def set_closed", "plain method"),
        ('{settings.port}",)', '{settings.port}")', "resources must be a tuple"),
        ("settings.host.lower()", "settings.hots", r"line \d+: AttributeError"),
    ],
)
def test_a_mistake_in_the_class_is_named_before_any_connection(tmp_path, old, new, message):
    shutil.copy(EXAMPLE / "bench.toml", tmp_path)
    (tmp_path / "helper.py").touch()
    (tmp_path / "lab_drivers.py").write_text(SOURCE.replace(old, new, 1), encoding="utf-8")
    with pytest.raises(InputError, match=rf"bench.toml: instruments\.\w+.*{message}"):
        load_bench(tmp_path / "bench.toml").build()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"instruments.card.driver: .*lab_drivers.py: No such file"):
        load_bench(Path(shutil.copy(EXAMPLE / "bench.toml", tmp_path))).build()


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ("def close(self): raise SystemExit", None),
        ("def set_closed(self, closed): super().set_closed(closed); 1 / 0", None),
        (
            "def set_closed(self, closed): raise SystemExit",
            r"OurRelay.set_closed: .*Lab.py, line \d+: SystemExit",
        ),
        ("def is_closed(self): pass", "returned None, not True or False"),
    ],
)
def test_a_driver_that_goes_wrong_does_not_break_the_shutdown(served, changes, problem):
    use_relay(served, changes)
    plant, bench = served.bench.plant, load_bench(served.file).build()
    with plant.lock:
        plant.set_relay(True), plant.set_contactor(True), plant.device.set_running(True)
    problems = shut_down(bench)
    bench.close()
    assert (plant.relay_closed, plant.device.running) == (False, False)
    assert [bool(re.search(problem, each)) for each in problems] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("changes", "options", "problem"),
    [
        ("pass", ["--switch-on"], None),
        ("def set_closed(self, closed): assert not closed; super().set_closed(closed)", [], None),
        ("def __init__(self, *given): super().__init__(*given); self.connect()", [], "connection was opened"),
        (
            "def connect(self): self.link = 1; return 'relay'\n    def set_closed(self, closed): self.link",
            ["--switch-on"],
            "AttributeError",
        ),
        ("def set_closed(self, closed): pass", ["--switch-on"], "is_closed is false after set_closed(True)"),
        ("pass", ["--unplugged"], "succeeded"),
    ],
)
def test_the_conformance_checks_find_a_broken_promise(cli, served, changes, options, problem):
    use_relay(served, changes)
    outcome = cli("bench", "conform", "--bench", served.file, "--instrument", "contactor", "--json", *options)
    problems = [finding["problem"] for finding in outcome.json["findings"] if finding["problem"]]
    assert outcome.status == bool(problem)
    assert [problem in each for each in problems] == [True] * bool(problem)
    assert served.state().is_off
    assert served.state().relay_opened_monotonic_s is None


def test_the_conformance_checks_leave_a_bench_that_is_in_use_alone(cli, served):
    with locked(load_bench(served.file).build().resources, "a run"):
        assert "in use" in cli("bench", "conform", "--bench", served.file).err
    served.bench.plant.set_contactor(True)
    assert "bench safe" in cli("bench", "conform", "--bench", served.file).err


OUTPUT_ONLY = """
from instruments.nidaq.driver import NiDaq

class Generator:
    settings_type, needs_operator, roles = NiDaq.settings_type, False, {"waveform"}

    def __init__(self, *given):
        card = NiDaq(*given)
        for name in "resources connect close open_output samples_wanted write_output zero_output".split():
            setattr(self, name, getattr(card, name))
"""


def test_an_output_with_no_play_drives_the_bench(cli, tmp_path):
    (tmp_path / "generator.py").write_text(OUTPUT_ONLY, encoding="utf-8")
    with served_bench(tmp_path, separate_output=True) as served:
        table = toml_file.read_table(served.file)
        (output,) = (each for each in table["instruments"].values() if "outputs" in each)
        output["driver"] = "generator.py:Generator"
        outcome = cli("bench", "conform", "--switch-on", "--bench", write_toml(served.file, table))
        assert outcome.status == 0, outcome
        assert "plays a waveform that the sensors confirm: PASS" in outcome.out

    (tmp_path / "generator.py").write_text(OUTPUT_ONLY.replace(" samples_wanted", ""), encoding="utf-8")
    assert "lacks samples_wanted" in cli("bench", "conform", "--bench", served.file).err


def test_a_driver_plays_only_the_programs_that_it_declares(tmp_path):
    assert repertoire_of(load_bench(EXAMPLE / "bench.toml").build().waveform).unbalance
    (tmp_path / "bench.toml").write_bytes((EXAMPLE / "bench.toml").read_bytes())

    def waveform_with(declaration):
        changed = SOURCE.replace("    repertoire = ", f"    {declaration}  # ")
        (tmp_path / "lab_drivers.py").write_text(changed, encoding="utf-8")
        return load_bench(tmp_path / "bench.toml").build().waveform

    assert not repertoire_of(waveform_with("pass")).programs
    with pytest.raises(InputError, match=r"repertoire must be a harness\.Repertoire"):
        waveform_with("repertoire = True")


def test_the_example_card_plays_a_jump_at_the_sample_that_it_names():
    bench = load_bench(EXAMPLE / "bench.toml").build()
    stream = bench.acquisition.start_stream(with_waveform=True)
    (first,) = bench.waveform.play(Stimulus(voltage_pu=0.9, fade_s=0))
    volts = np.vstack([bench.acquisition.read_block().raw for _ in range(5)]) * stream.scale
    bench.close()
    count = np.arange(len(volts))
    expected_v = 0.9 * 400 * (2 / 3) ** 0.5 * np.exp(2j * np.pi * 60 * count / 10_000) * (count >= first)
    assert space_vector(volts[:, :3]) == pytest.approx(expected_v)
