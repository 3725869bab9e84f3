"""Controllers that would give a wrong result with no error, or leave something behind."""

import contextlib
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

from controllers.sampled.description import ControllerPort, Description
from controllers.sampled.guesses import guess_inputs
from controllers.sampled.interfaces.native import load_library
from tests.harness.test_own_controller import dispatched, failing_file, refusal
from tests.support.own_controllers import BUILD, WEAK_GRID, built, device_file, run
from tests.support.platforms import needs_compiler

DIP = """
name = "own"
source = "A test"
[[requirements]]
kind = "dip"
p_pu = 0.0
fault = "three-phase"
voltage_pu = 0.5
duration_s = 0.5
"""
# It blocks its bridge in a dip, and after that for `pause_s`.
BLOCKING = """
class Blocking:
    sample_time_s, inputs, outputs = 5e-4, {"V": 3, "t": 1}, {"E": 3, "on": 1}
    def __init__(self, pause_s=0.0, start_s=0.05):
        self.pause_s, self.start_s, self.resumes_s = pause_s, start_s, start_s
    def step(self, V, t):
        if t > self.start_s and V @ V < 0.8:
            self.resumes_s = t + self.pause_s
        # A turn of 1.5 samples ahead makes up for the delay.
        ahead = (V[[2, 0, 1]] - V[[1, 2, 0]]) / 3**0.5
        return {"E": 0.96029 * V + 0.27899 * ahead, "on": t > self.resumes_s}
"""
COUNTING = """
from firmware import state
import config
class Counting:
    sample_time_s, inputs, outputs = 1e-3, {"run": 1}, {"E": 3, "calls": 1}
    def step(self, run):
        state.calls += config.STEP
        return {"E": [0, 0, 0], "calls": state.calls}
"""
# As g++ declares a static variable of an inline function, or of a template.
UNIQUE = r"""
__asm__(".data\n.globl calls\n.type calls, @gnu_unique_object\n.size calls, 4\ncalls: .long 0\n.text");
extern int calls;
int count(void) { return ++calls; }
"""


@pytest.mark.parametrize(
    ("parameters", "status", "told"),
    [
        ({"pause_s": 0.1, "start_s": 2.5}, 0, "trips (time): PASS"),
        ({"pause_s": 1e9}, 1, "trips (time): FAIL"),
        ({"start_s": 1e9}, 1, "it did not start"),
    ],
)
def test_an_idle_controller_passes_a_dip_only_if_its_bridge_runs(cli, tmp_path, parameters, status, told):
    (tmp_path / "blocking.py").write_text(BLOCKING)
    (tmp_path / "own.toml").write_text(DIP)
    (tmp_path / "dip.toml").write_text('[[steps]]\nkind = "dip"\ncode = "own.toml"\n')
    mapping = {"inputs": {"V": "v pu", "t": "time s"}, "outputs": {"E": "e pu", "on": "enable"}}
    stage = {"xf_pu": 1.0, "rf_pu": 1.0}
    path = device_file(tmp_path, "", stage, file="blocking.py", parameters=parameters, **mapping)
    done = cli("run", "dip.toml", "--bench", "simulation", "--device", path, "--out", "run")
    assert told in done.out
    assert done.status == status


def test_a_controller_that_trips_on_the_way_to_its_dispatch_fails_soon(cli, tmp_path):
    (tmp_path / "blocking.py").write_text(BLOCKING.replace("t > self.resumes_s}", "0.05 < t < 1.0}"))
    mapping = {"inputs": {"V": "v pu", "t": "time s"}, "outputs": {"E": "e pu", "on": "enable"}}
    path = device_file(tmp_path, "", {"xf_pu": 1.0, "rf_pu": 1.0}, file="blocking.py", **mapping)
    (tmp_path / "scan.toml").write_text('[[steps]]\nkind = "scan"\np_pu = 0.5\n')
    done = cli("run", "scan.toml", "--bench", "simulation", "--device", path, "--out", "run", "--json")
    assert (done.status, "the device has stopped" in done.out) == (1, True)
    assert done.json["bench_time_s"] < 5


def test_a_filter_s_capacitor_is_empty_after_a_shutdown(cli, tmp_path):
    path = device_file(tmp_path, "python", {"bc_pu": 0.05, "rd_pu": 0.5, "xc_pu": 0.05, "rc_pu": 0.005})
    (tmp_path / "own.py").write_text("def look(rig):\n    rig.check('alive', 1, at_least=1)\n")
    (tmp_path / "look.toml").write_text('[[steps]]\nkind = "python"\nfunction = "own.py:look"\n')
    done = cli("run", "look.toml", "--bench", "virtual", "--device", path, "--out", "run")
    assert (done.status, "STILL BE LIVE" in done.err) == (0, False)


def test_two_units_of_a_class_do_not_share_the_modules_beside_it(tmp_path):
    (tmp_path / "firmware").mkdir()
    (tmp_path / "firmware" / "state.py").write_text("calls = 0")
    (tmp_path / "config.py").write_text("STEP = 1")
    (tmp_path / "counting.py").write_text(COUNTING)
    with dispatched(device_file(tmp_path, "", file="counting.py", inputs={"run": "run"}), 0, 0) as site:
        run(site, 0.1, WEAK_GRID._replace(units=("blocked", "blocked")))
        _, calls = site.take_monitors().T
    assert calls.tolist() == list(range(1, len(calls) + 1))
    assert len(calls) > 90


@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has unique symbols")
def test_two_copies_of_a_cpp_library_do_not_share_its_static_variables(tmp_path):
    (tmp_path / "unique.c").write_text(UNIQUE)
    path = BUILD["compile_library"](tmp_path / "unique.so", tmp_path / "unique.c")
    content = path.read_bytes()
    (scratch := tmp_path / "scratch").mkdir()
    assert [load_library(path, scratch).count() for _ in range(3)] == [1, 1, 1]
    assert path.read_bytes() == content


@needs_compiler
def test_a_second_unit_starts_after_the_library_was_built_again(tmp_path):
    library = Path(shutil.copy(built("awkward"), tmp_path))
    with dispatched(device_file(tmp_path, "awkward", file=library.name), 0.5, 0.5) as site:
        library.write_bytes(b"")
        run(site, 0.1, WEAK_GRID._replace(units=("running", "apart")))
        run(site, 0.1, WEAK_GRID._replace(units=("running", "running")))
    assert site.failure is None


@pytest.mark.skipif(sys.platform == "win32", reason="there, it ends with gridbench")
def test_a_process_that_the_controller_starts_ends_with_it(tmp_path):
    line = "open('pid', 'w').write(str(os.spawnlp(os.P_NOWAIT, 'sleep', 'sleep', '20'))); 1 / 0"
    with dispatched(failing_file(tmp_path, line), 0.0) as site:
        run(site, 0.1)
    with contextlib.suppress(psutil.NoSuchProcess):
        helper, deadline_s = psutil.Process(int((tmp_path / "pid").read_text())), time.monotonic() + 5
        while helper.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline_s
            time.sleep(0.02)


@pytest.mark.parametrize(
    ("unit", "mapped"), [("0.1 A", "i 0.1 A"), ("0.25A", "i 0.25 A"), ("mA", "i 0.001 A"), ("kA", "i kA")]
)
def test_init_takes_the_size_of_a_count_from_the_declared_unit(unit, mapped):
    description = Description("", "", "", None, (ControllerPort("I", 3, unit),), (), ())
    assert guess_inputs(description) == {"I": mapped}


def test_a_dc_link_in_kilovolts_is_refused(tmp_path):
    assert "dc_voltage_v: 1.2 V is too low" in refusal(device_file(tmp_path, "python", {"dc_voltage_v": 1.2}))
