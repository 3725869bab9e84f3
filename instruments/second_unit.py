"""The `second_unit` role: any driver of a device, for the converter that shares an island with it."""

from typing import Any

from analysis.errors import InputError
from instruments.roles import Role
from instruments.start_up import StartUp

# The key that gives a table of the bench file this role. Its value is the unit's rated power.
RATING_KEY = "second_unit_va"


class SecondUnit:
    """It has the driver's members. References are per unit on its own rating, `share` times the device's."""

    roles: frozenset[Role] = frozenset({"second_unit"})

    def __init__(self, driver: Any, share: float, start_up: StartUp) -> None:
        if set(driver.roles) != {"device"}:
            raise InputError(f"{RATING_KEY} needs a driver that is a device and nothing else")
        if driver.needs_operator:
            raise InputError("a second unit has to stop without an operator, since it keeps an island live")
        self._driver, self.share, self.start_up = driver, share, start_up

    def __dir__(self) -> list[str]:
        return dir(self._driver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)
