"""The frequency ramp test: inertia, droop and damping."""

from analysis.judging.ramp_limits import RampRequirement
from sequences.kind import Kind
from sequences.kinds.rocof.assessment import assess
from sequences.kinds.rocof.procedure import RampTest

KIND = Kind("rocof", RampTest, assess, RampRequirement, noun="frequency ramp test")
