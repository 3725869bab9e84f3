"""How the Modbus stand-ins are built, and the bench file's tables for them. It needs no Modbus library."""

from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from analysis.settings import Settings
from instruments.virtual.loopback import HOST

DEVICE_UNIT, CONTACTOR_UNIT, BREAKER_UNIT, LOAD_UNIT = 1, 2, 3, 4

Units = Literal["absolute", "percent", "both"]


class SunSpecStandInSettings(Settings):
    # Which of a setpoint's two points it implements: W or var, or per cent of a maximum.
    active_units: Units = "percent"
    reactive_units: Units = "absolute"
    # Against the specification, positive setpoints absorb power.
    load_convention: bool = False
    local_control: bool = False
    revert_timers: bool = True
    enter_service_s: NonNegativeInt = 3
    # How far a reactive setpoint of 1 pu raises the voltage reference of a grid-forming device.
    voltage_droop_pu: PositiveFloat | None = None


def line_table(framing: Literal["tcp", "rtu"], port: int) -> dict[str, Any]:
    if framing == "tcp":
        return {"address": HOST, "port": port}
    return {"serial_port": f"socket://{HOST}:{port}"}


def sunspec_table(settings: SunSpecStandInSettings) -> dict[str, Any]:
    table: dict[str, Any] = {"driver": "sunspec", "unit_id": DEVICE_UNIT}
    if settings.load_convention:
        table |= {"active_polarity": -1, "reactive_polarity": -1}
    return table | ({} if settings.revert_timers else {"require_revert": False})


def device_table(reactive_kind: Literal["voltage", "power"]) -> dict[str, Any]:
    run_bit = {"holding_register": 0, "mask": 0x0004}
    reactive = "v_ll_v" if reactive_kind == "voltage" else "q_kvar"
    return {
        "driver": "modbus-device",
        "unit_id": DEVICE_UNIT,
        "word_order": "low-first",
        "identity_register": {"input_register": 100, "text_length": 16},
        "start_writes": [run_bit | {"value": 1}],
        "stop_writes": [run_bit | {"value": 0}],
        "running_state": {"input_register": 0, "on": [3, 4], "off": [1]},
        "synchronised_state": {"input_register": 1, "mask": 0x0020},
        "reference_writes": [
            {"holding_register": 10, "type": "int32", "quantity": "p_w", "scale": -10.0},
            {"holding_register": 12, "type": "float32", "quantity": reactive},
        ],
    }


def contactor_table() -> dict[str, Any]:
    return {
        "driver": "modbus-contactor",
        "unit_id": CONTACTOR_UNIT,
        "identity_register": {"input_register": 100, "text_length": 16},
        "close_writes": [{"coil": 16, "value": 1}],
        "open_writes": [{"coil": 16, "value": 0}],
        "closed_state": {"discrete_input": 3, "on": [0]},
    }


def breaker_table() -> dict[str, Any]:
    return contactor_table() | {"driver": "modbus-grid-breaker", "unit_id": BREAKER_UNIT}


def load_table() -> dict[str, Any]:
    return {
        "driver": "modbus-load",
        "unit_id": LOAD_UNIT,
        "identity_register": {"input_register": 100, "text_length": 16},
        "on_writes": [
            {"holding_register": 0, "type": "float32", "quantity": "p_kw"},
            {"holding_register": 2, "type": "float32", "quantity": "q_kvar"},
            {"coil": 0, "value": 1},
        ],
        "off_writes": [{"coil": 0, "value": 0}],
        "on_state": {"coil": 0},
    }
