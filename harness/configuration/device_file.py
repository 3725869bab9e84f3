"""Loads a converter: a built-in design, a TOML file of parameters, or a user's Python file."""

import cmath
import runpy
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from analysis.errors import InputError
from analysis.settings import Settings
from controllers.grid_following.model import GRID_FOLLOWING, GridFollowing
from controllers.linear.memory import refuse_memory
from controllers.model import Model
from controllers.models.current_source import GFL
from controllers.models.direct_voltage import DIRECT_VOLTAGE
from controllers.models.droop import DROOP
from controllers.models.grid_support import GFL_SUPPORT
from controllers.models.heavy_machine import HEAVY_VSM
from controllers.models.oscillator import DVOC
from controllers.models.outer_loops import with_outer_loops
from controllers.models.storage import STORAGE
from controllers.models.synchronous_machine import MACHINE
from controllers.models.virtual_admittance import VIRTUAL_ADMITTANCE
from controllers.models.virtual_machine import VSM
from controllers.sampled.device import ControllerDevice
from harness.configuration import builtin, toml_file
from harness.configuration.controller_file import ControllerDeviceFile, is_controller_file, load_controller
from instruments.virtual.protection import ProtectionSettings

Device = Model | GridFollowing
_FORMING = (DROOP, VSM, HEAVY_VSM, DVOC, VIRTUAL_ADMITTANCE, DIRECT_VOLTAGE, MACHINE, STORAGE)
MODELS: dict[str, Device] = {model.name: model for model in (*_FORMING, GFL, GFL_SUPPORT, GRID_FOLLOWING)}


class DeviceFile(Settings):
    description: str = ""
    # One of MODELS, or a Python file beside this one.
    model: str
    parameters: dict[str, float] = Field(default_factory=dict)
    outer_loops: dict[str, float] = Field(default_factory=dict)
    protection: ProtectionSettings = ProtectionSettings()


def load_device(name_or_path: str | Path, beside: Path = Path()) -> Device | ControllerDevice:
    path = builtin.find("devices", name_or_path, beside)
    return load_controller(path) if is_controller_file(path) else load_equations(path)


def load_equations(name_or_path: str | Path, beside: Path = Path()) -> Device:
    """A device that can be linearised."""
    path = builtin.find("devices", name_or_path, beside)
    if is_controller_file(path):
        raise InputError(
            f"{name_or_path} is a controller, and has no equations to linearise. Scan it with `gridbench run "
            f"stability --bench simulation --device {name_or_path}`, and give that run to `gridbench nyquist`"
        )
    if path.suffix.lower() == ".py":
        return _from_python(path)
    file = toml_file.load(DeviceFile, path)
    if file.model.lower().endswith(".py"):
        device: Device = _from_python(path.parent / file.model)
    elif (name := file.model.strip().lower()) in MODELS:
        device = MODELS[name]
    else:
        remedy = toml_file.suggestion(name, [*MODELS, "controller"])
        raise InputError(f"{path}: model: there is no {file.model!r}. {remedy}")
    try:
        if file.outer_loops:
            if not isinstance(device, Model):
                raise InputError("a sampled-data model takes no [outer_loops]")
            device = with_outer_loops(device, **file.outer_loops)
            with _blaming(path):
                _try_out(device)
        return replace(device.with_parameters(**file.parameters), name=path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def load_protection(path: Path) -> ProtectionSettings:
    if is_controller_file(path):
        return toml_file.load(ControllerDeviceFile, path).protection
    return (
        ProtectionSettings() if path.suffix.lower() == ".py" else toml_file.load(DeviceFile, path).protection
    )


def device_inputs(path: Path) -> dict[str, bytes]:
    """The device's file and any Python file that it names, by the names under which a run keeps them."""
    inputs = {f"device{path.suffix.lower()}": path.read_bytes()}
    if is_controller_file(path):
        return inputs  # Its code may be secret, so a run keeps only its digest.
    if path.suffix.lower() != ".py" and (model := toml_file.load(DeviceFile, path).model).lower().endswith(
        ".py"
    ):
        inputs["model.py"] = (path.parent / model).read_bytes()
    return inputs


def load_model(name_or_path: str | Path, beside: Path = Path()) -> Model:
    """A device in continuous time, which can join any grid or network."""
    device = load_equations(name_or_path, beside)
    if not isinstance(device, Model):
        raise InputError(
            f"{name_or_path} is a sampled-data model with a grid of its own. For a grid-following device "
            "here, use gfl-typical"
        )
    return device


def _from_python(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with _blaming(path):
        model = _model_in(path)
        _try_out(model)
        refuse_memory(model, _model_in(path))
    return model


def _model_in(path: Path) -> Model:
    with chdir(Path.cwd()):
        names = runpy.run_path(str(path), run_name="gridbench_user_model")
    models = [value for value in names.values() if isinstance(value, Model)]
    model = names.get("MODEL", models[0] if len(models) == 1 else None)
    if not isinstance(model, Model):
        raise InputError("it must define MODEL = Model(name, states, parameters, equations, initial)")
    return model


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Whatever a user's code raises becomes one line, with the place in their file."""
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error


def _try_out(model: Model) -> None:
    """Runs the model once at no load, to catch the slips that would otherwise give wrong modes."""
    if isinstance(model.states, str) or len({*model.states, "i_d", "i_q"}) != len(model.states) + 2:
        raise InputError("the states must be a tuple of distinct names, other than i_d and i_q")
    voltage = cmath.rect(1, 1)
    start = model.initial(voltage, model.parameters)
    if np.shape(start) != (len(model.states),) or np.iscomplexobj(start):
        raise InputError(f"initial() must return {len(model.states)} real numbers, one for each state")
    x, dx = np.array(start, dtype=float), np.full(len(start), np.nan)
    inner = model.equations(x, 0j, model.parameters, dx)
    if unset := [name for name, slope in zip(model.states, dx, strict=True) if not np.isfinite(slope)]:
        raise InputError(f"equations() sets no finite derivative in dx for {', '.join(unset)}")
    if not np.array_equal(x, start):
        raise InputError("equations() must not change x")
    if not isinstance(inner, complex):
        raise InputError(f"equations() must return the voltage as a complex number, not {inner!r}")
    if not abs(cmath.phase(inner / voltage)) < 0.5:
        raise InputError(
            "from the states of initial(v, p), equations() must return a voltage in step with v, "
            "in the grid's frame"
        )
