"""A user's own controller, called sample by sample, and the power stage around it."""
