"""The PLECS DLL block. It has no names, so its vectors are `u` and `y`, and its parameters p1, p2 and on."""

import ctypes
from collections.abc import Mapping
from ctypes import Structure, c_char_p, c_double, c_int, c_void_p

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
from controllers.sampled.interfaces.native import address_of, exported
from controllers.sampled.interfaces.protocol import ANY_STATUS, Hooks, NativeCall


class _SimulationState(Structure):
    # PLECS packs it to 4 bytes, which changes nothing where every member has 8.
    _fields_ = (
        ("vectors", c_void_p * 4),  # inputs, outputs, states, parameters
        ("time_s", c_double),
        ("error", c_char_p),
        ("user_data", c_void_p),
    )


class PlecsLibrary:
    def __init__(self, library: ctypes.CDLL, name: str) -> None:
        self._library, self._sizes = library, (c_int * 4)()
        exported(library, "plecsSetSizes", None)(self._sizes)
        if min(self._sizes) < 0:
            raise InputError("its plecsSetSizes gives a size below zero")
        inputs, outputs, _, parameters = self._sizes
        tunables = tuple(Tunable(f"p{k + 1}") for k in range(parameters))
        self.description = Description(
            "PLECS DLL block",
            name,
            "",
            None,
            (ControllerPort("u", inputs),),
            (ControllerPort("y", outputs),),
            tunables,
        )

    def prepare(self, parameters: Mapping[str, Value], sample_time_s: float) -> Hooks:
        self._vectors = inputs, outputs, _, values = [np.zeros(size) for size in self._sizes]
        values[:] = [parameters[tunable.name] for tunable in self.description.parameters]
        self._state = _SimulationState()
        self._state.vectors[:] = [vector.ctypes.data for vector in self._vectors]
        state = ctypes.addressof(self._state)
        return Hooks(
            {"u": inputs},
            {"y": outputs},
            [NativeCall(address_of(exported(self._library, "plecsOutput")), (state,), ANY_STATUS)],
            state + _SimulationState.time_s.offset,
            state + _SimulationState.error.offset,
        )

    def initialise(self) -> None:
        self._call("plecsStart")

    def error(self) -> str:
        return one_line(self._state.error)

    def remarks(self) -> list[str]:
        return []

    def terminate(self) -> None:
        self._call("plecsTerminate")

    def _call(self, name: str) -> None:
        if hasattr(self._library, name):
            exported(self._library, name, None)(ctypes.byref(self._state))
            if self._state.error is not None:
                raise ControllerFailed(f"reported an error in {name}: {self.error()}")
