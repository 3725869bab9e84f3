"""The TOML files that users write, and the built-in ones."""
