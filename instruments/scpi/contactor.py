"""A contactor or breaker behind an instrument that takes lines of text. The bench file gives the commands."""

from typing import ClassVar

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.roles import Role
from instruments.scpi.commands import Query, SomeCommands
from instruments.scpi.link import ScpiInstrument, ScpiSettings


class ScpiContactorSettings(ScpiSettings):
    close_commands: SomeCommands
    open_commands: SomeCommands
    closed_query: Query


class ScpiContactor(ScpiInstrument):
    settings_type: ClassVar[type[Settings]] = ScpiContactorSettings
    roles: frozenset[Role] = frozenset({"contactor"})
    title = "contactor"

    def __init__(self, settings: ScpiContactorSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings)
        self._settings = settings

    def set_closed(self, closed: bool) -> None:
        if closed:
            self.switch_on(self._settings.close_commands, self._settings.closed_query)
        else:
            self.switch_off(self._settings.open_commands, self._settings.closed_query)

    def is_closed(self) -> bool:
        return self.query_flag(self._settings.closed_query)


class ScpiGridBreaker(ScpiContactor):
    roles: frozenset[Role] = frozenset({"grid_breaker"})
    title = "grid breaker"
