"""The error for anything that goes wrong on the bench."""


class BenchFault(RuntimeError):
    """An instrument failed, a limit tripped or a sample was lost. Its message is one line."""
