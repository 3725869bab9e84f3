"""The errors for anything that goes wrong on the bench."""

from typing import Literal

from analysis.errors import InputError

# How a device failed in an event. Any other way has no name.
FailureCause = Literal["tripped", "slipped", "no recovery"]


class PastLimit(InputError):
    """A setpoint is beyond this bench's limits or range."""


class BenchCannot(InputError):
    """The step is in good order, and this bench lacks something that it needs. It can only go untested."""


class MissingRole(BenchCannot):
    """The bench has no instrument for something that a step needs."""


class NotGranted(BenchCannot):
    """A step's event needs more than the bench file grants."""


class BenchFault(RuntimeError):
    """An instrument failed, a limit tripped or a sample was lost. Its message is one line."""


class Tripped(BenchFault):
    """A measurement passed a limit, or a protection acted. A person has to look before the next run."""


class DeviceFailed(Exception):
    """The device is disconnected after a failure of its own, and the step needs it. The bench is in order."""


class NothingRunning(BenchFault):
    """A simulator answers and runs no model. So it cannot be measured, and it makes no voltage."""
