"""Failures that a user can act on. The command prints them as one line, with no traceback."""


class RackwatchError(Exception):
    exit_code = 1


class InputError(RackwatchError):
    """A wrong call, a wrong configuration or unreadable input. Names the place and the cure."""

    exit_code = 2
