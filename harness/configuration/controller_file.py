"""Loads a device file with `model = "controller"`. The controller is opened only in a child process."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from controllers.sampled.description import ControllerFailed, Description
from controllers.sampled.device import ControllerDevice, ControllerFile
from controllers.sampled.settings import ControllerTable, PowerStageTable
from harness.configuration import toml_file
from harness.system.child import ChildEnded, ChildProcess
from instruments.virtual.protection import ProtectionSettings

# For a check of its licence, or for what a Python class imports.
_LOADING_S = 30.0
_MOST_BYTES = 1_000_000_000


class ControllerDeviceFile(Settings):
    description: str = ""
    model: Literal["controller"]
    rating: Rating
    power_stage: PowerStageTable
    controller: ControllerTable
    protection: ProtectionSettings = ProtectionSettings()


def is_controller_file(path: Path) -> bool:
    table = {} if path.suffix.lower() == ".py" else toml_file.read_table(path)
    named = {toml_file.plain_name(key): value for key, value in table.items()}
    return "controller" in named or toml_file.plain_name(named.get("model")) == "controller"


def load_controller(path: Path) -> ControllerDevice:
    tables = toml_file.load(ControllerDeviceFile, path)
    try:
        file = read_controller(tables.controller.file, path.parent)
        with _inspecting(file, tables.controller.timeout_s) as child:
            with _blaming(file):
                description = child.call("describe")
            device = ControllerDevice(
                path.stem, tables.rating, tables.power_stage, tables.controller, file, description
            )
            with _blaming(file):
                remarks = child.call("try_parameters", device.changed_parameters, device.sample_time_s)
                child.call("check_constants", device.wiring.inputs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(device, remarks=(*device.wiring.remarks, *remarks))


def read_controller(named: str, beside: Path = Path()) -> ControllerFile:
    """`named` is a path, which for a Python file may end in a colon and a class."""
    with_class = re.fullmatch(r"(?is)(.+\.py):(\w+)", named.strip())
    name, class_name = with_class.groups() if with_class else (named.strip(), "")
    path = (beside / name).absolute()
    if not path.is_file():
        raise InputError(f"{beside / name}: no such file")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: over the limit of {_MOST_BYTES:,} bytes for a controller")
    return ControllerFile(path, class_name, path.read_bytes())


def describe_controller(file: ControllerFile) -> Description:
    with _inspecting(file, _LOADING_S) as child, _blaming(file):
        description: Description = child.call("describe")
    return description


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="gridbench-controller-")
    try:
        yield Path(folder)
    finally:
        # Windows may still hold a file. TemporaryDirectory can raise then, even if it is told not to.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _inspecting(file: ControllerFile, timeout_s: float) -> Iterator[ChildProcess]:
    with (
        scratch_folder() as scratch,
        closing(ChildProcess(file.path.parent, max(timeout_s, _LOADING_S))) as child,
    ):
        with _blaming(file):
            child.create("controllers.sampled.inspection:ControllerInspection", file, scratch)
        yield child


@contextmanager
def _blaming(file: ControllerFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.path.name}: {error}") from error
    except (ControllerFailed, ChildEnded) as error:
        raise InputError(f"{file.path.name}: when it was loaded, the controller {error}") from error
