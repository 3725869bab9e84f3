"""Reads a bench file, and makes its drivers. Nothing here opens a connection."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances
from controllers.sampled.device import ControllerDevice
from harness.benches.ideal import IdealBench, SimulationTable
from harness.configuration import builtin, toml_file
from harness.storage.evidence.lab_record import Equipment, Particulars
from harness.storage.evidence.manifest import NOT_NAMED
from instruments.dsp.budget import DspBudget
from instruments.limits import Limits
from instruments.registry import driver_class, driver_file
from instruments.roles import Instrument
from instruments.second_unit import RATING_KEY, SecondUnit
from instruments.start_up import StartUp
from instruments.virtual.settings import VirtualSettings
from sequences.live.bench import Bench

if TYPE_CHECKING:
    from harness.benches.controller_site import ControllerSite
    from harness.benches.simulated import Simulation


class InstrumentTable(Settings):
    """The other keys are the driver's own."""

    model_config = ConfigDict(extra="allow")
    driver: str
    # Its rated power makes a device the second unit.
    second_unit_va: PositiveFloat | None = None


class VirtualTable(VirtualSettings):
    device: str = "gfm-strong"
    # What runs the firmware of a device that has a DSP.
    dsp: Literal["auto", "emulator", "twin"] = "auto"
    dsp_budget: DspBudget = DspBudget()


class BenchFile(Settings):
    name: str = ""
    device_under_test: str = ""
    notes: str = ""
    # A program and its arguments, run when a shutdown is not confirmed.
    alarm_command: tuple[str, ...] = ()
    record: Particulars = Particulars()
    equipment: dict[str, Equipment] = Field(default_factory=dict)
    rating: Rating
    limits: Limits = Limits()
    sensors: SensorTolerances = EXACT_SENSORS
    instruments: dict[str, InstrumentTable] = Field(default_factory=dict)
    virtual: VirtualTable | None = None
    simulation: SimulationTable | None = None

    @model_validator(mode="after")
    def _is_one_kind_of_bench(self) -> Self:
        if sum(map(bool, (self.instruments, self.virtual, self.simulation))) != 1:
            raise ValueError(
                "a bench has either [instruments.NAME] tables or a [virtual] table or a [simulation] table"
            )
        if self.simulation and self.model_fields_set & {"limits", "sensors"}:
            raise ValueError(
                "a [simulation] has no limits and no sensor errors: leave out [limits] and [sensors]"
            )
        # Only a simulation may leave the table out.
        stated = (
            self.sensors.model_fields_set
            if not self.instruments or "sensors" in self.model_fields_set
            else ()
        )
        missing = [name for name in SensorTolerances.model_fields if name not in stated]
        if missing:
            raise ValueError(
                f"give the [sensors] tolerances {', '.join(missing)}: without them a verdict would assume "
                "perfect sensors"
            )
        return self


@dataclass(frozen=True)
class BenchDefinition:
    path: Path
    file: BenchFile
    simulation: "Simulation | IdealBench | None" = None
    # The files that it came from, by the names under which a run folder keeps them.
    inputs: dict[str, bytes] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.file.name or self.path.stem

    @property
    def device_name(self) -> str:
        named = self.file.device_under_test
        if self.simulation is None:
            return named or NOT_NAMED
        return (
            f"{named} (simulated by {self.simulation.device.name})" if named else self.simulation.device.name
        )

    @property
    def ideal(self) -> IdealBench | None:
        return self.simulation if isinstance(self.simulation, IdealBench) else None

    @property
    def controller(self) -> "ControllerSite | None":
        """A user's controller, while its stand-ins are running."""
        simulation = self.simulation
        return None if simulation is None or isinstance(simulation, IdealBench) else simulation.controller

    @property
    def how_to_clear(self) -> str:
        return f'The bench is latched. Look at it, and then run: gridbench bench clear --bench "{self.path}"'

    def resources(self, bench: Bench) -> list[str]:
        """What the lock and the latch go by. The file stands in if no driver names its instrument."""
        return bench.resources or [f"file:{self.path.resolve()}"]

    def alarm_command(self) -> list[str]:
        """With the program's whole path. It is looked for beside the bench file, and then on the PATH."""
        if not self.file.alarm_command:
            return []
        name, *arguments = self.file.alarm_command
        program = shutil.which(str(self.path.absolute().parent / name)) or shutil.which(name)
        if program is None:
            raise InputError(f"{self.path}: alarm_command: there is no program {name!r} that can be run")
        return [program, *arguments]

    def meaning(self) -> Any:
        """All that decides what a run measures."""
        device = self.simulation and (
            self.simulation.device.meaning()
            if isinstance(self.simulation.device, ControllerDevice)
            else self.simulation.device.parameters,
            self.simulation.protection.model_dump(),
        )
        return self.file.model_dump(
            exclude={
                "notes": True,
                "alarm_command": True,
                "record": True,
                "equipment": True,
                "virtual": {"device"},
                "simulation": {"device"},
            }
        ), device

    def instrument_tables(self) -> Mapping[str, Mapping[str, Any]]:
        if self.simulation is None:
            return {name: table.model_dump() for name, table in self.file.instruments.items()}
        return {} if isinstance(self.simulation, IdealBench) else self.simulation.planned_tables()

    def build(self, tables: Mapping[str, Mapping[str, Any]] | None = None) -> Bench:
        """`tables` are those of stand-ins that are running. Without them a virtual bench is only a plan."""
        if isinstance(self.simulation, IdealBench):
            return self.simulation.planned()
        if tables is None:
            tables = self.instrument_tables()
        built = {name: self._driver(f"instruments.{name}", dict(tables[name])) for name in tables}
        instruments = {name: instrument for name, (instrument, _) in built.items()}
        of_device = (settings for instrument, settings in built.values() if "device" in instrument.roles)
        start_up = next((settings for settings in of_device if isinstance(settings, StartUp)), None)
        try:
            return Bench(instruments, self.file.rating, self.file.limits, start_up)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error

    def driver(self, name: str) -> Instrument:
        """A further driver for one of the file's instruments."""
        return self._driver(f"instruments.{name}", self.file.instruments[name].model_dump())[0]

    def served(self, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The bench file by which other processes reach these running stand-ins."""
        own = self.file.model_dump(exclude={"virtual"}, exclude_none=True)
        return own | {"name": self.name, "device_under_test": self.device_name, "instruments": tables}

    def _driver(self, key: str, table: dict[str, Any]) -> tuple[Instrument, Settings]:
        try:
            driver = driver_class(table.pop("driver"), self.path.parent)
        except InputError as error:
            raise InputError(f"{self.path}: {key}.driver: {error}") from error
        rating, second_va = self.file.rating, table.pop(RATING_KEY, None)
        if second_va:
            rating = rating.model_copy(update={"s_base_va": second_va})
        settings_type = driver.settings_type
        # Any device takes the start-up's keys, whether or not its driver knows of them.
        if added := table.keys() & (StartUp.model_fields.keys() - settings_type.model_fields.keys()):
            settings_type = type(settings_type.__name__, (settings_type, StartUp), {})
        settings = toml_file.validate(settings_type, table, self.path, key)
        paths = {name: self.path.parent / value for name, value in settings if isinstance(value, Path)}
        widest = self.file.limits.in_event
        try:
            instrument = driver(settings.model_copy(update=paths), rating, widest)
            if added and "device" not in instrument.roles:
                raise InputError(f"{min(added)} belongs in the table of the device")
            if second_va:
                start_up = settings if isinstance(settings, StartUp) else StartUp()
                second = SecondUnit(instrument, second_va / self.file.rating.s_base_va, start_up)
                return cast(Instrument, second), settings
            return instrument, settings
        except InputError as error:
            raise InputError(f"{self.path}: {key}: {error}") from error


def load_bench(name_or_path: str | Path, device: str | None = None, beside: Path = Path()) -> BenchDefinition:
    """`device` replaces the one on a virtual bench."""
    path = builtin.find("benches", name_or_path, beside)
    file = toml_file.load(BenchFile, path)
    inputs = {"bench.toml": path.read_bytes()}
    simulated = file.virtual or file.simulation
    if simulated is None:
        if device:
            raise InputError(
                f"only a virtual bench lets its device be chosen, and {path} names instruments. Leave out "
                "--device"
            )
        sources = dict.fromkeys(driver_file(table.driver, path.parent) for table in file.instruments.values())
        # One that is missing is reported when the drivers are made.
        for number, source in enumerate([each for each in sources if each and each.is_file()], 1):
            inputs[f"driver-{number}-{source.stem}.py"] = source.read_bytes()
        # Drivers are made later, and by the guardian, whatever the working folder is then.
        return BenchDefinition(path.absolute(), file, inputs=inputs)

    from harness.benches.simulated import Simulation
    from harness.configuration.device_file import device_inputs

    device_path = builtin.find("devices", device or simulated.device, beside if device else path.parent)
    if isinstance(simulated, SimulationTable):
        ideal = IdealBench.around(device_path, simulated, file.rating)
        file = file.model_copy(update={"limits": ideal.limits, "rating": ideal.rating})
        return BenchDefinition(path, file, ideal, inputs | device_inputs(device_path))
    simulation = Simulation(simulated, file.rating, file.limits.in_event, device_path)
    file = file.model_copy(update={"rating": simulation.rating})
    return BenchDefinition(path, file, simulation, inputs | device_inputs(device_path))


def load_bench_to_switch_off(name_or_path: str | Path, warn: Callable[[str], None]) -> BenchDefinition:
    """Only the rating and the instruments have to be right. Whatever else is wrong is left out."""
    try:
        return load_bench(name_or_path)
    except InputError as mistake:
        path = builtin.find("benches", name_or_path, Path())
        table = toml_file.read_table(path)
        if "instruments" not in table:
            raise
        kept: dict[str, Any] = {key: table[key] for key in ("rating", "instruments") if key in table}
        kept |= {"sensors": EXACT_SENSORS.model_dump(), "limits": {}}
        file = toml_file.validate(BenchFile, kept, path)
        warn(f"{mistake}. Switching off goes ahead.")

    def keep(key: str, value: Any) -> None:
        nonlocal file
        with suppress(InputError):
            file = toml_file.validate(BenchFile, kept | {key: value}, path)
            kept[key] = value

    for key, value in table.items():
        if key == "limits" and isinstance(value, dict):
            for name in value:
                keep(key, kept[key] | {name: value[name]})
        else:
            keep(key, value)
    return BenchDefinition(path.absolute(), file)
