"""The events that `run_sequence` gives to its `on_event`."""

from sequences.live.run_events import (
    Checked,
    DeviceDisconnected,
    Dropped,
    ImpedanceSwitched,
    LimitsChanged,
    Measured,
    Progress,
    RunEvent,
    ShutDown,
    StepEnded,
    StepStarted,
    Switched,
)

__all__ = [
    "Checked",
    "DeviceDisconnected",
    "Dropped",
    "ImpedanceSwitched",
    "LimitsChanged",
    "Measured",
    "Progress",
    "RunEvent",
    "ShutDown",
    "StepEnded",
    "StepStarted",
    "Switched",
]
