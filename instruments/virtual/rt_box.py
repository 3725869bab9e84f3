"""An RT Box that runs the model of docs/reference/rt-box.md, behind its firmware's XML-RPC methods."""

import http.client
import inspect
import math
import socket
import threading
import time
import xmlrpc.client
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.stimuli.carrier import Carrier
from instruments.roles import VIRTUAL_MARK
from instruments.rt_box.model import (
    COUNTER_MODULUS,
    PROGRAM_WIDTH,
    STIMULUS_WIDTH,
    BlockPaths,
    schedule_from_values,
    stimulus_from_values,
)
from instruments.virtual.loopback import LoopbackServer
from instruments.virtual.overlapped import Overlapped
from instruments.virtual.plant import Plant
from instruments.virtual.settings import VirtualSettings

_PATHS = BlockPaths()
_PERIOD_TICKS = 30_000
_CPU_LOAD = 0.4
# The firmware's wait in `stop` and `load`, on an RT Box 1 and on the later ones.
_STOP_S = {1: 1.0, 2: 0.8, 3: 0.8}
# Assumed: a model's start-up after `start` has returned, and the server's time for a call and for a number.
_START_UP_S = 0.5
_CALL_S = 0.005
_NUMBER_S = 4e-6


def _refusal(text: str) -> xmlrpc.client.Fault:
    return xmlrpc.client.Fault(-32603, f"method execution error: {text}")


def _table_xml(rows: Floats) -> str:
    """Several times as fast as the standard marshaller."""
    array = "<value><array><data>{}</data></array></value>"
    row = array.format("<value><double>%.9g</double></value>" * rows.shape[1])
    return array.format(row * len(rows)) % tuple(rows.ravel().tolist())


@dataclass
class _Run:
    """What a start of the model makes anew."""

    carrier: Carrier
    has_blocks: bool = False
    serial: float = 0.0
    program_serial: float = 0.0
    filling: Floats = field(default_factory=lambda: np.empty((0, 7)))
    filled: int = 0
    to_lose: int = 0
    full: Floats = field(default_factory=lambda: np.empty((0, 7)))
    full_count: int = 0
    is_fetched: bool = True
    status_count: int = 0


class RtBoxStandIn:
    """It starts with the model running. Unpaced, a block passes when a client that has the last one waits."""

    def __init__(self, plant: Plant, settings: VirtualSettings, rating: Rating) -> None:
        self._plant, self._rating, self._realtime = plant, rating, settings.realtime
        self.generation = settings.rt_box_generation
        self.loaded = b"built from PLECS"
        self._block = round(settings.driver_block_s * plant.sample_rate_hz)
        self._units = np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
        self._time_stamp = 1_700_000_000
        plant.source_gain, plant.absorbs = 1.0, True
        self._inputs: dict[str, tuple[int, Callable[..., object]]] = {
            _PATHS.source: (1, lambda on: plant.set_relay(bool(on))),
            _PATHS.contactor: (1, lambda on: plant.set_contactor(bool(on))),
            _PATHS.run: (1, lambda on: plant.device.set_running(bool(on))),
            _PATHS.references: (2, plant.device.set_references),
            _PATHS.impedance: (2, self._set_impedance),
            _PATHS.stimulus: (STIMULUS_WIDTH, self._set_stimulus),
        }
        self.model_format: int = settings.rt_box_model_format
        if self.model_format > 1:
            self._inputs[_PATHS.program] = (PROGRAM_WIDTH, self._set_program)
        self.methods: dict[str, Callable[..., Any]] = {
            "hostname": lambda: f"rtbox-{VIRTUAL_MARK}",
            "serials": lambda: {"rtboxType": f"RT Box {self.generation}", "firmwareVersion": "3.0.3"},
            "load": self._load,
            "start": self._start,
            "stop": self._stop,
            "querySimulation": self._query_simulation,
            "queryCounter": self._query_counter,
            "getProgrammableValueBlocks": lambda: self._blocks(*self._inputs),
            "getDataCaptureBlocks": lambda: self._blocks(_PATHS.samples, _PATHS.status),
            "setProgrammableValue": self._set_value,
            "getCaptureTriggerCount": lambda path: self._capture(path, fetch=False)[0],
            "getCaptureData": self._capture_data,
        }
        self._run: _Run
        self.status = "stopped"
        self._starting = Overlapped(plant, paced=settings.realtime)
        self._one_at_a_time = threading.Lock()
        self.restart()
        self.server = LoopbackServer(self._serve)

    def restart(self) -> None:
        """As if someone had done so a moment ago."""
        self._stop()
        self._begin_run().has_blocks = True

    def lose_block(self) -> None:
        self._run.to_lose += 1

    def advance(self, count: int) -> None:
        if self.status != "running" or not self._run.has_blocks:
            self._plant.advance(np.zeros((3, count)))
            return
        run = self._run  # A fault that is due may replace it while the plant advances.
        counter = (run.carrier.position + np.arange(count)) % COUNTER_MODULUS
        sensors_pu = self._plant.advance(run.carrier.next_phases(count).T)
        run.filling = np.vstack([run.filling, np.column_stack([sensors_pu.T * self._units, counter])])
        while len(run.filling) >= self._block:
            full, run.filling = np.split(run.filling, [self._block])
            run.filled += 1
            if run.to_lose:
                run.to_lose -= 1
            else:
                run.full, run.full_count, run.is_fetched = full, run.filled, False

    def _serve(self, connection: socket.socket) -> None:
        """As the firmware does: HTTP/1.0, one call to a connection, and no Content-Length in the reply."""
        with connection.makefile("rb") as request:
            request.readline(1024)
            try:
                body = request.read(int(http.client.parse_headers(request)["Content-Length"]))
                arguments, name = xmlrpc.client.loads(body, use_builtin_types=True)
            except Exception:
                reply = xmlrpc.client.dumps(xmlrpc.client.Fault(-32700, "parse error"))
            else:
                reply = self._call(name or "", arguments)
        connection.sendall(f"HTTP/1.0 200 OK\r\nContent-Type: text/xml\r\n\r\n{reply}".encode())

    def _call(self, name: str, arguments: tuple[Any, ...]) -> str:
        try:
            method = self.methods.get(name.removeprefix("rtbox.")) if name.startswith("rtbox.") else None
            if method is None:
                raise xmlrpc.client.Fault(-32601, "unknown method")
            try:
                inspect.signature(method).bind(*arguments)
            except TypeError:
                raise xmlrpc.client.Fault(-32602, "wrong arguments") from None
            result = self._in_turn(method, arguments)
            if name in ("rtbox.stop", "rtbox.load"):
                time.sleep(_STOP_S[self.generation])  # Other calls are served meanwhile.
        except xmlrpc.client.Fault as fault:
            return xmlrpc.client.dumps(fault)
        if result is None:
            return "<?xml version='1.0'?><methodResponse><params></params></methodResponse>"
        if not (isinstance(result, dict) and "data" in result):
            return xmlrpc.client.dumps((result,), methodresponse=True)
        reply = xmlrpc.client.dumps((result | {"data": "rows"},), methodresponse=True)
        return reply.replace("<value><string>rows</string></value>", _table_xml(result["data"]))

    def _in_turn(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The server has one thread, and the model does not wait for it."""
        with self._one_at_a_time:
            with self._plant.lock:
                self._starting.catch_up()
                result = method(*arguments)
            if self._realtime:
                numbers = np.size(result.get("data", ())) if isinstance(result, dict) else 0
                time.sleep(_CALL_S + numbers * _NUMBER_S)
        return result

    def _load(self, executable: bytes) -> int:
        self._stop()
        self.loaded = executable
        return 0

    def _start(self, wait_for_trigger: int = 0) -> None:
        if self.status == "running":
            raise _refusal("Simulation is already running.")
        if not self.loaded:
            raise _refusal("No simulation executable loaded.")
        run = self._begin_run()
        self._starting.start(_START_UP_S, lambda: setattr(run, "has_blocks", True))

    def _begin_run(self) -> _Run:
        """The status is `running` before the model has told the server of its blocks."""
        self.status = "running"
        self._time_stamp += 1
        self._run = _Run(Carrier(self._rating.f0_hz, self._plant.sample_rate_hz))
        return self._run

    def _blocks(self, *paths: str) -> list[str]:
        self._starting.ask_if_done()
        return list(paths) if self.status != "stopped" and self._run.has_blocks else []

    def _stop(self) -> None:
        self.status = "stopped"
        plant = self._plant
        plant.device.set_running(False)
        plant.set_relay(False)
        plant.set_contactor(False)
        plant.device.reset_references()
        plant.test_impedance_pu, plant.reference_pu = 0j, np.zeros(3)

    def _query_simulation(self) -> dict[str, Any]:
        reply: dict[str, Any] = {
            "status": self.status,
            "modelName": "gridbench" if self.loaded else "",
            "sampleTime": self._plant.step_s if self.loaded else "",
            "modelTimeStamp": self._time_stamp,
        }
        return reply if self.generation == 1 else reply | {"periodTicks": [_PERIOD_TICKS] * 3}

    def _query_counter(self) -> dict[str, Any]:
        if self.status == "running" and self._run.is_fetched and not self._realtime:
            self.advance(self._block)
        period = self._plant.step_s * 1e9 if self.generation == 1 else _PERIOD_TICKS
        busy = round(_CPU_LOAD * period) if self.status == "running" else ""
        cores = {"": busy} if self.generation == 1 else {"1": busy, "2": "", "3": ""}
        times = {f"{kind}CycleTime{core}": cores[core] for kind in ("max", "running") for core in cores}
        return times | {"modelTimeStamp": self._time_stamp}

    def _check_running(self) -> None:
        if self.status != "running":
            raise _refusal("Simulation is not running.")

    def _set_value(self, path: str, values: Any) -> None:
        self._check_running()
        if path not in self._inputs or not self._run.has_blocks:
            raise _refusal("Invalid Programmable Value path.")
        width, apply = self._inputs[path]
        values = values if isinstance(values, list) else [values]
        if len(values) != width or not all(isinstance(value, int | float) for value in values):
            raise _refusal("Wrong number of values.")
        apply(*values)

    def _set_impedance(self, r_ohm: float, l_h: float) -> None:
        rating = self._rating
        self._plant.test_impedance_pu = (
            complex(r_ohm, 2 * math.pi * rating.f0_hz * l_h) / rating.impedance_ohm
        )

    def _set_stimulus(self, *values: float) -> None:
        if values[0] == values[-1] != self._run.serial:
            self._run.serial, stimulus = values[0], stimulus_from_values(values)
            self._run.carrier.play(stimulus)
            if not stimulus.fade_s and not stimulus.voltage_pu:
                self._plant.reference_pu = np.zeros(3)  # A box that nobody reads would not stand still.

    def _set_program(self, *values: float) -> None:
        run = self._run
        if values[0] == values[-1] != run.program_serial and values[1] == self.model_format:
            run.program_serial, schedule = values[0], schedule_from_values(values)
            ahead = (schedule.start_count - run.carrier.position) % COUNTER_MODULUS
            start = run.carrier.position + (ahead if ahead <= COUNTER_MODULUS / 2 else 0)
            turns = schedule.carrier_turns - start * self._rating.f0_hz / self._plant.sample_rate_hz
            run.carrier.timeline.place(start, schedule.stages, turns if schedule.carrier_turns >= 0 else None)

    def _capture(self, path: str, *, fetch: bool) -> tuple[int, Floats]:
        self._check_running()
        plant = self._plant
        if path not in (_PATHS.samples, _PATHS.status) or not self._run.has_blocks:
            raise _refusal("Invalid Data Capture path.")
        if path == _PATHS.samples:
            self._run.is_fetched |= fetch
            return self._run.full_count, self._run.full
        self._run.status_count += 1
        flags = (plant.relay_closed, plant.contactor_closed, plant.device.running, plant.device.synchronised)
        model_format = [self.model_format] if self.model_format > 1 else []
        return self._run.status_count, np.array([[*flags, bool(plant.trips), *model_format]], float)

    def _capture_data(self, path: str) -> dict[str, Any]:
        count, data = self._capture(path, fetch=True)
        return {"data": data, "triggerCount": count, "sampleTime": 1 / self._plant.sample_rate_hz}
