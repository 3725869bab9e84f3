"""Frequency responses: their algebra, their fits and their uncertainty."""
