"""`python -m harness` is the `gridbench` command."""

from harness.system.shadowing import refuse_shadowing

refuse_shadowing()

from harness.cli.main import main  # noqa: E402

main()
