"""Steps to ever weaker grids, each at the clearing of a fault."""

from analysis.events.dip_limits import ScrStepsRequirement
from sequences.kind import Kind
from sequences.kinds.scr_steps.assessment import assess
from sequences.kinds.scr_steps.procedure import ScrSteps

KIND = Kind("scr-steps", ScrSteps, assess, ScrStepsRequirement, noun="weak-grid test")
