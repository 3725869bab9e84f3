"""A user's controller with its power stage, as a device file gives it. Nothing here runs its code."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.spelling import suggestion
from controllers.sampled.description import Description, Tunable, Value
from controllers.sampled.mapping import Wiring, connect
from controllers.sampled.settings import SAMPLE_TIMES_S, ControllerTable, PowerStageTable


@dataclass(frozen=True)
class ControllerFile:
    """It holds the content, so that a run is of one build, on whichever machine a step runs."""

    path: Path
    # In a Python file.
    class_name: str
    content: bytes = field(repr=False)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def on_disk(self, scratch: Path) -> Path:
        """In its own folder if it is still there, since it may need its neighbours."""
        if self.path.is_file() and self.path.read_bytes() == self.content:
            return self.path
        if not (kept := scratch / self.path.name).exists():  # Writing over a loaded library would crash it.
            kept.write_bytes(self.content)
        return kept


@dataclass(frozen=True)
class ControllerDevice:
    name: str
    rating: Rating
    power_stage: PowerStageTable
    table: ControllerTable
    file: ControllerFile
    description: Description
    # What the controller said when it was given the file's parameters.
    remarks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._check_sample_time()
        tunables = {tunable.name: tunable for tunable in self.description.parameters}
        for name, value in self.table.parameters.items():
            if name not in tunables:
                problem = f"the controller has no such parameter. {suggestion(name, tunables)}"
            elif not (problem := _misfit(tunables[name], value)):
                continue
            raise InputError(f"controller.parameters.{name}: {problem}")
        if lacking := [name for name, value in self._all_parameters.items() if value is None]:
            raise InputError(f"controller.parameters: give {', '.join(lacking)}, which it has no default for")
        reference = {"voltage": "v_ref", "power": "q_ref"}[self.reactive_kind]
        if reference not in self.wiring.sources and self.table.reactive_kind:
            raise InputError(f"controller.reactive_kind: no input is mapped to {reference}")
        if 2 * self.power_stage.dead_time_s * self.switching_hz >= 1:
            raise InputError("power_stage.dead_time_s: it must be less than half a period of the carrier")
        if (dc_v := self.power_stage.dc_voltage_v) and dc_v < self.rating.peak_voltage_v:
            raise InputError(
                f"power_stage.dc_voltage_v: {dc_v:g} V is too low for a rated {self.rating.v_base_v:g} V. "
                "Give the voltage of the whole link, in volts"
            )

    def _check_sample_time(self) -> None:
        own_s, given_s = self.description.sample_time_s, self.table.sample_time_s
        least_s, most_s = SAMPLE_TIMES_S
        if isinstance(own_s, int | float) and least_s <= own_s <= most_s:
            if given_s and not (self.description.takes_any_sample_time or math.isclose(given_s, own_s)):
                raise InputError(f"controller.sample_time_s: the controller is built for {own_s:g} s")
        elif not given_s:
            raise InputError(
                f"controller.sample_time_s: required, since the controller states none from {least_s:g} to "
                f"{most_s:g} s"
            )

    @cached_property
    def wiring(self) -> Wiring:
        return connect(self.description, self.table, self.rating, self.power_stage.dc_voltage_v)

    @property
    def sample_time_s(self) -> float:
        return float(self.table.sample_time_s or self.description.sample_time_s or math.nan)

    @property
    def switching_hz(self) -> float:
        return self.power_stage.switching_hz or 1 / self.sample_time_s

    @property
    def reactive_kind(self) -> Literal["voltage", "power"]:
        return self.table.reactive_kind or ("voltage" if "v_ref" in self.wiring.sources else "power")

    @property
    def changed_parameters(self) -> dict[str, Value]:
        """Those of the device file, each in the controller's own type."""
        kinds = {tunable.name: tunable.kind for tunable in self.description.parameters}
        return {name: kinds[name](value) for name, value in self.table.parameters.items()}

    @property
    def _all_parameters(self) -> dict[str, Value | None]:
        return {each.name: each.default for each in self.description.parameters} | self.table.parameters

    @property
    def parameters(self) -> dict[str, Value | None]:
        """The power stage's, and the controller's, which come first where a name is shared."""
        return self.power_stage.model_dump() | self._all_parameters

    def with_parameters(self, **changes: Value) -> Self:
        stage_keys = PowerStageTable.model_fields.keys() - self._all_parameters.keys()
        stage = {name: changes.pop(name) for name in stage_keys & changes.keys()}
        try:
            power_stage = PowerStageTable.model_validate(self.power_stage.model_dump() | stage)
        except ValidationError as error:
            raise InputError(f"power_stage: {', '.join(stage)}: {error.errors()[0]['msg']}") from error
        table = self.table.model_copy(update={"parameters": self.table.parameters | changes})
        return replace(self, power_stage=power_stage, table=table)

    def meaning(self) -> list[object]:
        """All that decides what a run of it measures."""
        table = self.table.model_dump(exclude={"file", "timeout_s"})
        return [self.power_stage.model_dump(), table, self.file.sha256, self.file.class_name]

    @property
    def identity(self) -> str:
        about = self.description
        version = f"version {about.version}" if about.version else "no version"
        return (
            f"{about.name}, {version} ({about.interface}, {self.file.path.name}, SHA-256 {self.file.sha256})"
        )


def _misfit(tunable: Tunable, value: Value) -> str:
    if isinstance(value, str) or tunable.kind is str:
        is_fit = isinstance(value, str) and tunable.kind is str
        return "" if is_fit else f"should be {'text' if tunable.kind is str else 'a number'}, not {value!r}"
    if not math.isfinite(value):
        return f"should be a finite number, not {value}"
    if tunable.kind is not float and tunable.kind(value) != value:
        return f"should be {'a whole number' if tunable.kind is int else 'true or false'}, not {value:g}"
    if tunable.least is not None and value < tunable.least:
        return f"{value:g} is below the controller's minimum of {tunable.least:g}"
    if tunable.most is not None and value > tunable.most:
        return f"{value:g} is above the controller's maximum of {tunable.most:g}"
    return ""
