"""The simulation bench: an ideal source and ideal sensors around a device, with no instruments."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn, Self, TypeAlias, cast

from pydantic import Field, NonNegativeFloat, PositiveFloat

from analysis.arrays import Complexes
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import SensorTolerances
from controllers.model import Model
from controllers.sampled.description import ControllerFailed
from controllers.sampled.device import ControllerDevice
from controllers.time_domain.lone_site import LoneSite
from controllers.time_domain.site import Site, SiteBlock, SiteCircuit
from harness.benches.controller_site import ControllerSite, store_monitors
from harness.storage.evidence.manifest import Simulated
from instruments.limits import EventLimits, Limits
from instruments.roles import VIRTUAL_MARK, Instrument
from instruments.start_up import StartUp
from instruments.virtual import ideal
from instruments.virtual.plant import Plant
from instruments.virtual.protection import ProtectionSettings
from instruments.virtual.settings import VirtualSettings
from sequences.live.bench import Bench
from sequences.live.rig import StepRecorder

if TYPE_CHECKING:
    from controllers.grid_following.model import GridFollowing
    from instruments.virtual.dsp import VirtualDsp

SimulatedDevice: TypeAlias = "Model | ControllerDevice | GridFollowing"

# The solvers are accurate to 0.1 %. It widens each interval as a sensor's error would, since samples with
# no noise would give an interval of no width.
NUMERICAL_ERROR = SensorTolerances(
    voltage_gain_percent=0.1, voltage_phase_deg=0.05, current_gain_percent=0.1, current_phase_deg=0.05
)
# Nothing can be harmed, so these only tell a device that has run away. The oscillation keeps its usual
# limit, by which a device is also seen to have recovered from an event.
_LIMITS = Limits(
    voltage_pu=1.5,
    current_pu=3,
    peak_voltage_pu=2,
    peak_current_pu=5,
    frequency_deviation_hz=10,
    dc_voltage_pu=0.2,
    dc_current_pu=0.5,
    power_pu=2,
    phase_jump_deg=180,
    magnitude_jump_percent=100,
    bandwidth_hz=2000,
    events=EventLimits(
        voltage_pu=2,
        least_voltage_pu=0,
        current_pu=5,
        peak_voltage_pu=2.5,
        peak_current_pu=8,
        frequency_deviation_hz=15,
        dc_voltage_pu=0.5,
        dc_current_pu=1,
        oscillation_pu=5,
        magnitude_jump_percent=200,
        duration_s=3600,
        recovery_s=600,
        switch_under_load=True,
        islanding=True,
    ),
)
# Of a step that declares none, as on the bench virtual-campaign.
RECOVERY_S = 10.0
# Twenty steps to a cycle of a 2 kHz tone.
_LEAST_STEP_RATE_HZ = 40_000.0
_SET_BY_THE_BENCH = {"f0_hz", "p_ref_pu", "q_ref_pu", "v_ref_pu"}


class SimulationTable(Settings):
    device: str = "gfm-storage"
    sample_rate_hz: float = Field(10_000.0, ge=5000, le=1e6)
    # R and X, in series with any test impedance.
    source_impedance_pu: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)
    dispatch_timeout_s: PositiveFloat = 120.0
    # The peak of a multi-sine, which a scan uses in full unless the device distorts.
    perturbation_pu: float = Field(0.02, gt=0, le=0.2)
    # The rating of the second unit, which is a copy of the device, over the device's.
    second_unit_share: float = Field(0.5, ge=0.05, le=20)


class _StrictSite(ControllerSite):
    """With no stand-in between, the step can be told of a failure at once."""

    def advance(self, source_pu: Complexes, circuit: SiteCircuit) -> SiteBlock:
        block = super().advance(source_pu, circuit)
        if self.failure:
            raise ControllerFailed(self.failure)
        return block


@dataclass(frozen=True)
class IdealBench:
    """It holds nothing that is open, so a worker can be sent a copy."""

    settings: SimulationTable
    rating: Rating
    device: SimulatedDevice
    protection: ProtectionSettings

    @classmethod
    def around(cls, device_path: Path, settings: SimulationTable, rating: Rating) -> Self:
        from harness.configuration.device_file import load_device, load_protection

        device = load_device(device_path)
        if isinstance(device, ControllerDevice):
            rating = device.rating
        elif not isinstance(device, Model):
            device = device.with_parameters(**rating.model_dump())
            if device.parameters.sample_hz % settings.sample_rate_hz:
                raise InputError(
                    f"{device.name} is simulated at {device.parameters.sample_hz:g} samples a second, so "
                    "sample_rate_hz has to divide that"
                )
        return cls(settings, rating, device, load_protection(device_path))

    @property
    def _controller(self) -> ControllerDevice | None:
        return self.device if isinstance(self.device, ControllerDevice) else None

    @property
    def _has_dsp(self) -> bool:
        """Such a device is simulated alone, at its own sample rate."""
        return not isinstance(self.device, Model | ControllerDevice)

    @property
    def limits(self) -> Limits:
        return _LIMITS.model_copy(update={"perturbation_pu": self.settings.perturbation_pu})

    @property
    def simulated(self) -> Simulated:
        controller = self._controller
        named = f"the controller {controller.identity}" if controller else f"the model {self.device.name}"
        return Simulated(device=named, numerical_error=NUMERICAL_ERROR)

    @property
    def identities(self) -> dict[str, str]:
        bench = {"simulation": f"{VIRTUAL_MARK}: an ideal source and ideal sensors"}
        return bench | {"controller": self._controller.identity} if self._controller else bench

    @property
    def report_notes(self) -> dict[str, list[str]]:
        return {"controller": list(self._controller.remarks)} if self._controller else {}

    def stand_ins(self, realtime: bool = False) -> NoReturn:
        raise InputError(
            "a simulation has no instruments to check, serve or switch off: use the bench virtual"
        )

    def device_at(self, parameters: Mapping[str, float]) -> SimulatedDevice:
        for name in () if self._controller else parameters.keys() & _SET_BY_THE_BENCH:
            raise InputError(f"{name} is set by the bench's [rating] or by a step's dispatch, and not here")
        return self.device.with_parameters(**parameters)

    def planned(self) -> Bench:
        return self._bench(self._parts(), None)

    @contextmanager
    def running(
        self, parameters: Mapping[str, float], with_second_unit: bool, recorder: StepRecorder
    ) -> Iterator[Bench]:
        """A new plant, with everything off. The recorder gets a controller's own outputs at the end."""
        device, parts = self.device_at(parameters), self._parts()
        share = self.settings.second_unit_share if with_second_unit else None
        settings = VirtualSettings(
            source_impedance_pu=self.settings.source_impedance_pu, protection=self.protection
        )
        step_s = 1 / (self.settings.sample_rate_hz * self._steps_per_sample)
        with ExitStack() as held:
            site: Site
            firmware = None
            if isinstance(device, Model):
                from controllers.time_domain.model_site import ModelSite

                site = ModelSite(device.with_parameters(f0_hz=self.rating.f0_hz), step_s, share)
            elif isinstance(device, ControllerDevice):
                site = controller = held.enter_context(_StrictSite(device, step_s, share))
                held.callback(store_monitors, controller, recorder)
                settings = settings.model_copy(update={"start_delay_s": device.table.start_delay_s})
            else:
                from instruments.virtual.dsp import VirtualDsp

                firmware = VirtualDsp(device, "twin")
                site = LoneSite(firmware.converter)
            plant = Plant(settings, self.rating.f0_hz, site)
            for part in parts.values():
                part.plant = plant
            yield self._bench(parts, firmware)

    @property
    def _steps_per_sample(self) -> int:
        if not isinstance(self.device, Model | ControllerDevice):
            return round(self.device.parameters.sample_hz / self.settings.sample_rate_hz)
        return math.ceil(_LEAST_STEP_RATE_HZ / self.settings.sample_rate_hz)

    @property
    def _reactive_kind(self) -> Literal["voltage", "power"]:
        if isinstance(self.device, ControllerDevice):
            return self.device.reactive_kind
        by_voltage = isinstance(self.device, Model) and self.device.reactive_reference == "v_ref_pu"
        return "voltage" if by_voltage else "power"

    def _parts(self) -> dict[str, ideal.IdealPart]:
        settings, kind = self.settings, self._reactive_kind
        parts = {
            "source": ideal.IdealSource(self.rating, settings.sample_rate_hz, self._steps_per_sample),
            "test_impedance": ideal.IdealImpedance("test_impedance"),
            "contactor": ideal.IdealContactor("contactor"),
            "device": ideal.IdealUnit("device", kind),
        }
        if self._has_dsp:
            return parts
        return parts | {
            "load": ideal.IdealLoad("load"),
            "grid_breaker": ideal.IdealBreaker("grid_breaker"),
            "second_unit": ideal.IdealUnit("second_unit", kind, settings.second_unit_share),
        }

    def _bench(self, parts: Mapping[str, ideal.IdealPart], firmware: "VirtualDsp | None") -> Bench:
        instruments = cast(dict[str, Instrument], dict(parts))
        if self._has_dsp:
            from instruments.virtual.ideal_dsp import IdealDsp

            instruments["target"] = IdealDsp(self.rating, self.limits, firmware)
        start_up = StartUp(start_order="contactor-first", dispatch_timeout_s=self.settings.dispatch_timeout_s)
        return Bench(instruments, self.rating, self.limits, start_up)
