"""The cross-compiled firmware, running on an emulated Cortex-M4."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from controllers.pll import twin
from controllers.pll import words as w
from controllers.pll.design import Design
from controllers.pll.port import PllOutput
from controllers.pll.toolchain import emulator_image

INTERRUPT = "board_sample"
_RAM_AT, _REGION_BYTES = 0x2000_0000, 0x1_0000
_RETURN_AT = _REGION_BYTES - 4
_LINE_OCTETS = 2048
# A request this short can end only so many frames that their replies fit the line.
_CHUNK_OCTETS = 9
_MAILBOX = np.dtype(
    [("input", "<i4", (4,)), *((name, "<u4") for name in ("running", "instructions", "received", "sent"))]
    + [(name, "u1", (_LINE_OCTETS,)) for name in ("from_host", "to_host")]
)


@njit
def _step(state: Any, v: complex, i: complex) -> PllOutput:
    core, inputs, interrupt = state
    inputs[0], inputs[1], inputs[2], inputs[3] = twin.inputs(core, v, i)
    if not interrupt():
        raise RuntimeError("the emulated firmware has crashed")
    return twin.reading(core)


class EmulatedDevice(twin.FixedPll):
    """A `Pll` whose `core` lies in the emulated RAM. It counts instructions, which are not cycles."""

    step = staticmethod(_step)

    def __init__(self, design: Design | w.Words) -> None:
        image = emulator_image()
        import unicorn
        from unicorn import arm_const as arm

        self._at, self._flash = image.symbols, image.flash
        self._ram = np.zeros(_REGION_BYTES, np.uint8)
        self._cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
        cpu.mem_map(0, _REGION_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        cpu.mem_write(0, self._flash)
        # The images of all sets differ only here.
        words = w.set_words(design) if isinstance(design, Design) else design
        cpu.mem_write(self._at["gb_default_set"], words.astype("<i4").tobytes())
        access = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        cpu.mem_map_ptr(_RAM_AT, _REGION_BYTES, access, self._ram.ctypes.data)
        cpu.reg_write(arm.UC_ARM_REG_SP, _RAM_AT + _REGION_BYTES)
        cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count_block)
        self._link_register = arm.UC_ARM_REG_LR

        self.instructions = 0
        self._blocks: list[tuple[int, int]] = []
        self._block_instructions: dict[tuple[int, int], int] = {}
        self._counter_at = self._at["gb_port_cycles"] & ~1
        self._mailbox = self._view("mailbox", _MAILBOX)
        self._words = self._ram[self._at["mailbox"] - _RAM_AT :].view("<i4").data
        self.core = self._view("device", twin.STATE)
        self.state = self.core, self._mailbox["input"], ctypes.CFUNCTYPE(ctypes.c_int)(self._interrupt)
        self._crash = unicorn.UcError
        self._call("board_reset")

    def _view(self, symbol: str, dtype: np.dtype[Any]) -> Any:
        return np.frombuffer(self._ram, dtype, 1, self._at[symbol] - _RAM_AT)[0]

    def _count_block(self, cpu: Any, address: int, size: int, _: None) -> None:
        """An instruction that an IT block skips counts too, as it takes a cycle."""
        self._blocks.append((address, size))
        if address == self._counter_at:
            self._words[5] = self.instructions & 0x7FFFFFFF
        count = self._block_instructions.get((address, size))
        if count is None:
            count, place = 0, address
            while place < address + size:
                count, place = count + 1, place + (4 if self._flash[place + 1] >= 0xE8 else 2)
            self._block_instructions[address, size] = count
        self.instructions += count

    def _call(self, function: str) -> None:
        """Afterwards `instructions` is what the call took."""
        self.instructions = 0
        self._blocks.clear()
        self._cpu.reg_write(self._link_register, _RETURN_AT | 1)
        self._cpu.emu_start(self._at[function], _RETURN_AT)

    def _interrupt(self) -> bool:
        """Called from compiled code, which no exception can pass through."""
        try:
            self._call(INTERRUPT)
        except self._crash:
            return False
        return True

    def trace(self, inputs: Sequence[int]) -> tuple[tuple[int, int], ...]:
        """Runs the interrupt on Q16 inputs. Returns the address and size of each stretch of code that ran."""
        self._mailbox["input"] = inputs
        self._call(INTERRUPT)
        return tuple(self._blocks)

    def watch_flash_reads(self) -> set[int]:
        """The set gets the address of each instruction that reads data from flash from now on."""
        from unicorn import UC_HOOK_MEM_READ
        from unicorn.arm_const import UC_ARM_REG_PC

        readers: set[int] = set()
        self._cpu.hook_add(
            UC_HOOK_MEM_READ,
            lambda cpu, *_: readers.add(cpu.reg_read(UC_ARM_REG_PC)),
            begin=0,
            end=_REGION_BYTES,
        )
        self._cpu.ctl_flush_tb()
        return readers

    def set_running(self, running: bool) -> None:
        self._mailbox["running"] = running

    def serve(self, octets: bytes) -> bytes:
        """What the firmware sends in reply to these octets."""
        replies = []
        for first in range(0, len(octets), _CHUNK_OCTETS):
            chunk = np.frombuffer(octets[first : first + _CHUNK_OCTETS], np.uint8)
            self._mailbox["from_host"][: len(chunk)], self._mailbox["received"] = chunk, len(chunk)
            self._call("board_serve")
            replies.append(self._mailbox["to_host"][: self._mailbox["sent"]].tobytes())
        return b"".join(replies)
