"""Controllers for the tests. Each library is built once in a session."""

import atexit
import functools
import runpy
import shutil
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import tomli_w

from controllers.time_domain.site import SiteCircuit

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_controller"
BUILD = runpy.run_path(str(EXAMPLE / "build.py"))
STEP_S, WEAK_GRID = 25e-6, SiteCircuit(0.0548 + 0.3288j)
AWKWARD_MAPPING = {
    "inputs": {
        **{"run": "run", "Va": "va kV", "Vb": "vb kV", "Vc": "vc kV", "Iadc": "-i 0.25 A"},
        **{"Pref": "p_ref pu", "Vref": "v_ref pu", "Vdc": "v_dc V"},
    },
    "outputs": {"duty": "duty", "pwm_enable": "enable"},
}
PLECS_MAPPING = {
    "sample_time_s": 100e-6,
    "inputs": {"u": ["v kV", "i kA", "run", "p_ref MW", "v_ref pu"]},
    "outputs": {"y": ["e kV", "record", "record"]},
    "parameters": {"p1": 3.0, "p2": 1e9},
}


@functools.cache
def _folder():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def built(kind):
    """The example as "library", "fmu", "fmu3" or "python"; or "awkward", "PLECS" or "IEC"."""
    if kind == "python":
        return f"{EXAMPLE / 'inverter.py'}:Inverter"
    if kind in ("library", "fmu", "fmu3"):
        return str(BUILD["build"](BUILD["NATIVE"] if kind == "library" else kind, _folder()))
    sources = Path(__file__).with_name("awkward_controller.c"), EXAMPLE / "inverter.c"
    library = _folder() / f"{kind.lower()}.{BUILD['NATIVE']}"
    return str(BUILD["compile_library"](library, *sources, f"-I{EXAMPLE}", f"-D{kind}", "-Wno-unused"))


def device_file(folder, kind, power_stage=(), **controller):
    """The example's file, with these changes. A value of None takes a key of the power stage away."""
    tables = tomllib.loads((EXAMPLE / "inverter.toml").read_text())
    own = {"awkward": AWKWARD_MAPPING, "PLECS": PLECS_MAPPING}.get(kind, {})
    tables["controller"] |= (
        {"file": controller.get("file") or built(kind), "parameters": {}} | own | controller
    )
    stage = tables["power_stage"] | dict(power_stage)
    tables["power_stage"] = {key: value for key, value in stage.items() if value is not None}
    path = folder / "device.toml"
    path.write_text(tomli_w.dumps(tables), encoding="utf-8")
    return path


def run(site, duration_s, circuit=WEAK_GRID, source_pu=1.0):
    """Whole cycles at 60 Hz, so that the source goes on from one call to the next."""
    turns = 60 * site.step_s * np.arange(round(duration_s / site.step_s))
    return site.advance(source_pu * np.exp(2j * np.pi * turns), circuit)


def power_pu(block, unit=0):
    """Over the last three cycles."""
    return np.mean((block.bus_pu * block.currents_pu[unit].conj())[-round(0.05 / STEP_S) :])
