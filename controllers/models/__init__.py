"""The built-in control laws, one in each file, and the blocks that they share."""
