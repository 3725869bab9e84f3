"""The loss of the last machine: the device and a copy of it are left to carry a load."""

from analysis.events.island_limits import IslandingRequirement
from sequences.kind import Kind
from sequences.kinds.islanding.assessment import IslandFindings
from sequences.kinds.islanding.procedure import Islanding

KIND = Kind("islanding", Islanding, IslandFindings, IslandingRequirement)
