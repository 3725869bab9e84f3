"""From a bench file to connected instruments: the lock, the guardian and the signals."""
