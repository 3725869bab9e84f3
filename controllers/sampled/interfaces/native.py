"""Loads a compiled library, after a look at which machine it was built for."""

import ctypes
import platform
import shutil
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

from analysis.errors import InputError

_ELF_MACHINES = {0x03: "32-bit x86", 0x28: "32-bit ARM", 0x3E: "x86-64", 0xB7: "ARM64"}
_PE_MACHINES = {0x14C: "32-bit x86", 0x1C4: "32-bit ARM", 0x8664: "x86-64", 0xAA64: "ARM64"}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_ELF_CLASS_AT, _ELF_MACHINE_AT, _PE_POINTER_AT = 4, 18, 60
_ELF_SECTIONS_AT, _ELF_SECTION_COUNT_AT = 40, 58
_DYNAMIC_SYMBOLS, _SYMBOL_BYTES, _SYMBOL_INFO_AT = 11, 24, 4
_GLOBAL_OBJECT, _UNIQUE_OBJECT = 0x11, 0xA1
_loaded: set[Path] = set()


def this_platform() -> str:
    if sys.platform == "darwin":
        return "macOS"
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    return f"{platform.system()} on {'ARM64' if is_arm else 'x86-64'}"


def built_for(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_PE_POINTER_AT + 4).ljust(_PE_POINTER_AT + 4, b"\0")
        if head.startswith(b"\x7fELF"):
            machine = _ELF_MACHINES.get(head[_ELF_MACHINE_AT], "another processor")
            is_narrow = head[_ELF_CLASS_AT] == 1 and not machine.startswith("32-bit")
            return f"Linux on {'32-bit ' * is_narrow}{machine}"
        if head.startswith(b"MZ"):
            file.seek(int.from_bytes(head[_PE_POINTER_AT:], "little"))
            if file.read(4) == b"PE\0\0":
                code = int.from_bytes(file.read(2), "little")
                return f"Windows on {_PE_MACHINES.get(code, 'another processor')}"
    if head.startswith(_MACH_O):
        return "macOS"
    raise InputError("it is not a compiled library (.dll or .so), an FMU (.fmu) or a Python file (.py)")


def _make_statics_private(path: Path) -> None:
    """g++ marks the statics of templates and inline functions as unique, so copies would share them."""
    image = bytearray(path.read_bytes())
    (first,) = struct.unpack_from("<Q", image, _ELF_SECTIONS_AT)
    each_bytes, count = struct.unpack_from("<HH", image, _ELF_SECTION_COUNT_AT)
    for k in range(count):
        kind, start, size = struct.unpack_from("<4xI16xQQ", image, first + k * each_bytes)
        if kind == _DYNAMIC_SYMBOLS:
            infos = slice(start + _SYMBOL_INFO_AT, start + size, _SYMBOL_BYTES)
            image[infos] = bytes(_GLOBAL_OBJECT if info == _UNIQUE_OBJECT else info for info in image[infos])
    path.write_bytes(image)


def load_library(path: Path, scratch: Path) -> ctypes.CDLL:
    """The first time in its own folder, where it finds what it depends on. After that as a renamed copy."""
    if (target := built_for(path)) != this_platform():
        raise InputError(f"it is built for {target}, and this PC needs a build for {this_platform()}")
    if path in _loaded:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        path = shutil.copyfile(path, folder / f"{folder.name}-{path.name}")
    _loaded.add(path)
    try:
        if sys.platform == "linux" and path.is_relative_to(scratch):  # never the user's own file
            _make_statics_private(path)
        return ctypes.CDLL(str(path))
    except (OSError, struct.error) as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise InputError(f"it cannot be loaded, or needs a library that is missing: {cause}") from error


def exported(library: ctypes.CDLL, name: str, result: Any = ctypes.c_int32) -> Any:
    if not hasattr(library, name):
        raise InputError(f"it does not export {name}")
    function = library[name]
    function.restype = result
    return function


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
