"""The IEEE/CIGRE real-code library of CIGRE Technical Brochure 958."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_uint8, c_uint64, c_void_p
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
from controllers.sampled.interfaces.native import address_of, exported
from controllers.sampled.interfaces.protocol import Hooks, NativeCall

_TYPES = dict(enumerate(("i1", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "u8"), 1))
_TEXT = 10
_MESSAGE = 1
_EMT, _RMS_ONLY = 1, 2
_MOST_ENTRIES = 100_000


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _SignalEntry(Structure):
    _fields_ = (*_fields(c_char_p, "name about unit"), *_fields(c_int32, "type width"))


class _ParameterEntry(Structure):
    # The last three are unions, which are read by the type.
    _fields_ = (
        *_fields(c_char_p, "name group about unit"),
        *_fields(c_int32, "type is_fixed"),
        *_fields(c_uint64, "default least most"),
    )


class _ModelInfo(Structure):
    _fields_ = (
        ("interface_version", c_uint8 * 4),
        *_fields(c_char_p, "name version"),
        ("other_texts", c_char_p * 8),
        ("sample_time_s", c_double),
        ("mode", c_uint8),
        *(("input_count", c_int32), ("inputs", POINTER(_SignalEntry))),
        *(("output_count", c_int32), ("outputs", POINTER(_SignalEntry))),
        *(("parameter_count", c_int32), ("parameters", POINTER(_ParameterEntry))),
        ("state_counts", c_int32 * 3),
    )


class _ModelInstance(Structure):
    _fields_ = (
        ("blocks", c_void_p * 3),  # inputs, outputs, parameters
        ("time_s", c_double),
        ("mode", c_uint8),
        *_fields(c_char_p, "error message"),
        ("states", c_void_p * 3),  # int32, float, double
    )


def _block(entries: Sequence[Any]) -> Any:
    """A C struct with a naturally aligned member for each entry. Members go by number: names may repeat."""
    members = [(str(k), _TYPES[each.type], (getattr(each, "width", 1),)) for k, each in enumerate(entries)]
    return np.zeros(1, np.dtype(members or [("none", "f8", (1,))], align=True))


def _from_union(entry: Any, bits: int) -> Any:
    if entry.type == _TEXT:
        return one_line(ctypes.cast(bits, c_char_p).value)
    number = np.array([bits], "u8").view(_TYPES[entry.type])[0]
    # By way of its shortest text, so that a float's 0.1 stays 0.1.
    return float(str(number)) if number.dtype.kind == "f" else int(number)


def _tunable(entry: Any) -> Tunable:
    default = _from_union(entry, entry.default)
    ends = [_from_union(entry, bits) for bits in (entry.least, entry.most) if entry.type != _TEXT]
    if not (ends and ends[0] < ends[1] and ends[0] <= default <= ends[1]):
        # A range that is empty, or leaves out its own default, was never filled in.
        whole = np.iinfo(_TYPES[entry.type]) if isinstance(default, int) else None
        ends = [whole.min, whole.max] if whole else [None, None]
    about = one_line(entry.unit), one_line(entry.about)
    return Tunable(one_line(entry.name), type(default), default, ends[0], ends[1], *about)


def _ports(entries: Sequence[Any]) -> tuple[ControllerPort, ...]:
    return tuple(
        ControllerPort(one_line(e.name), e.width, one_line(e.unit), one_line(e.about)) for e in entries
    )


class CigreLibrary:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        if not (pointer := exported(library, "Model_GetInfo", POINTER(_ModelInfo))()):
            raise InputError("its Model_GetInfo returns nothing")
        self._info = info = pointer.contents
        counts = info.input_count, info.output_count, info.parameter_count
        if min(*counts, *info.state_counts) < 0 or max(counts) > _MOST_ENTRIES:
            raise InputError("its Model_GetInfo does not follow the IEEE/CIGRE layout")
        if info.mode == _RMS_ONLY:
            raise InputError("it is a phasor (RMS) model, and gridbench needs the EMT model")
        self._entries = info.inputs[: counts[0]], info.outputs[: counts[1]], info.parameters[: counts[2]]
        inputs, outputs, parameters = self._entries
        for entry in (*inputs, *outputs, *parameters):
            if entry.type not in _TYPES or getattr(entry, "width", 1) < 1:
                raise InputError(f"it declares {one_line(entry.name)} with no valid data type or width")
        self.description = Description(
            "IEEE/CIGRE",
            one_line(info.name),
            one_line(info.version),
            info.sample_time_s,
            _ports(inputs),
            _ports(outputs),
            tuple(map(_tunable, parameters)),
            takes_any_sample_time=False,
        )
        self._remarks: dict[str, None] = {}

    def prepare(self, parameters: Mapping[str, Value], sample_time_s: float) -> Hooks:
        self._blocks = inputs, outputs, values = [_block(entries) for entries in self._entries]
        self._states = [np.zeros(count + 1) for count in self._info.state_counts]
        self._instance = instance = _ModelInstance(mode=_EMT)
        instance.blocks[:] = [block.ctypes.data for block in self._blocks]
        instance.states[:] = [states.ctypes.data for states in self._states]
        self._texts = []  # The library keeps pointers to them.
        for k, tunable in enumerate(self.description.parameters):
            value = parameters.get(tunable.name, tunable.default)
            if isinstance(value, str):
                self._texts.append(ctypes.create_string_buffer(value.encode()))
                value = ctypes.addressof(self._texts[-1])
            values[str(k)] = value
        asked = values.copy()
        self._call("Model_FirstCall", is_optional=True)
        self._call("Model_CheckParameters", is_optional=True)
        for k, tunable in enumerate(self.description.parameters):
            before, after = asked[str(k)].item(), values[str(k)].item()
            if tunable.kind is not str and before != after:
                self._remarks[f"It changed {tunable.name} from {before:g} to {after:g}."] = None
        step = address_of(exported(self._library, "Model_Outputs"))
        return Hooks(
            {port.name: inputs[str(k)][0] for k, port in enumerate(self.description.inputs)},
            {port.name: outputs[str(k)][0] for k, port in enumerate(self.description.outputs)},
            [NativeCall(step, (ctypes.addressof(instance),), _MESSAGE)],
            ctypes.addressof(instance) + _ModelInstance.time_s.offset,
        )

    def initialise(self) -> None:
        self._call("Model_Initialize")

    def error(self) -> str:
        return one_line(self._instance.error) or one_line(self._instance.message)

    def remarks(self) -> list[str]:
        # Whatever the status: some libraries leave a message and still return 0.
        self._remarks[one_line(self._instance.message)] = None
        return [remark for remark in self._remarks if remark]

    def terminate(self) -> None:
        self._call("Model_Terminate", is_optional=True)

    def _call(self, name: str, is_optional: bool = False) -> None:
        if is_optional and not hasattr(self._library, name):
            return
        if not 0 <= exported(self._library, name)(ctypes.byref(self._instance)) <= _MESSAGE:
            raise ControllerFailed(f"reported an error in {name}: {self.error() or 'it gave no message'}")
        self.remarks()
