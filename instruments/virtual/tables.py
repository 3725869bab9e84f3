"""The instrument tables of a bench file for the virtual bench."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from analysis.rating import Rating
from instruments.limits import Limits
from instruments.second_unit import RATING_KEY
from instruments.start_up import StartUp
from instruments.virtual import modbus_settings
from instruments.virtual.daq_models import daq_tables
from instruments.virtual.loopback import HOST
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.sizing import Sizing
from instruments.virtual.source_tables import source_settings

Tables = dict[str, dict[str, Any]]
_LARGEST_LOAD_PU = 2.5
_REACTIVE_RANGES_PU = {"voltage": [0.5, 1.8], "power": [-1.0, 1.0]}


def instrument_tables(
    settings: VirtualSettings,
    rating: Rating,
    limits: Limits,
    reactive_kind: Literal["voltage", "power"] = "voltage",
    ports: Mapping[str, int] | None = None,
) -> Tables:
    """Starts nothing. Without `ports`, every address has port 0, which is enough to plan a run."""

    def port(name: str) -> int:
        return ports.get(name, 0) if ports else 0

    def scpi(name: str, driver: str) -> dict[str, Any]:
        return {"driver": driver, "address": f"TCPIP0::{HOST}::{port(name)}::SOCKET", **timeout}

    timeout = {"timeout_s": settings.driver_timeout_s}
    references = {"reactive_kind": reactive_kind, "reactive_range_pu": [*_REACTIVE_RANGES_PU[reactive_kind]]}
    start_up = settings.model_dump(include=set(StartUp.model_fields))
    references |= start_up
    if settings.kind == "controller":
        box = {"driver": "rt-box", "address": HOST, "port": port("rt-box"), **timeout, **references}
        box |= {"sample_rate_hz": settings.sample_rate_hz}
        box["model_format"] = settings.rt_box_model_format
        return {"rt-box": box | {"test_impedance": bool(settings.test_impedances_pu)}}

    wiring = Sizing.sized_for(rating, limits)
    tables: Tables = {
        "source": scpi("source", settings.source) | source_settings(settings.source, wiring.range_v),
        **daq_tables(settings, wiring, f"{HOST}:{port('daq')}"),
        "device": {
            **scpi("device", "scpi-device"),
            **references,
            "start_commands": ["RUN ON"],
            "stop_commands": ["RUN OFF"],
            "running_query": "RUN?",
            "synchronised_query": "SYNC?",
            "reference_commands": [
                "REF {p_pu},{v_pu}" if reactive_kind == "voltage" else "REF {p_pu},{q_pu}"
            ],
        },
        "contactor": {
            **scpi("contactor", "scpi-contactor"),
            "close_commands": ["CONT ON"],
            "open_commands": ["CONT OFF"],
            "closed_query": "CONT?",
        },
    }
    gateway = modbus_settings.line_table(settings.modbus_framing, port("modbus")) | timeout
    if share := settings.second_unit_share:
        own = scpi("second_unit", "scpi-device") | {RATING_KEY: share * rating.s_base_va}
        tables["second_unit"] = tables["device"] | own
    if settings.grid_breaker and settings.grid_breaker_driver == "modbus-grid-breaker":
        tables["grid_breaker"] = modbus_settings.breaker_table() | gateway
    elif settings.grid_breaker:
        commands = {"close_commands": ["BRK ON"], "open_commands": ["BRK OFF"], "closed_query": "BRK?"}
        tables["grid_breaker"] = scpi("grid_breaker", "scpi-grid-breaker") | commands
    size = {"most_va": _LARGEST_LOAD_PU * rating.s_base_va}
    if settings.load and settings.load_driver == "modbus-load":
        tables["load"] = modbus_settings.load_table() | gateway | size
    elif settings.load:
        tables["load"] = {
            **scpi("load", "scpi-load"),
            **size,
            "on_commands": ["POW {p_w},{q_var}", "LOAD ON"],
            "off_commands": ["LOAD OFF"],
            "on_query": "LOAD?",
        }
    if settings.device_driver == "sunspec":
        tables["device"] = modbus_settings.sunspec_table(settings.sunspec) | gateway | start_up
    elif settings.device_driver == "modbus-device":
        tables["device"] = modbus_settings.device_table(reactive_kind) | gateway | references
    if settings.contactor_driver == "modbus-contactor":
        tables["contactor"] = modbus_settings.contactor_table() | gateway
    if settings.test_impedances_pu:
        mh_per_pu = 1000 * rating.impedance_ohm / (2 * math.pi * rating.f0_hz)
        tables["impedance"] = {
            **scpi("impedance", "scpi-impedance"),
            "bypass_commands": ["STEP 0"],
            "steps": [
                {"r_ohm": r_pu * rating.impedance_ohm, "l_mh": x_pu * mh_per_pu, "commands": [f"STEP {step}"]}
                for step, (r_pu, x_pu) in enumerate(settings.test_impedances_pu, start=1)
            ],
        }
    return tables
