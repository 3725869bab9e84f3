"""The grid's impedance, from the converter's own injection."""

from sequences.kind import Kind
from sequences.kinds.impedance_sweep.assessment import assess
from sequences.kinds.impedance_sweep.procedure import ImpedanceSweep

KIND = Kind("impedance-sweep", ImpedanceSweep, assess, noun="impedance sweep", domain="frequency")
