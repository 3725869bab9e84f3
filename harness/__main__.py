"""`python -m harness` is the `gridbench` command."""

from harness.cli.main import main

main()
