"""Drivers for instruments that take lines of text over VISA."""
