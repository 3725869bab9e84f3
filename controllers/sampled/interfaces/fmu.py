"""An FMU for co-simulation, of FMI 2 or 3. fmpy unpacks and reads it.

fmpy's own classes refuse an FMU that lacks a function which is never called, so the calls are made here.
"""

import importlib.util
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from ctypes import CFUNCTYPE, byref, c_char_p, c_double, c_int32, c_size_t, c_uint32, c_void_p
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
from controllers.sampled.interfaces.native import address_of, exported, load_library
from controllers.sampled.interfaces.protocol import Hooks, NativeCall

_WHOLE = {f"{sign}Int{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
# By the version's first digit, and the type in the names of its functions.
_TYPES = {
    "2": {"Real": "f8", "Integer": "i4", "Boolean": "i4"},
    "3": {"Float64": "f8", "Float32": "f4", "Boolean": "u1", **_WHOLE},
}
_ENUMERATIONS = {"2": "Integer", "3": "Int64"}
_WARNING = _CO_SIMULATION = 1
_NAME = b"controller"
_MOST_REMARKS = 10


def _width(variable: Any) -> int:
    return math.prod(variable.shape or ())


def _unit(variable: Any) -> str:
    return one_line(variable.unit or getattr(variable.declaredType, "unit", None))


def _tunable(variable: Any) -> Tunable:
    kind: type[Value] = float if variable.type in ("Real", "Float32", "Float64") else int
    default: Value
    least = most = None
    if variable.type == "Boolean":
        kind, default = bool, variable.start in ("true", "1")
    elif variable.type == "String":
        kind, default = str, variable.start or ""
    else:
        default = kind(variable.start or 0)
        least, most = (None if end is None else float(end) for end in (variable.min, variable.max))
    return Tunable(variable.name, kind, default, least, most, _unit(variable), one_line(variable.description))


class Fmu:
    def __init__(self, path: Path, scratch: Path) -> None:
        if not importlib.util.find_spec("fmpy"):
            raise InputError('an FMU needs fmpy: run pip install ".[fmu]" in the gridbench folder')
        import fmpy

        # Unpacked for each instance, which so has a library of its own.
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        try:
            fmpy.extract(path, self._folder)
            self._model = model = fmpy.read_model_description(self._folder, validate=False)
        except Exception as error:  # fmpy has no class of its own for these
            raise InputError(f"it cannot be read as an FMU: {one_line(str(error))}") from error
        self._version = model.fmiVersion[0]
        if self._version not in _TYPES or model.coSimulation is None:
            raise InputError("export it for co-simulation, as FMI 2 or FMI 3")
        needed = fmpy.platform if self._version == "2" else fmpy.platform_tuple
        if needed not in (held := sorted(each.name for each in self._folder.glob("binaries/*"))):
            raise InputError(
                f"it has binaries for {', '.join(held) or 'no platform'}, and this PC needs {needed}"
            )
        library = model.coSimulation.modelIdentifier + fmpy.sharedLibraryExtension
        self._binary = self._folder / "binaries" / needed / library
        if not self._binary.is_file():
            raise InputError(f"it lacks its library binaries/{needed}/{library}")
        self._parameters = {
            each.name: each
            for each in model.modelVariables
            if each.causality == "parameter" and not each.shape and each.type != "Binary"
        }
        step_s = model.coSimulation.fixedInternalStepSize or getattr(model.defaultExperiment, "stepSize", 0)
        self.description = Description(
            f"FMI {self._version}",
            one_line(model.modelName),
            one_line(model.version),
            float(step_s) if step_s else None,
            self._ports("input"),
            self._ports("output"),
            tuple(map(_tunable, self._parameters.values())),
        )
        self._remarks: dict[str, None] = {}
        self._last_message = ""

    def _type(self, variable: Any) -> str:
        return _ENUMERATIONS[self._version] if variable.type == "Enumeration" else str(variable.type)

    def _numbers(self, causality: str) -> list[Any]:
        return [
            each
            for each in self._model.modelVariables
            if each.causality == causality and self._type(each) in _TYPES[self._version]
        ]

    def _ports(self, causality: str) -> tuple[ControllerPort, ...]:
        return tuple(
            ControllerPort(each.name, _width(each), _unit(each), one_line(each.description))
            for each in self._numbers(causality)
        )

    def prepare(self, parameters: Mapping[str, Value], sample_time_s: float) -> Hooks:
        self._instantiate()
        one = c_size_t(1)
        for name, value in parameters.items():
            kind = self._type(variable := self._parameters[name])
            text = (c_char_p * 1)(str(value).encode())
            values = text if kind == "String" else np.array([value], _TYPES[self._version][kind]).ctypes
            self._call(f"Set{kind}", byref(c_uint32(variable.valueReference)), one, values, one)
        self._references: list[Any] = []
        inputs, self._setters = self._transfers("Set", self._numbers("input"))
        outputs, getters = self._transfers("Get", self._numbers("output"))
        # What FMI 3 answers: an event is due, it asks to stop, it returned early, and the time it reached.
        self._answers = np.zeros(4, np.int64)
        answers = [self._answers[k:].ctypes.data for k in range(4)]
        never_rewinds = 1
        arguments = self._component, never_rewinds, *answers
        step = NativeCall(self._address("DoStep"), arguments, _WARNING, takes_time=True)
        return Hooks(inputs, outputs, [*self._setters, step, *getters], alarm_address=answers[1])

    def _instantiate(self) -> None:
        self._library = load_library(self._binary, self._folder)
        token, resources = self._model.guid.encode(), self._folder / "resources"
        if self._version == "3":
            logger = self._logger = CFUNCTYPE(None, c_void_p, c_int32, c_char_p, c_char_p)(self._log)
            create = exported(self._library, "fmi3InstantiateCoSimulation", c_void_p)
            no_options = False, False, False, False, None, c_size_t(0), None
            self._component = create(_NAME, token, f"{resources}{os.sep}".encode(), *no_options, logger, None)
        else:
            from fmpy import fmi2
            from fmpy.logging import addLoggerProxy

            self._callbacks = callbacks = fmi2.fmi2CallbackFunctions.from_buffer_copy(fmi2.defaultCallbacks)
            callbacks.logger = self._logger = fmi2.fmi2CallbackLoggerTYPE(self._log)
            addLoggerProxy(byref(callbacks))  # It fills in the message's format.
            create = exported(self._library, "fmi2Instantiate", c_void_p)
            place = resources.as_uri().encode()
            self._component = create(_NAME, _CO_SIMULATION, token, place, byref(callbacks), False, False)
        if not self._component:
            raise ControllerFailed(f"gave no instance: {self.error() or 'it gave no message'}")

    def _transfers(self, verb: str, variables: Sequence[Any]) -> tuple[dict[str, Any], list[NativeCall]]:
        """One call for each type, and each variable's part of the values."""
        views: dict[str, Any] = {}
        calls = []
        for name, dtype in _TYPES[self._version].items():
            if chosen := [each for each in variables if self._type(each) == name]:
                references = np.array([each.valueReference for each in chosen], np.uint32)
                self._references.append(references)
                ends = np.cumsum([_width(each) for each in chosen])
                values = np.zeros(ends[-1], dtype)
                views |= dict(zip((each.name for each in chosen), np.split(values, ends[:-1]), strict=True))
                arguments = references.ctypes.data, len(references), values.ctypes.data, len(values)
                calls.append(NativeCall(self._address(verb + name), (self._component, *arguments), _WARNING))
        return views, calls

    def _address(self, name: str) -> int:
        return address_of(exported(self._library, f"fmi{self._version}{name}"))

    def initialise(self) -> None:
        from_zero_with_no_end = False, c_double(0), c_double(0), False, c_double(0)
        if self._version == "2":
            self._call("SetupExperiment", *from_zero_with_no_end)
        self._call("EnterInitializationMode", *from_zero_with_no_end)
        for call in self._setters:
            setter = CFUNCTYPE(c_int32, *[c_void_p] * len(call.arguments))
            setter(call.address)(*call.arguments)  # An error here comes again at the first sample.
        self._call("ExitInitializationMode")

    def _log(self, *facts: Any) -> None:
        *_, status, _, message = facts
        self._last_message = one_line(message)
        if status == _WARNING and len(self._remarks) < _MOST_REMARKS:
            self._remarks[self._last_message] = None

    def error(self) -> str:
        return self._last_message

    def remarks(self) -> list[str]:
        return list(self._remarks)

    def terminate(self) -> None:
        self._call("Terminate")

    def _call(self, name: str, *arguments: Any) -> None:
        name = f"fmi{self._version}{name}"
        if exported(self._library, name)(c_void_p(self._component), *arguments) > _WARNING:
            raise ControllerFailed(f"reported an error in {name}: {self.error() or 'it gave no message'}")
