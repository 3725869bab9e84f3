"""Stand-ins on loopback for every instrument, in front of one simulated plant."""
