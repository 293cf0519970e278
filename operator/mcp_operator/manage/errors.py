"""Failures that the user can act on. Each message says what is wrong and what to do next."""


class ManageError(Exception):
    pass


class NotFoundError(ManageError):
    pass


class StillWaitingError(ManageError):
    """The request was stored, and the operator has not carried it out in time."""
