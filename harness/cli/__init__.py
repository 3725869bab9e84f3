"""The `gridbench` command: one module for each subcommand."""
