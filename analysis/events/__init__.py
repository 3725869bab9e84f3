"""Large events, read cycle by cycle: dips, changes of the grid's strength, ramps and islanding."""
