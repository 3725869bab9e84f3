"""One file for each way in which a controller is handed over. Opening one runs its code."""

from pathlib import Path

from analysis.errors import InputError
from controllers.sampled.interfaces.cigre import CigreLibrary
from controllers.sampled.interfaces.fmu import Fmu
from controllers.sampled.interfaces.native import load_library
from controllers.sampled.interfaces.plecs import PlecsLibrary
from controllers.sampled.interfaces.protocol import Controller
from controllers.sampled.interfaces.python_class import PythonClass


def open_controller(path: Path, class_name: str, scratch: Path) -> Controller:
    """A new instance, which shares no globals with any other. `scratch` is a folder for its copy."""
    if path.suffix.lower() == ".py":
        return PythonClass(path, class_name)
    if path.suffix.lower() == ".fmu":
        return Fmu(path, scratch)
    library = load_library(path, scratch)
    # It exports Model_GetInfo too, with another layout. So this comes before any struct is read.
    if hasattr(library, "Model_Instance"):
        raise InputError(
            "it is an IEC 61400-27 library (it exports Model_Instance), which gridbench does not run. "
            "Ask its maker for an IEEE/CIGRE library or an FMU"
        )
    if hasattr(library, "Model_GetInfo"):
        return CigreLibrary(library)
    if hasattr(library, "plecsSetSizes"):
        return PlecsLibrary(library, path.stem)
    raise InputError("it exports neither Model_GetInfo (IEEE/CIGRE) nor plecsSetSizes (PLECS DLL block)")
