"""The PLL under one injected tone."""

from sequences.kind import Kind
from sequences.kinds.pll_trial.assessment import assess
from sequences.kinds.pll_trial.procedure import PllTrial

KIND = Kind("pll-trial", PllTrial, assess, noun="PLL trial")
