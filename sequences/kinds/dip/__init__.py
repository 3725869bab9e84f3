"""The dip test: a dip, a swell or a ride-through profile of the source's voltage."""

from analysis.events.dip_limits import DipRequirement
from sequences.kind import Kind
from sequences.kinds.dip.assessment import assess
from sequences.kinds.dip.procedure import DipTest

KIND = Kind("dip", DipTest, assess, DipRequirement)
