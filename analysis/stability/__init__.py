"""Small-signal stability: from equations by their modes, and from scans by the Nyquist criterion."""
