"""Bench roles, their drivers, and the virtual bench."""
