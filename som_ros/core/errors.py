"""The error that users are meant to read."""


class SomError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause."""
