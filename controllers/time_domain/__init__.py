"""Models stepped through time, for a simulated bench."""
