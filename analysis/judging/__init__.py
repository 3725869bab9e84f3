"""Grid codes, their limits, and the verdicts against them."""
