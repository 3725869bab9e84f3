"""The jump test: one jump of the source's phase or magnitude."""

from analysis.judging.jump_limits import JumpRequirement
from sequences.kind import Kind
from sequences.kinds.jump.assessment import assess
from sequences.kinds.jump.procedure import JumpTest

KIND = Kind("step", JumpTest, assess, JumpRequirement)
