"""The grid's impedance, from the converter's own injection."""
