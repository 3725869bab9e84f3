"""A bench's instruments, by name and by role."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from analysis.errors import InputError
from analysis.rating import Rating
from instruments.errors import BenchFault, MissingRole
from instruments.limits import Limits
from instruments.optional import HasNotes, has, lacking
from instruments.pair import Pair
from instruments.roles import (
    Acquisition,
    Contactor,
    Device,
    Instrument,
    Output,
    Role,
    Source,
    Target,
    Waveform,
)
from instruments.start_up import StartUp
from sequences.live.connection import Connection

POWER_UP_ROLES: frozenset[Role] = frozenset({"source", "waveform", "acquisition", "contactor", "device"})


class Bench:
    def __init__(
        self,
        instruments: Mapping[str, Instrument],
        rating: Rating,
        limits: Limits,
        start_up: StartUp | None = None,
    ) -> None:
        self.start_up = start_up or StartUp()
        self.instruments, self.rating, self.limits = instruments, rating, limits
        self.roles: dict[Role, Any] = {}
        holders: dict[Role, str] = {}
        for name, instrument in instruments.items():
            for role in sorted(instrument.roles):
                if role in holders:
                    raise InputError(
                        f"instruments.{holders[role]} and instruments.{name} are both the {role}"
                    )
                holders[role], self.roles[role] = name, instrument
        for role in sorted(POWER_UP_ROLES - set(holders)):
            raise InputError(f"no instrument is the {role}; one with no interface takes a manual driver")
        self._holders = holders
        self._connections = {name: Connection(instrument) for name, instrument in instruments.items()}
        self.source: Source = self.roles["source"]
        self.waveform: Waveform = self.roles["waveform"]
        self.acquisition: Acquisition = self.roles["acquisition"]
        if holders["waveform"] != holders["acquisition"] and isinstance(self.roles["waveform"], Output):
            self.waveform = self.acquisition = Pair(self.roles["waveform"], self.acquisition, rating.f0_hz)
        self.contactor: Contactor = self.roles["contactor"]
        self.device: Device = self.roles["device"]

    @property
    def resources(self) -> list[str]:
        return sorted({name for instrument in self.instruments.values() for name in instrument.resources})

    @property
    def manual_instruments(self) -> list[str]:
        return [name for name, instrument in self.instruments.items() if instrument.needs_operator]

    @property
    def report_notes(self) -> dict[str, list[str]]:
        """What the connected instruments have to say, by their names."""
        notes = {name: each.report_notes for name, each in self.instruments.items() if has(each, HasNotes)}
        return {name: [said] if isinstance(said, str) else list(said) for name, said in notes.items() if said}

    def require(self, *roles: Role) -> None:
        """For a step that uses these roles."""
        if absent := [role for role in roles if role not in self.roles]:
            *others, last = (f"a {role}" for role in absent)
            needed = f"{', '.join(others)} and {last}" if others else last
            raise MissingRole(f"it needs {needed}, and the bench has none")
        if "target" in roles and (missing := lacking(self.roles["target"], Target)):
            raise MissingRole(f"it needs a target that injects, and that driver lacks {', '.join(missing)}")

    def connect(self) -> dict[str, str]:
        """Each instrument's identity."""
        identities = {}
        for name, connection in self._connections.items():
            try:
                identities[name] = connection.open()
            except BenchFault as fault:
                raise BenchFault(f"instruments.{name}: {fault}") from fault
        return identities

    def reaching(self, role: Role) -> AbstractContextManager[None]:
        """Around a shutdown's use of a role, whose instrument may be unconnected or have lost its link."""
        return self._connections[self._holders[role]].in_use()

    def release(self, role: Role) -> None:
        self._connections[self._holders[role]].close()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
