"""The adaptive PLL: in floating point, and as the bit-exact twin of the firmware."""
