"""The built-in kinds of test, one in each folder."""
