"""Finds a driver by the name that a bench file gives it."""

from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from analysis.errors import InputError
from instruments.own_driver import class_in_file, own_driver
from instruments.roles import Instrument

ENTRY_POINT_GROUP = "gridbench.drivers"

# Named, not imported: a bench loads only the client libraries that it uses.
BUILT_IN = {
    "ametek": "instruments.scpi.ametek:Ametek",
    "chroma-61800": "instruments.scpi.chroma:Chroma61800",
    "dsp": "instruments.dsp.driver:Dsp",
    "manual-contactor": "instruments.manual:ManualContactor",
    "manual-device": "instruments.manual:ManualDevice",
    "manual-grid-breaker": "instruments.manual:ManualGridBreaker",
    "manual-impedance": "instruments.manual:ManualImpedance",
    "manual-load": "instruments.manual:ManualLoad",
    "manual-source": "instruments.manual:ManualSource",
    "modbus-contactor": "instruments.modbus.generic:ModbusContactor",
    "modbus-device": "instruments.modbus.generic:ModbusDevice",
    "modbus-grid-breaker": "instruments.modbus.generic:ModbusGridBreaker",
    "modbus-load": "instruments.modbus.load:ModbusLoad",
    "nidaq": "instruments.nidaq.driver:NiDaq",
    "rt-box": "instruments.rt_box.driver:RtBox",
    "scpi-contactor": "instruments.scpi.contactor:ScpiContactor",
    "scpi-device": "instruments.scpi.device:ScpiDevice",
    "scpi-grid-breaker": "instruments.scpi.contactor:ScpiGridBreaker",
    "scpi-impedance": "instruments.scpi.impedance:ScpiImpedance",
    "scpi-load": "instruments.scpi.load:ScpiLoad",
    "scpi-source": "instruments.scpi.source:ScpiSource",
    "sunspec": "instruments.modbus.sunspec:SunSpec",
}


def driver_names() -> list[str]:
    return sorted({*BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names})


def driver_file(name: str, beside: Path) -> Path | None:
    """The file of a driver that is named as FILE.py:Class."""
    file = name.rpartition(":")[0].strip()
    return beside / file if file.lower().endswith(".py") else None


def driver_class(name: str, beside: Path = Path()) -> type[Instrument]:
    """A built-in name always means the built-in driver."""
    if path := driver_file(name, beside):
        return own_driver(class_in_file(path, name.rpartition(":")[2].strip()))
    name = name.strip().lower()
    if name in BUILT_IN:
        offers = {BUILT_IN[name]}
    else:
        offers = {entry.value for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not offers:
        raise InputError(
            f"there is no driver {name!r}; the drivers are {', '.join(driver_names())}, "
            "or a class of your own as FILE.py:Class"
        )
    if len(offers) > 1:
        raise InputError(f"several packages offer the driver {name!r}: {', '.join(sorted(offers))}")
    home = offers.pop()
    try:
        driver: type[Instrument] = EntryPoint(name, home, ENTRY_POINT_GROUP).load()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the driver {name!r} ({home}) does not load: {error!r}") from error
    return driver if name in BUILT_IN else own_driver(driver)
