"""Errors that users can act on. Every front end shows the message as one line."""

from enum import StrEnum, auto


class FailureCode(StrEnum):
    """Why a job did not succeed. Programs test this; the message is for users."""

    ERROR = auto()
    CANCELLED = auto()
    ENGINE_LOST = auto()
    INTERNAL = auto()


class UnchoirError(Exception):
    """A job failed. The message names the file and the cause."""

    code = FailureCode.ERROR


class UsageError(UnchoirError):
    """The request is invalid, regardless of the content of its input."""


class Cancelled(UnchoirError):
    """The user stopped the job."""

    code = FailureCode.CANCELLED

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
