"""A user's controller, from its device file to its child process."""

import contextlib
import json
import re
import struct
import subprocess
import sys
import time
import tomllib
import zipfile

import numpy as np
import psutil
import pytest

from analysis.errors import InputError
from controllers.time_domain.site import SiteCircuit
from harness import read_log
from harness.benches.controller_site import ControllerSite
from harness.benches.file import load_bench
from harness.benches.serving import restart_failed_controller, serving
from harness.configuration.device_file import load_device
from tests.support.own_controllers import (
    AWKWARD_MAPPING,
    EXAMPLE,
    PLECS_MAPPING,
    STEP_S,
    WEAK_GRID,
    built,
    device_file,
    power_pu,
    run,
)
from tests.support.platforms import needs_compiler

INPUTS = {"V": "v kV", "I": "i kA", "Enable": "run", "Pset": "p_ref MW", "Vset": "v_ref pu"}
FAILING = """
import os, time
class Failing:
    sample_time_s, inputs, outputs = 1e-3, {{"t": 1}}, {{"E": 3}}
    def step(self, t):
        print("noise")
        if t > 0.0705:
            {}
        return {{"E": [0, 0, 0]}}
"""


@contextlib.contextmanager
def dispatched(path, *powers_pu):
    with ControllerSite(load_device(path), STEP_S, 0.5 if powers_pu[1:] else None) as site:
        for unit, p_pu in zip(site.units, powers_pu, strict=True):
            unit.set_references(p_pu, 1.0)
        yield site


def failing_file(folder, line, **controller):
    (folder / "failing.py").write_text(FAILING.format(line))
    return device_file(folder, "", file="failing.py", inputs={"t": "time s"}, **controller)


def refusal(path):
    with pytest.raises(InputError) as refused:
        load_device(path)
    assert "\n" not in str(refused.value)
    return str(refused.value)


@needs_compiler
def test_every_interface_gives_the_same_waveforms(tmp_path):
    pytest.importorskip("fmpy")
    currents = {}
    for kind in ("library", "fmu", "fmu3", "PLECS", "python", "awkward"):
        with dispatched(device_file(tmp_path, kind), 0.5) as site:
            blocks = [run(site, 0.3), run(site, 0.1, source_pu=0.4j)]
        currents[kind] = np.concatenate([block.currents_pu[0] for block in blocks])
    assert abs(currents["library"]).max() > 1.4
    for kind, current in currents.items():
        # The awkward one reads its currents in counts.
        assert abs(current - currents["library"]).max() < (1e-3 if kind == "awkward" else 1e-9), kind


@needs_compiler
@pytest.mark.parametrize("kind", ["fmu", "fmu3"])
def test_the_examples_fmu_runs_in_another_tool(tmp_path, kind):
    fmpy = pytest.importorskip("fmpy")
    rows = fmpy.simulate_fmu(
        built(kind), stop_time=1e-3, output_interval=1e-4, output=["Freq"], validate=False
    )
    assert rows["Freq"][-1] == pytest.approx(60)


@needs_compiler
def test_two_units_of_a_library_with_globals_keep_their_own_states(tmp_path):
    both = ("running", "running")
    with dispatched(device_file(tmp_path, "awkward"), 0.5, -0.2) as site:
        block = run(site, 3, WEAK_GRID._replace(units=both))
        assert [power_pu(block, k).real for k in (0, 1)] == pytest.approx([0.5, -0.2], abs=0.003)
        island = run(site, 4, SiteCircuit(None, both, 1.4 + 0.2j))
    rises_pu = np.array([power_pu(island, k).real for k in (0, 1)]) - [0.5, -0.2]
    speed_pu = np.angle(island.bus_pu[-1] / island.bus_pu[-2001]) / (120 * np.pi * 0.05)
    assert rises_pu == pytest.approx([-speed_pu / 0.05] * 2, abs=0.003)
    assert rises_pu[0] > 0.1


@needs_compiler
def test_it_starts_when_its_terminals_are_live_and_can_block_its_own_bridge(tmp_path):
    with dispatched(device_file(tmp_path, "awkward", parameters={"BlocksAfter": 0.15}), 0.5) as site:
        run(site, 0.1, source_pu=0.1)
        assert not len(site.take_monitors())
        current = run(site, 0.2).currents_pu[0]
        time_s, minus_five, own_time_s = site.take_monitors().T
    assert np.flatnonzero(current)[[0, -1]] * STEP_S == pytest.approx([0.05, 0.15], abs=3e-4)
    assert time_s - own_time_s == pytest.approx(0.1, abs=2e-4)
    assert set(minus_five) == {-5}


@needs_compiler
@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (1, r"crashed \(.*(Segmentation fault|access violation).*last printed 'about to fail'"),
        (2, r"hung: .* timeout_s of 1 s"),
        (3, "gave NaN for duty"),
        (4, "reported an error: over-current"),
        (5, r"crashed \(it ended its process with status 0"),
        (6, "reported an error: over-current"),
    ],
)
def test_a_library_that_fails_is_ended_and_the_time_is_told(tmp_path, capfd, fault, told):
    with dispatched(device_file(tmp_path, "awkward", parameters={"Fault": fault}, timeout_s=1), 0.5) as site:
        run(site, 0.25)
        site.units[0].set_references(0.8, 1.0)
        assert not run(site, 0.1).currents_pu[0].any()
        assert re.match(f"at 0.25000 s of simulated time, the controller {told}", site.failure)
        assert not psutil.pid_exists(site.pid)
    assert capfd.readouterr() == ("", "")


@needs_compiler
def test_a_plecs_blocks_own_error_is_told(tmp_path):
    with dispatched(device_file(tmp_path, "PLECS", parameters={"p1": 3, "p2": 0.05}), 0.0) as site:
        run(site, 0.1)
    assert re.match(r"at 0.050\d+ s .* reported an error: the licence has run out", site.failure)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("1 / 0", r"reported an error: ZeroDivisionError: division by zero \(line 8\)"),
        ("return {'E': [0, 0]}", "reported an error: step must return 3 real number"),
        ("os._exit(3)", "crashed .* status 3.* last printed 'noise'"),
    ],
)
def test_a_class_that_fails(tmp_path, capfd, line, told):
    with dispatched(failing_file(tmp_path, line), 0.0) as site:
        run(site, 0.1)
    # With no `run` it starts at the peak of phase a, and this source first comes to that after a cycle.
    assert re.match(rf"at 0.08800 s of simulated time, the controller {told}", site.failure)
    assert capfd.readouterr() == ("", "")


def test_a_served_controller_that_fails_stops_the_device_and_can_start_again(tmp_path):
    definition = load_bench("virtual-controller", str(failing_file(tmp_path, "1 / 0")))
    with serving(definition, tmp_path / "served.toml") as stand_ins:
        site, device = definition.controller, stand_ins.plant.device
        assert restart_failed_controller(definition, stand_ins) is None
        device.set_running(True)
        run(site, 0.1)
        assert "ZeroDivisionError" in restart_failed_controller(definition, stand_ins)
        assert (device.running, site.failure, psutil.pid_exists(site.pid)) == (False, None, True)


def test_a_controller_that_is_slow_to_start_is_given_its_time(tmp_path):
    with dispatched(device_file(tmp_path, "python", start_delay_s=0.15), 0.5) as site:
        assert np.flatnonzero(run(site, 0.2).currents_pu[0])[0] * STEP_S == pytest.approx(0.15, abs=3e-4)


def test_a_child_that_is_stuck_does_not_outlive_its_parent(tmp_path):
    # This power holds the interpreter's lock, so no thread of the child's own could end it.
    path = failing_file(tmp_path, "open('stuck', 'w').close(); 7 ** (10**10)", timeout_s=600)
    program = (
        "import os, sys; from tests.harness.test_own_controller import dispatched, run\n"
        "with dispatched(sys.argv[1], 0) as site: print(os.getpid(), site.pid, flush=True); run(site, 0.1)"
    )
    command = [sys.executable, "-c", program, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=EXAMPLE.parents[1]) as started:
        parent, child = (psutil.Process(int(pid)) for pid in started.stdout.readline().split())
        while not (tmp_path / "stuck").exists() and child.is_running():
            time.sleep(0.02)
        parent.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline_s = time.monotonic() + 10
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline_s:
                child.kill()
                pytest.fail("the child lives on")
            time.sleep(0.02)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        (
            {"inputs": INPUTS | {"Vsett": 1}},
            "inputs.Vsett: the controller has no such input. Did you mean Vset",
        ),
        ({"inputs": INPUTS | {"Pset": "pref MW"}}, "there is no signal 'pref'. Did you mean p_ref"),
        ({"inputs": INPUTS | {"V": "va kV"}}, "inputs.V: it has a width of 3, and 'va kV' has 1"),
        ({"inputs": INPUTS | {"V": "v kA"}}, "kA does not fit v. Choose from: V, kV"),
        ({"inputs": INPUTS | {"Pset": "p_ref mW"}}, "mW does not fit p_ref"),
        ({"inputs": INPUTS | {"V": "v"}}, "v needs the controller's unit"),
        ({"inputs": INPUTS | {"Vset": "1,0"}}, "write a constant with no quotes"),
        ({"inputs": {"V": "v kV"}}, "I has no mapping"),
        ({"outputs": {"E": ["ea kV", "eb kV", "eb kV"]}}, "map each of the bridge's three phases once"),
        ({"outputs": {"E": "m"}, "power_stage": {"dc_voltage_v": None}}, "m needs power_stage.dc_voltage_v"),
        (
            {"parameters": {"Drop": 1}},
            "parameters.Drop: the controller has no such parameter. Did you mean Droop",
        ),
        ({"parameters": {"H": "2"}}, "parameters.H: should be a number"),
        ({"sample_time_s": 5e-5}, "sample_time_s: the controller is built for 0.0001 s"),
        ({"power_stage": {"rd_pu": 0.1}}, "rd_pu needs bc_pu"),
        ({"file": "nowhere.so"}, "nowhere.so: no such file"),
    ],
)
def test_a_slip_in_the_device_file_gets_one_line(tmp_path, changes, told):
    assert told in refusal(device_file(tmp_path, "python", **changes))


@needs_compiler
@pytest.mark.parametrize(
    ("kind", "changes", "told"),
    [
        ("IEC", {}, "iec.* is an IEC 61400-27 library"),
        ("awkward", {"parameters": {"Label": "x"}}, "Model_CheckParameters: that label is not allowed"),
        ("awkward", {"parameters": {"Label": "crash"}}, "when it was loaded, the controller crashed"),
        ("awkward", {"parameters": {"Fault": 1.5}}, "should be a whole number"),
        ("awkward", {"inputs": AWKWARD_MAPPING["inputs"] | {"run": 300}}, "from -128 to 127, not 300"),
        ("library", {"parameters": {"H": 50}}, "50 is above the controller's maximum of 20"),
        ("PLECS", {"parameters": {"p1": 3}}, "give p2, which it has no default for"),
    ],
)
def test_what_a_library_cannot_take_gets_one_line(tmp_path, kind, changes, told):
    assert re.search(told, refusal(device_file(tmp_path, kind, **changes)))


def test_a_misspelt_model_is_named(tmp_path):
    path = device_file(tmp_path, "python")
    path.write_text(path.read_text().replace('"controller"', '"controler"'))
    assert "Did you mean controller?" in refusal(path)


def pe_header(machine):
    return b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0" + struct.pack("<H", machine)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (pe_header(0x14C), "built for Windows on 32-bit x86, and this PC needs"),
        (b"\x7fELF\1".ljust(18, b"\0") + b"\3", "built for Linux on 32-bit x86"),
        (b"\xcf\xfa\xed\xfe", "built for macOS"),
        (b"int main;", "not a compiled library"),
    ],
)
def test_a_binary_for_another_machine_is_named(tmp_path, content, told):
    (tmp_path / "other.dll").write_bytes(content)
    assert told in refusal(device_file(tmp_path, "", file="other.dll"))


def test_an_fmu_for_another_machine_is_named(tmp_path):
    pytest.importorskip("fmpy")
    with zipfile.ZipFile(tmp_path / "other.fmu", "w") as archive:
        head = '<fmiModelDescription fmiVersion="2.0" modelName="x" guid="x">'
        body = '<CoSimulation modelIdentifier="x"/><ModelVariables/>'
        archive.writestr(
            "modelDescription.xml",
            f"{head}{body}</fmiModelDescription>",
        )
        archive.writestr("binaries/win32/x.dll", "")
    assert "it has binaries for win32, and this PC needs" in refusal(
        device_file(tmp_path, "", file="other.fmu")
    )


@needs_compiler
def test_what_a_library_changes_or_mislabels_is_remarked(tmp_path):
    assert load_device(device_file(tmp_path, "awkward", parameters={"Gain": 500})).remarks == (
        "It declares Vdc in kV, and the device file says V.",
        "Gain is too high for the time step",
        "It changed Gain from 500 to 100.",
    )


@pytest.mark.parametrize(
    "kind", [*(pytest.param(k, marks=needs_compiler) for k in ("library", "fmu")), "python"]
)
def test_init_writes_a_file_that_loads(cli, tmp_path, kind):
    listed = cli("init", "--controller", built(kind), "lab")
    assert re.search(r"Pset +width 1 +MW", listed.out)
    assert re.search(r"Droop +0.05", listed.out)
    device = load_device(tmp_path / "lab" / "inverter.toml")
    assert (device.table.inputs, device.table.outputs) == (INPUTS, {"E": "e kV"})
    assert (tmp_path / "lab" / "inverter.toml").read_text().count("GUESS") > 10
    assert "nothing is overwritten" in cli("init", "--controller", built(kind), "lab").err


@needs_compiler
def test_init_guesses_single_phases_and_sees_through_a_wrong_unit(cli, tmp_path):
    assert cli("init", "--controller", built("awkward"), "--json").json["controller"]["name"] == "Awkward"
    tables = tomllib.loads((tmp_path / "awkward.toml").read_text())
    assert tables["controller"]["inputs"] == AWKWARD_MAPPING["inputs"] | {"Iadc": "i pu", "Vdc": "v_dc kV"}
    assert tables["controller"]["outputs"] == AWKWARD_MAPPING["outputs"]
    assert tables["power_stage"]["dc_voltage_v"] == 1400
    assert cli("init", "--controller", built("PLECS")).status == 0
    assert tomllib.loads((tmp_path / "plecs.toml").read_text())["controller"].keys() > PLECS_MAPPING.keys()


@pytest.mark.parametrize("command", [("modes",), ("nyquist", "--scr", 3)])
def test_the_stability_tools_say_to_scan_it(cli, tmp_path, command):
    refused = cli(command[0], device_file(tmp_path, "python"), *command[1:])
    assert refused.status == 2
    assert "Scan it with `gridbench run stability" in refused.err


@needs_compiler
@pytest.mark.parametrize(("bench", "above_pu"), [("virtual", 0.6), ("virtual", -1.0), ("simulation", 0.6)])
def test_a_crash_fails_its_step_and_the_run_goes_on(cli, tmp_path, bench, above_pu):
    path = device_file(tmp_path, "awkward", parameters={"Fault": 1, "Above": above_pu})
    (tmp_path / "own.py").write_text("def look(rig):\n    rig.check('alive', 1, at_least=1)\n")
    step = '[[steps]]\nkind = "python"\nfunction = "own.py:look"\nname = "at {0}"\np_pu = {0}\n'
    (tmp_path / "two.toml").write_text(step.format(0.8) + step.format(0.3))
    done = cli("run", "two.toml", "--bench", bench, "--device", path, "--out", "run")
    assert done.status == 1
    result = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))
    first, second = (step["checks"] for step in result["steps"])
    assert first[0]["verdict"] == "fail"
    assert re.search(r"at \d+\.\d+ s of simulated time, the controller crashed", first[0]["reason"])
    assert second[0]["verdict"] == ("pass" if above_pu > 0 else "fail")
    provenance = json.loads((tmp_path / "run" / "run.json").read_text())["provenance"]
    assert provenance["rating"]["s_base_va"] == 2e6
    for page in (json.dumps(provenance), (tmp_path / "run" / "report.html").read_text(encoding="utf-8")):
        assert load_device(path).identity in page
    if above_pu > 0:
        assert set(read_log(next((tmp_path / "run").glob("captures/002*/*controller*")))["minus_five"]) == {
            -5
        }
    assert cli("verify", "run").status == 0
    assert not [each for each in psutil.Process().children() if "harness.system.child" in each.cmdline()]
