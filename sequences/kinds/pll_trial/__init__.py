"""The PLL under one injected tone."""
