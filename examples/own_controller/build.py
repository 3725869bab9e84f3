"""Builds the example with the zig compiler: python build.py [--out DIR] [so] [dll] [fmu] [fmu3]

With no names it builds the library for this PC. The compiler comes with `pip install ziglang`.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
NATIVE = "dll" if sys.platform == "win32" else "so"
TARGETS = {"so": "x86_64-linux-gnu", "dll": "x86_64-windows-gnu"}
FMI_FOLDERS = {2: {"so": "linux64", "dll": "win64"}, 3: {"so": "x86_64-linux", "dll": "x86_64-windows"}}
# Name, width and unit, in the order of the structs in inverter.h.
INPUTS = ("V", 3, "kV"), ("I", 3, "kA"), ("Enable", 1, ""), ("Pset", 1, "MW"), ("Vset", 1, "pu")
OUTPUTS = ("E", 3, "kV"), ("Freq", 1, "Hz"), ("Limited", 1, "")


def compile_library(out, *sources_and_flags):
    """For Linux or Windows, by the suffix, whichever this PC runs."""
    command = [sys.executable, "-m", "ziglang", "cc", "-target", TARGETS[out.suffix[1:]], "-shared", "-s"]
    with tempfile.TemporaryDirectory() as scratch:  # for the files that a Windows build leaves beside it
        built = Path(scratch) / out.name
        subprocess.run([*command, "-O2", "-Wall", *sources_and_flags, "-o", built], check=True)
        out.unlink(missing_ok=True)  # A run that has the old one loaded would crash if it changed.
        out.write_bytes(built.read_bytes())
    return out


def variables():
    """Each one's attributes and width."""
    for causality, ports in (("input", INPUTS), ("output", OUTPUTS)):
        for name, width, unit in ports:
            start = {"start": "0"} if causality == "input" else {}
            yield (
                {"name": name, "causality": causality, "variability": "discrete"},
                width,
                start | {"unit": unit},
            )
    listed = re.findall(r'X\((\w+), (\S+), (\S+), (\S+), "(.*)", "(.*)"\)', (HERE / "inverter.h").read_text())
    for name, start, least, most, unit, about in listed:
        named = {"name": name, "causality": "parameter", "variability": "fixed", "description": about}
        yield named, 1, {"start": start, "min": least, "max": most, "unit": unit}


def model_description(fmi):
    defined = dict(re.findall(r'#define (\w+) "?([^"\n]+)', (HERE / "inverter.h").read_text()))
    add = ElementTree.SubElement
    root = ElementTree.Element(
        "fmiModelDescription", fmiVersion=f"{fmi}.0", modelName=defined["INVERTER_NAME"]
    )
    root.attrib |= {
        "guid" if fmi == 2 else "instantiationToken": "inverter",
        "version": defined["INVERTER_VERSION"],
    }
    add(root, "CoSimulation", modelIdentifier="inverter")
    units = add(root, "UnitDefinitions")
    for unit in sorted({typed["unit"] for _, _, typed in variables()} - {""}):
        add(units, "Unit", name=unit)
    add(root, "DefaultExperiment", stepSize=defined["SAMPLE_TIME_S"])
    listed, structure, reference = add(root, "ModelVariables"), add(root, "ModelStructure"), 0
    outputs = add(structure, "Outputs") if fmi == 2 else structure
    for named, width, typed in variables():
        typed = {key: value for key, value in typed.items() if value}
        for k in range(width if fmi == 2 else 1):
            attributes = named | {"valueReference": str(reference + k)}
            if fmi == 2:
                attributes["name"] += f"[{k + 1}]" * (width > 1)
                add(add(listed, "ScalarVariable", attributes), "Real", typed)
            elif width > 1:
                add(add(listed, "Float64", attributes | typed), "Dimension", start=str(width))
            else:
                add(listed, "Float64", attributes | typed)
            if named["causality"] == "output" and fmi == 2:
                add(outputs, "Unknown", index=str(len(listed)))
            elif named["causality"] == "output":
                add(outputs, "Output", valueReference=str(reference))
        reference += width
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def build_fmu(out, fmi, suffixes=(NATIVE,)):
    with zipfile.ZipFile(out, "w") as archive, tempfile.TemporaryDirectory() as scratch:
        archive.writestr("modelDescription.xml", model_description(fmi))
        for suffix in suffixes:
            library = Path(scratch) / f"inverter.{suffix}"
            compile_library(library, HERE / "inverter.c", HERE / "as_fmu.c", f"-DFMI={fmi}")
            archive.write(library, f"binaries/{FMI_FOLDERS[fmi][suffix]}/{library.name}")
    return out


def build(kind, folder):
    if kind in TARGETS:
        return compile_library(folder / f"inverter.{kind}", HERE / "inverter.c", HERE / "as_cigre.c")
    return build_fmu(folder / f"inverter{kind[3:]}.fmu", 3 if kind == "fmu3" else 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=NATIVE, choices=[*TARGETS, "fmu", "fmu3"])
    parser.add_argument("--out", type=Path, default=Path())
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for kind in [arguments.kinds] if isinstance(arguments.kinds, str) else arguments.kinds:
        print(f"Wrote {build(kind, arguments.out)}")
