"""A step that a user writes as a Python function."""

from sequences.kind import Kind
from sequences.kinds.python.assessment import assess
from sequences.kinds.python.procedure import CustomStep

KIND = Kind("python", CustomStep, assess, noun="step of your own", most_drawn=30)
