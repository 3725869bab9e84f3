"""The driver for NI data acquisition cards."""
