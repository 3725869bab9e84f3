"""Results and captures, written for other tools."""
