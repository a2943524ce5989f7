from enum import StrEnum


class Outcome(StrEnum):
    """What admission made of a message. The platform gets the same success for each."""

    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    DENIED = "denied"
