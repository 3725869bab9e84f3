"""The frequency scan. It is judged by the envelope that a jump's limits imply."""

from analysis.judging.jump_limits import JumpRequirement
from sequences.kind import Kind
from sequences.kinds.scan.assessment import assess
from sequences.kinds.scan.procedure import Scan

KIND = Kind("scan", Scan, assess, JumpRequirement, noun="scan", domain="frequency")
