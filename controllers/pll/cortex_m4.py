"""The least and the most cycles that an instruction takes, by the Cortex-M4 Technical Reference Manual.

Tables 3-1 and 3-2 and section 3.3.2 of ARM DDI 0439D give them. docs/methods/pll-cycles.md lists each choice.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "plain", "multiply-add", "divide", "it", "nop", "load", "store", "pair", "list", "jump", "table"
]

_KINDS: dict[Kind, str] = {
    "plain": """adc add addw adr and asr bfc bfi bic clz cmn cmp eor lsl lsr mov movs movt movw mul mvn orn
        orr rbit rev ror rrx rsb sbc sbfx smlal smmla smmlar smmls smmlsr smmul smmulr smull ssat sub subw
        sxtb sxth teq tst ubfx umaal umlal umull usat uxtb uxth""",
    "multiply-add": "mla mls",
    "divide": "sdiv udiv",
    "it": "it",
    "nop": "nop",
    "load": "ldr ldrb ldrh ldrsb ldrsh",
    "store": "str strb strh",
    "pair": "ldrd strd",
    "list": "ldm ldmdb stm stmdb push pop",
    "jump": "b bl blx bx cbz cbnz",
    "table": "tbb tbh",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}


class Cycles(NamedTuple):
    low: int
    high: int


# Before the pipeline's refill, and with one more for each register of a list.
_CYCLES: dict[Kind, Cycles] = {
    "plain": Cycles(1, 1),
    "multiply-add": Cycles(1, 2),
    "divide": Cycles(2, 12),
    "it": Cycles(1, 1),
    "nop": Cycles(0, 1),
    "load": Cycles(2, 2),
    "store": Cycles(1, 2),
    "pair": Cycles(3, 3),
    "list": Cycles(1, 1),
    "jump": Cycles(1, 1),
    "table": Cycles(2, 3),
}
_REFILL = Cycles(1, 3)


class UnknownTiming(Exception):
    """The code does something for which no bound can be given."""


class Instruction(NamedTuple):
    address: int
    size: int
    name: str
    kind: Kind
    conditional: bool
    writes: frozenset[str]
    address_registers: frozenset[str]
    registers: tuple[str, ...]  # its operands, or those of its list
    constant: int | None  # its last immediate operand, such as a branch's target

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def jumps(self) -> bool:
        return self.kind in ("jump", "table") or "pc" in self.writes

    @property
    def reads_memory(self) -> bool:
        return self.name.startswith(("ld", "pop", "tb"))


def _instruction(found: Any) -> Instruction:
    from capstone import arm

    name = "nop" if found.mnemonic.startswith("nop") else found.insn_name()
    if name not in _KIND_OF:
        raise UnknownTiming(f"there is no timing for {found.mnemonic} at {found.address:#x}")
    kind, operands = _KIND_OF[name], found.operands
    registers = [found.reg_name(each.reg) for each in operands if each.type == arm.ARM_OP_REG]
    places = [each.mem for each in operands if each.type == arm.ARM_OP_MEM]
    bases = [found.reg_name(number) for place in places for number in (place.base, place.index) if number]
    if kind == "list":
        bases = ["sp" if name in ("push", "pop") else registers.pop(0)]
    writes = {found.reg_name(number) for number in found.regs_access()[1]}
    if kind in ("plain", "multiply-add", "divide") and name not in ("cmp", "cmn", "tst", "teq"):
        writes.add(registers[0])
    constants = [each.imm for each in operands if each.type == arm.ARM_OP_IMM]
    return Instruction(
        found.address,
        found.size,
        name,
        kind,
        kind != "it" and (found.cc not in (arm.ARM_CC_AL, arm.ARM_CC_INVALID) or name in ("cbz", "cbnz")),
        frozenset(writes),
        frozenset(bases),
        tuple(registers),
        constants[-1] if constants else None,
    )


def decode(code: bytes, address: int) -> Iterator[Instruction]:
    """From this address on. It must not lie inside an IT block."""
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    decoder.detail = True
    return map(_instruction, decoder.disasm(code[address:], address))


def cycles(before: Instruction | None, now: Instruction, taken: bool) -> Cycles:
    """With no wait states. `before` ran just before it, and `taken` says that it branched."""
    low, high = _CYCLES[now.kind]
    if now.kind == "list":
        # The manual's table and its example of a load differ by one.
        low, high = low + len(now.registers), high + len(now.registers) + now.reads_memory
    high += now.kind in ("load", "pair") and "pc" in now.address_registers  # it contends with the fetch
    if before:
        waits_for_address = bool((before.writes - {"pc"}) & now.address_registers)
        high += waits_for_address
        low -= now.kind == "load" and before.kind == "load" and not waits_for_address  # pipelined
        low -= now.kind == "it" and before.size == 2  # folded
    if taken:
        return Cycles(low + _REFILL.low, high + _REFILL.high)
    return Cycles(min(low, 1) if now.conditional else low, high)


def flash_accesses(before: Instruction | None, now: Instruction, taken: bool, reads_flash: bool) -> int:
    """The most, with a flash 32 bits wide and nothing that hides its wait states."""
    first_word = now.address // 4 if not before or before.end != now.address else (now.address + 3) // 4
    fetched = (now.end + 3) // 4 - first_word
    words_read = len(now.registers) if now.kind in ("pair", "list") else 1
    # A branch, and a read of data, may each have to wait for a fetch that is under way.
    return fetched + taken + (words_read + 1 if reads_flash else 0)


def run_cycles(run: Sequence[Instruction], ends_with_branch: bool = True) -> Cycles:
    """Of instructions in the order in which they ran, with no wait states."""
    taken = [*(now.end != after.address for now, after in pairwise(run)), ends_with_branch]
    each = [cycles(*step) for step in zip([None, *run], run, taken, strict=False)]
    return Cycles(sum(one.low for one in each), sum(one.high for one in each))
