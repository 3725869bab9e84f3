"""The adaptive PLL's files, comparison and budget."""
