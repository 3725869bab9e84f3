"""Models linearised: alone, behind a grid impedance, or in a network."""
