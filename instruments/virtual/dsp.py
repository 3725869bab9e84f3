"""The virtual DSP: the PLL firmware on a socket, closing the loop with the grid-following converter."""

import socket
import threading
from typing import Any, Literal

import numpy as np

from analysis.arrays import Complexes
from controllers.grid_following.model import GridFollowing
from controllers.grid_following.simulation import GridFollowingConverter
from controllers.pll import protocol
from controllers.pll.design import default_design
from controllers.pll.device_twin import TwinDevice
from controllers.pll.emulator import EmulatedDevice
from controllers.pll.toolchain import missing_tools
from instruments.dsp.budget import DspBudget
from instruments.virtual.loopback import HOST, LoopbackServer

Engine = Literal["auto", "emulator", "twin"]
_IDLE_SAMPLES = 500


def dsp_table(port: int = 0) -> dict[str, Any]:
    # A request may have to wait for a block of the plant, on a busy PC.
    return {"driver": "dsp", "port": f"socket://{HOST}:{port}", "timeout_s": 3.0}


class _SharedConverter(GridFollowingConverter):
    """The plant's thread and the link's take turns at the firmware, as an interrupt and a main loop do."""

    def __init__(self, model: GridFollowing, firmware: EmulatedDevice | TwinDevice) -> None:
        super().__init__(model, firmware)
        self.firmware, self.lock, self.running = firmware, threading.RLock(), False

    def set_running(self, running: bool) -> None:
        with self.lock:
            self.running = running
            self.firmware.set_running(running)
            self.idle(1)

    def idle(self, samples: int) -> None:
        with self.lock:
            for _ in range(samples):
                self.firmware.step(self.firmware.state, 0j, 0j)

    def synchronise(self, bus_pu: complex) -> None:
        with self.lock:
            super().synchronise(bus_pu)

    def advance(self, source_pu: Complexes, grid_pu: complex | None) -> tuple[Complexes, Complexes]:
        with self.lock:
            return super().advance(source_pu, grid_pu)


class VirtualDsp:
    """Entering it starts the server, and gives its table for a bench file.

    `auto` is the cross-compiled image in the emulator if the firmware tools are installed, or else the twin.
    """

    def __init__(
        self, model: GridFollowing, engine: Engine = "auto", budget: DspBudget | None = None
    ) -> None:
        self._budget = budget.model_dump(exclude_unset=True) if budget else {}
        design = default_design().for_converter(model.rating, model.parameters.sample_hz)
        emulated = engine == "emulator" or (engine == "auto" and not missing_tools())
        self.converter = _SharedConverter(model, EmulatedDevice(design) if emulated else TwinDevice(design))
        # Compiles now what would otherwise be compiled while a driver waits.
        self.converter.advance(np.empty(0, complex), 0j)
        self.converter.set_running(False)

    def __enter__(self) -> dict[str, Any]:
        self._server = LoopbackServer(self._serve)
        return dsp_table(self._server.port) | self._budget

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        reader = protocol.FrameReader()
        while octets := connection.recv(4096):
            connection.sendall(self.answer(octets, reader))

    def answer(self, octets: bytes, reader: protocol.FrameReader) -> bytes:
        """`reader` has had the line's earlier octets."""
        converter = self.converter
        # The plant makes no samples while the converter is stopped, so a wish for telemetry does.
        watching = any(words[0] >> 8 & 0xFF == protocol.Command.TELEMETRY for words in reader.feed(octets))
        with converter.lock:
            converter.idle(_IDLE_SAMPLES if watching and not converter.running else 0)
            return converter.firmware.serve(octets)
