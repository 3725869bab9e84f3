"""A step that a user writes."""
