"""The jump test."""
