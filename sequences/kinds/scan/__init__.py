"""The frequency scan."""
