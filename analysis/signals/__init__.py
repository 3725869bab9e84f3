"""Sampled three-phase signals: their frames, and whether they can be trusted."""
