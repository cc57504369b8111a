"""Errors that a user can act on. Each message names the cause and the remedy."""


class QuakeDetectError(Exception):
    """The command could not do its job."""

    exit_code = 1


class InputError(QuakeDetectError):
    """Wrong usage, settings or input table."""

    exit_code = 2


class BusyError(QuakeDetectError):
    """Another run holds the catalog folder."""

    exit_code = 75
