"""A Python class: `sample_time_s`, `inputs` and `outputs` describe it. `step` is called at each sample."""

import ctypes
import inspect
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from controllers.sampled.description import (
    ControllerFailed,
    ControllerPort,
    Description,
    Tunable,
    Value,
    one_line,
)
from controllers.sampled.interfaces.native import address_of
from controllers.sampled.interfaces.protocol import Hooks, NativeCall

_HOST_PACKAGES = frozenset(name.partition(".")[0] for name in sys.modules)


def _forget_modules_in(folder: Path) -> None:
    """So that a new instance imports its own. An earlier instance keeps those that it has."""
    for name in list(sys.modules):
        top = name.partition(".")[0]
        if top not in _HOST_PACKAGES and ((folder / f"{top}.py").is_file() or (folder / top).is_dir()):
            file = Path(getattr(sys.modules[name], "__file__", None) or folder / "__init__.py")
            if file.suffix == ".py" and file.is_relative_to(folder):
                del sys.modules[name]


class PythonClass:
    def __init__(self, path: Path, class_name: str) -> None:
        self._path, self._error = path, ""
        # A module for each instance, so that globals are not shared. Dataclasses look theirs up by name.
        module = types.ModuleType(f"gridbench_controller_{id(self)}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        sys.path.insert(0, str(path.parent))  # as for a script
        _forget_modules_in(path.parent)
        with self._blaming():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        found = {k: v for k, v in vars(module).items() if inspect.isclass(v) and hasattr(v, "step")}
        if not class_name and len(found) == 1:
            (class_name,) = found
        if class_name not in found:
            raise InputError(
                f'name a class that has a method step, as in "{path.name}:{next(iter(found), "Inverter")}"'
            )
        self._class = found[class_name]
        self._arguments = dict(inspect.signature(self._class).parameters)
        self._takes_time = self._arguments.pop("sample_time_s", None) is not None
        if not isinstance(sample_time_s := getattr(self._class, "sample_time_s", None), int | float | None):
            raise InputError("its sample_time_s must be a number, set in the class itself")
        self.description = Description(
            "Python class",
            class_name,
            one_line(str(getattr(self._class, "version", ""))),
            sample_time_s,
            self._ports("inputs"),
            self._ports("outputs"),
            tuple(self._tunables()),
            takes_any_sample_time=self._takes_time or not hasattr(self._class, "sample_time_s"),
        )

    def _ports(self, side: str) -> tuple[ControllerPort, ...]:
        widths, units = getattr(self._class, side, None), getattr(self._class, "units", {})
        if not isinstance(widths, dict) or not all(isinstance(w, int) and w > 0 for w in widths.values()):
            raise InputError(f'its class needs each name and width in {side}, as in {side} = {{"V": 3}}')
        return tuple(ControllerPort(name, width, units.get(name, "")) for name, width in widths.items())

    def _tunables(self) -> Iterator[Tunable]:
        for name, argument in self._arguments.items():
            if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
                continue
            if (default := argument.default) is argument.empty:
                yield Tunable(name)
            elif isinstance(default, Value):
                # A default of 2 does not mean that 2.5 is wrong.
                is_number = type(default) is int and argument.annotation not in (int, "int")
                yield Tunable(name, float if is_number else type(default), default)

    def prepare(self, parameters: Mapping[str, Value], sample_time_s: float) -> Hooks:
        timing = {"sample_time_s": sample_time_s} if self._takes_time else {}
        with self._blaming():
            self._instance: Any = self._class(**parameters, **timing)
        self._inputs = {port.name: np.zeros(port.width) for port in self.description.inputs}
        self._outputs = {port.name: np.zeros(port.width) for port in self.description.outputs}
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int32)(self._step)
        return Hooks(self._inputs, self._outputs, [NativeCall(address_of(self._callback), ())])

    def _step(self) -> int:
        try:
            given = {name: x.item() if x.size == 1 else x.copy() for name, x in self._inputs.items()}
            self._keep(self._instance.step(**given))
        except BaseException as error:
            self._error = self._cause(error)
            return 1
        return 0

    def _keep(self, returned: Any) -> None:
        if not isinstance(returned, dict) or returned.keys() != self._outputs.keys():
            raise InputError(f"step must return a dict with the keys {', '.join(self._outputs)}")
        for name, kept in self._outputs.items():
            value = np.asarray(returned[name])
            if value.size != kept.size or value.dtype.kind not in "fiub":
                raise InputError(f"step must return {kept.size} real number(s) for {name}")
            kept[:] = value

    def initialise(self) -> None:
        """The constructor has done it."""

    def error(self) -> str:
        return self._error

    def remarks(self) -> list[str]:
        return []

    def terminate(self) -> None:
        """A class has nothing to end."""

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise ControllerFailed(f"reported an error: {self._cause(error)}") from error

    def _cause(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == str(self._path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return one_line(f"{kind}{error}") + "".join(lines[-1:])
