"""The driver for a Plexim RT Box."""
