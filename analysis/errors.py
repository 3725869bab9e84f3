"""The error for anything that a user can put right."""


class InputError(ValueError):
    """Bad usage or input. Its message is one line that names the cause."""
