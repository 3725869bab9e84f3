"""Runs sequences at set times, and keeps an index of them."""
