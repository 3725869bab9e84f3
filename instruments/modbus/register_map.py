"""Registers as a bench file describes them, and their values as 16-bit words."""

import struct
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from analysis.settings import Settings
from instruments.modbus.unit import Table

WordOrder = Literal["high-first", "low-first"]
Address = Annotated[int, Field(ge=0, le=0xFFFF)]
Quantity = Literal["p_pu", "p_w", "p_kw", "q_pu", "q_var", "q_kvar", "v_pu", "v_ll_v", "v_ln_v"]

_FORMATS = {"uint16": ">H", "int16": ">h", "uint32": ">I", "int32": ">i", "float32": ">f"}


def one_or_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def to_words(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))


def to_bytes(words: list[int]) -> bytes:
    return struct.pack(f">{len(words)}H", *words)


class Register(Settings):
    """Addresses are those on the wire, which count from zero."""

    coil: Address | None = None
    discrete_input: Address | None = None
    holding_register: Address | None = None
    input_register: Address | None = None
    type: Literal["uint16", "int16", "uint32", "int32", "float32"] = "uint16"
    # The value is in these bits, and counts from the lowest of them.
    mask: int | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _is_one_register(self) -> Self:
        if sum(getattr(self, table) is not None for table in get_args(Table)) != 1:
            raise ValueError(f"give the address as one of {', '.join(get_args(Table))}")
        if self.is_bit and (self.mask or self.type != "uint16"):
            raise ValueError(f"{self.name} is one bit, so it has no type or mask")
        if self.mask and (not self.type.startswith("uint") or self.mask >> 16 * self.count):
            raise ValueError(f"a mask needs an unsigned type that holds it, and {self.type} is not one")
        return self

    @property
    def table(self) -> Table:
        table: Table = next(table for table in get_args(Table) if getattr(self, table) is not None)
        return table

    @property
    def address(self) -> int:
        return int(getattr(self, self.table))

    @property
    def name(self) -> str:
        return f"{self.table.replace('_', ' ')} {self.address}"

    @property
    def is_bit(self) -> bool:
        return not self.table.endswith("register")

    @property
    def count(self) -> int:
        return struct.calcsize(_FORMATS[self.type]) // 2

    @property
    def _lowest_bit(self) -> int:
        return self.mask & -self.mask if self.mask else 1

    def decode(self, words: list[int], order: WordOrder) -> float:
        (value,) = struct.unpack(_FORMATS[self.type], to_bytes(_ordered(words, order)))
        return float((value & self.mask) // self._lowest_bit if self.mask else value)

    def encode(self, value: float, order: WordOrder = "high-first") -> list[int]:
        """Raises ValueError if it does not fit. Bits outside the mask are zero."""
        misfit = f"{value:g} does not fit {self.name}"
        if self.is_bit and value not in (0, 1):
            raise ValueError(f"{misfit}, which is 0 or 1")
        if self.type != "float32":
            if not float(value).is_integer():
                raise ValueError(f"{misfit}, which holds whole numbers")
            value = int(value) * self._lowest_bit
            if self.mask and value & ~self.mask:
                raise ValueError(f"{misfit} under the mask {self.mask:#x}: the mask's lowest bit counts as 1")
        try:
            return _ordered(to_words(struct.pack(_FORMATS[self.type], value)), order)
        except (struct.error, OverflowError):
            raise ValueError(f"{misfit}, whose type is {self.type}") from None

    def merge(self, words: list[int], present: list[int], order: WordOrder) -> list[int]:
        """Keeps the present bits outside the mask."""
        masks = _ordered(to_words((self.mask or 0).to_bytes(2 * self.count)), order)
        return [word | old & ~mask for word, old, mask in zip(words, present, masks, strict=True)]


def _ordered(words: list[int], order: WordOrder) -> list[int]:
    return words if order == "high-first" else words[::-1]


class Write(Register):
    value: float | None = None
    # A wait afterwards, which makes a pulse.
    pause_s: float = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        if self.table not in ("coil", "holding_register"):
            raise ValueError(f"{self.name} cannot be written: only a coil or a holding_register can")
        if self.value is not None:
            self.encode(self.value)
        return self


class RegisterCommand(Write):
    value: float


class ReferenceWrite(Write):
    """A reference, or a fixed value such as a command to apply the references."""

    quantity: Quantity | None = None
    # How much of the quantity one count stands for. A negative scale reverses the sign.
    scale: float = 1.0

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if (self.value is None) == (self.quantity is None):
            raise ValueError("give either a quantity or a fixed value")
        if self.scale == 0 or (self.quantity is None and self.scale != 1):
            raise ValueError("a scale needs a quantity, and must not be zero")
        return self

    def content(self, quantities: dict[str, float]) -> float:
        if self.quantity is None:
            return self.value or 0.0
        counts = quantities[self.quantity] / self.scale
        return counts if self.type == "float32" else round(counts)


Values = Annotated[tuple[int, ...], BeforeValidator(one_or_list), Field(min_length=1)]


class Flag(Register):
    """True for the values in `on`, and false for any other."""

    on: Values = (1,)

    @model_validator(mode="after")
    def _on_fits(self) -> Self:
        for value in self.on:
            self.encode(value)
        return self


class State(Flag):
    """Off has to be as certain as on, so a value in neither list is a fault."""

    off: Values | None = None

    @property
    def off_values(self) -> tuple[int, ...]:
        return self.off or ((1,) if 0 in self.on else (0,))

    @model_validator(mode="after")
    def _off_fits(self) -> Self:
        for value in self.off_values:
            self.encode(value)
            if value in self.on:
                raise ValueError(f"{value} cannot be both on and off")
        return self


class IdentityRegister(Register):
    # The number of registers, each with two characters. Without it, the identity is a number.
    text_length: int | None = Field(None, ge=1, le=125)
