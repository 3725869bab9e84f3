"""A load behind any instrument that takes lines of text. The bench file gives every command."""

from typing import ClassVar, Self

from pydantic import model_validator

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.load_settings import LoadSettings, LoadStep, load_quantities, no_such_load
from instruments.roles import Role
from instruments.scpi.commands import Commands, Query, SomeCommands, with_values
from instruments.scpi.link import ScpiInstrument, ScpiSettings


class ScpiLoadStep(LoadStep):
    commands: SomeCommands


class ScpiLoadSettings(ScpiSettings, LoadSettings):
    steps: tuple[ScpiLoadStep, ...] = ()
    # After a step's own. They may have fields, such as "{p_w}".
    on_commands: Commands = ()
    off_commands: SomeCommands
    on_query: Query

    @model_validator(mode="after")
    def _can_be_set(self) -> Self:
        if self.most_va and "{" not in "".join(self.on_commands):
            raise ValueError("with most_va, on_commands have to set the power, by a field such as {p_w}")
        return self


class ScpiLoad(ScpiInstrument):
    settings_type: ClassVar[type[Settings]] = ScpiLoadSettings
    roles: frozenset[Role] = frozenset({"load"})
    title = "load"

    def __init__(self, settings: ScpiLoadSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings)
        self._settings, self._rating = settings, rating
        for step in settings.steps or [LoadStep(p_w=1)]:
            self._commands(step)  # A wrong field shows before anything is on.

    def _commands(self, step: LoadStep) -> tuple[str, ...]:
        own = step.commands if isinstance(step, ScpiLoadStep) else ()
        values = load_quantities(step, self._rating)
        return tuple(with_values(command, values) for command in (*own, *self._settings.on_commands))

    def offers(self, power_pu: complex) -> bool:
        return not power_pu or self._settings.step_for(power_pu, self._rating) is not None

    def set_load(self, power_pu: complex) -> None:
        if not power_pu:
            self.switch_off(self._settings.off_commands, self._settings.on_query)
        elif step := self._settings.step_for(power_pu, self._rating):
            self.switch_on(self._commands(step), self._settings.on_query)
        else:
            raise self.fault(no_such_load(power_pu))

    def is_loaded(self) -> bool:
        return self.query_flag(self._settings.on_query)
