"""The grid-following converter of "BP Neural Network-Based Adaptive Phase-Locked Loop" (its Tables 1, 2)."""
