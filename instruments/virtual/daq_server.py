"""NI's gRPC device service in front of the virtual card. The only user of nidaqmx's private stubs."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue  # type: ignore[import-untyped]
from grpc._cython import cygrpc
from nidaqmx._stubs import nidaqmx_pb2
from nidaqmx.constants import (
    ProductCategory,
    RegenerationMode,
    TaskMode,
    TerminalConfiguration,
    WDTTaskAction,
)
from nidaqmx.utils import unflatten_channel_string

from analysis.rating import Rating
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.daq_card import CardError, DaqCard, Task
from instruments.virtual.loopback import HOST
from instruments.virtual.plant import Plant
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.sizing import Sizing

_SERVICE = nidaqmx_pb2.DESCRIPTOR.services_by_name["NiDAQmx"]
_UNSUPPORTED = (-200452, "The stand-in does not have this property.")
_READ_ARRAY_TAG = bytes([nidaqmx_pb2.ReadAnalogF64Response.READ_ARRAY_FIELD_NUMBER << 3 | 2])
# A real chassis takes its time over this, in which its watchdog runs.
_CHASSIS_COMMIT_S = 0.6
Reply = dict[str, Any] | None


class DaqStandIn:
    def __init__(self, plant: Plant, settings: VirtualSettings, rating: Rating, wiring: Sizing) -> None:
        self.card = card = DaqCard(plant, settings, rating, wiring, self._is_connected)
        self.answering = threading.Event()
        self.answering.set()
        self._numbers = itertools.count()
        # By NI's attribute numbers.
        self._task_attributes: dict[int, Callable[[Task], object]] = {
            0x1276: lambda task: task.name,
            0x1344: lambda task: task.rate_hz,
            0x1848: lambda task: 1 / card.spacing_s(task),
            0x192B: card.generated,
            0x2F1B: lambda task: card.terminal("SampleClock"),
            0x2F1E: lambda task: card.terminal("StartTrigger"),
            0x217B: lambda task: len(task.channels),
            0x217E: lambda task: len(task.channels),
            0x1223: self._available,
        }
        handlers = {name: self._handler(name, call) for name, call in self._calls().items()}
        self._workers = ThreadPoolExecutor(8, "virtual DAQ")
        self._server = grpc.server(
            self._workers,
            [grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)],
            options=[("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)],
        )
        self.port: int = self._server.add_insecure_port(f"{HOST}:0")
        self._server.start()

    def close(self) -> None:
        self._server.stop(None).wait()
        with self.card.plant.lock:
            for task in list(self.card.tasks.values()):
                self.card.clear(task)
        self._workers.shutdown()

    def _is_connected(self, peer: str) -> bool:
        """NI-DAQmx frees a card when the process that holds it dies. Here its connection stands for it."""
        # gRPC's own list, since the system's takes too long to read on some PCs.
        servers = json.loads(cygrpc.channelz_get_servers(0))["server"]
        pages = (cygrpc.channelz_get_server_sockets(int(each["ref"]["serverId"]), 0, 0) for each in servers)
        return any(link["name"].endswith(peer) for page in pages for link in json.loads(page)["socketRef"])

    def _handler(self, name: str, call: Callable[[Any, Any], Reply]) -> Any:
        """`call` gets the request and its task, or the client's address if it names no task."""
        method = _SERVICE.methods_by_name[name]
        request_type = getattr(nidaqmx_pb2, method.input_type.name)
        reply_type = getattr(nidaqmx_pb2, method.output_type.name)

        def handle(request: Any, context: Any) -> Any:
            while not self.answering.wait(0.02) and context.is_active():
                pass
            if duration_s := self._duration_s(name):
                time.sleep(duration_s)
            try:
                with self.card.plant.lock:
                    if not context.is_active():
                        return reply_type()
                    subject = self._task(request) if hasattr(request, "task") else context.peer()
                    fields = call(request, subject)
                return fields if isinstance(fields, reply_type) else reply_type(**(fields or {}))
            except CardError as error:
                context.set_trailing_metadata([("ni-error", str(error.args[0]))])
                return context.abort(grpc.StatusCode.UNKNOWN, error.args[1])

        return grpc.unary_unary_rpc_method_handler(
            handle, request_type.FromString, reply_type.SerializeToString
        )

    def _duration_s(self, call: str) -> float:
        settings = self.card.settings
        if call == "TaskControl" and settings.is_compact_daq and settings.realtime:
            return _CHASSIS_COMMIT_S
        return settings.daq_reset_s if call == "ResetDevice" else 0.0

    def _calls(self) -> dict[str, Callable[[Any, Any], Reply]]:
        card = self.card
        task_getters = (
            "TaskAttributeString",
            "TimingAttributeDouble",
            "TimingAttributeString",
            "TrigAttributeString",
        )
        stream_getters = ("ReadAttributeUInt32", "WriteAttributeUInt32", "WriteAttributeUInt64")
        return {
            **{f"Get{name}": self._get for name in task_getters + stream_getters},
            **{
                f"GetDeviceAttribute{kind}": self._get_of_device
                for kind in ("String", "UInt32", "Int32", "Bool")
            },
            "GetSystemInfoAttributeUInt32": lambda request, peer: {"value": 24},
            "ResetDevice": lambda request, peer: card.reset(request.device_name),
            "CreateTask": lambda request, peer: self._create(peer),
            "CreateAIVoltageChan": lambda request, task: self._add_channels(request, task, "ai"),
            "CreateAICurrentChan": lambda request, task: self._add_channels(request, task, "ai", "A"),
            "CreateAOVoltageChan": lambda request, task: self._add_channels(request, task, "ao"),
            "CfgSampClkTiming": lambda request, task: card.set_clock(task, request.rate, request.source),
            "CfgDigEdgeStartTrig": lambda request, task: setattr(
                task, "trigger_terminal", request.trigger_source
            ),
            "SetBufferAttributeUInt32": lambda request, task: setattr(task, "buffer_size", request.value),
            "SetWriteAttributeInt32": self._set_regeneration,
            "TaskControl": self._control,
            "StartTask": lambda request, task: card.start(task),
            "StopTask": lambda request, task: card.stop(task),
            "ClearTask": lambda request, task: card.clear(task),
            "ReadAnalogF64": self._read,
            "WriteAnalogF64": self._write,
            "CreateWatchdogTimerTaskEx": self._create_watchdog,
            "CfgWatchdogAOExpirStates": self._set_expiry,
            "ControlWatchdogTask": self._control_watchdog,
        }

    def _task(self, request: Any) -> Task:
        if request.task.name not in self.card.tasks:
            raise CardError(-200088, "There is no such task.")
        return self.card.tasks[request.task.name]

    def _create(self, peer: str, **fields: Any) -> Reply:
        name = f"_unnamedTask<{next(self._numbers)}>"
        self.card.tasks[name] = Task(name, peer, **fields)
        return {"task": {"name": name}, "new_session_initialized": True}

    def _get(self, request: Any, task: Task) -> Reply:
        if request.attribute_raw not in self._task_attributes:
            raise CardError(*_UNSUPPORTED)
        return {"value": self._task_attributes[request.attribute_raw](task)}

    def _available(self, task: Task) -> int:
        task.check()
        return task.queued

    def _get_of_device(self, request: Any, peer: str) -> Reply:
        attributes = self._device_attributes(request.device_name)
        if request.attribute_raw not in attributes:
            raise CardError(*_UNSUPPORTED)
        value = attributes[request.attribute_raw]
        return {"value_raw": value.value} if isinstance(value, ProductCategory) else {"value": value}

    def _device_attributes(self, name: str) -> dict[int, object]:
        card = self.card
        common: dict[int, object] = {0x632: 0, 0x22CA: False}  # serial number; simulated by NI MAX
        if card.is_chassis(name):
            product = card.hardware.chassis_product
            return common | {0x631: f"{product} {VIRTUAL_MARK}", 0x29A9: ProductCategory.COMPACT_DAQ_CHASSIS}
        module = card.module(name)
        common |= {0x631: f"{module.product} {VIRTUAL_MARK}", 0x298F: not card.is_multiplexed}
        if module.chassis:
            return common | {0x29A9: ProductCategory.C_SERIES_MODULE, 0x29B7: module.chassis}
        return common | {0x29A9: ProductCategory.X_SERIES_DAQ}

    def _add_channels(self, request: Any, task: Task, kind: str, unit: str = "V") -> None:
        terminals = TerminalConfiguration(request.terminal_config_raw).name if kind == "ai" else "DEFAULT"
        for name in unflatten_channel_string(request.physical_channel):
            self.card.add_channel(task, kind, name, max(request.max_val, -request.min_val), unit, terminals)

    def _set_regeneration(self, request: Any, task: Task) -> None:
        if request.value_raw != RegenerationMode.DONT_ALLOW_REGENERATION.value:
            raise CardError(-200077, "The stand-in never regenerates.")

    def _control(self, request: Any, task: Task) -> None:
        if TaskMode(request.action_raw) not in (TaskMode.TASK_RESERVE, TaskMode.TASK_COMMIT):
            raise CardError(*_UNSUPPORTED)
        self.card.reserve(task)

    def _read(self, request: Any, task: Task) -> Any:
        samples_v = self.card.read(task, request.num_samps_per_chan, request.timeout)
        # Packed doubles are bytes on the wire. Setting them one by one would not keep up with 2 MS/s.
        packed = BytesValue(value=samples_v.astype("<f8").tobytes()).SerializeToString()
        reply = nidaqmx_pb2.ReadAnalogF64Response.FromString(_READ_ARRAY_TAG + packed[1:])
        reply.samps_per_chan_read = samples_v.shape[1]
        return reply

    def _write(self, request: Any, task: Task) -> Reply:
        self.card.write(task, np.array(request.write_array).reshape(len(task.channels), -1))
        return {"samps_per_chan_written": request.num_samps_per_chan}

    def _create_watchdog(self, request: Any, peer: str) -> Reply:
        card, name = self.card, request.device_name
        if card.settings.watchdog is False or (not card.is_chassis(name) and card.module(name).chassis):
            raise CardError(-200662, "This device has no watchdog.")
        return self._create(peer, kind="watchdog", timeout_s=request.timeout)

    def _set_expiry(self, request: Any, task: Task) -> None:
        if any(request.expir_state_array):
            raise CardError(-200077, "The stand-in's watchdog can only zero the outputs.")
        self.card.set_expiry(task, unflatten_channel_string(request.channel_names))

    def _control_watchdog(self, request: Any, task: Task) -> None:
        """Clearing an expiration does not revive a chassis."""
        if WDTTaskAction(request.action_raw) is WDTTaskAction.RESET_TIMER or self.card.watchdog_expired:
            self.card.reset_watchdog_timer(task)
