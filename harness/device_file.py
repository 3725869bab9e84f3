"""Loads a converter model: a built-in design, a TOML file of parameters, or a user's Python file."""

import runpy
from pathlib import Path

from pydantic import Field

from analysis.errors import InputError
from analysis.settings import Settings
from controllers.current_source import GFL
from controllers.droop import DROOP
from controllers.model import Model
from controllers.virtual_machine import VSM
from harness import builtin, toml_file

MODELS = {model.name: model for model in (DROOP, VSM, GFL)}


class DeviceFile(Settings):
    description: str = ""
    model: str
    parameters: dict[str, float] = Field(default_factory=dict)


def load_model(name_or_path: str | Path, beside: Path = Path()) -> Model:
    from dataclasses import replace

    path = builtin.find("devices", name_or_path, beside)
    if path.suffix == ".py":
        return next(v for v in runpy.run_path(str(path)).values() if isinstance(v, Model))
    file = toml_file.load(DeviceFile, path)
    if file.model not in MODELS:
        raise InputError(f"{path}: no model {file.model!r}")
    return replace(MODELS[file.model], name=path.stem).with_parameters(**file.parameters)
