"""Converter models and their control laws."""
