"""The exceptions that pass between the gateway's layers, its adapters and its agents."""


class ConfigError(Exception):
    """The gateway cannot start as configured. The text says where, what and how to mend it."""


class StoreUnavailable(Exception):
    """The store did not take a write or answer a read. Trying again later may work."""


class Refused(Exception):
    """The record's state does not allow what was asked. Nothing was written."""


class NewerFormat(Refused, StoreUnavailable):
    """A later release has written to the store, so this one must not."""


class Fenced(Refused):
    """This process has lost its lease on the run or reply that it tried to act on."""


class Denied(Exception):
    """The sender is not in `allow_from`, and their message answers no question."""


class Rejected(Exception):
    """Raised by `Adapter.verify`: the delivery is not authentic (401) or not well formed (pass another status)."""

    def __init__(self, reason: str = "not authentic", status: int = 401, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers


class PlatformError(Exception):
    """A call to a platform failed. The text is logged, so it must hold no secret and no message text."""


class Retry(PlatformError):
    """The platform certainly did not act, and may later: throttling, an outage, bad credentials.

    `after` is a wait that the platform has asked for. `needs_mending` says that the cause is no throttle, but the
    account's credentials, permissions or connection, so the reply may be tried as soon as the account works again.
    """

    needs_mending = False

    def __init__(self, reason: str, after: float = 0, *, needs_mending: bool = False) -> None:
        super().__init__(reason)
        self.after = after
        self.needs_mending |= needs_mending  # a subclass may always have it


class Never(PlatformError):
    """The platform did not act and never will. Unless the chat is `unreachable`, its sender gets a notice."""

    def __init__(self, reason: str, *, unreachable: bool = False, window_closed: bool = False) -> None:
        super().__init__(reason)
        self.unreachable = unreachable
        self.window_closed = window_closed  # the platform will take the reply once the person writes


class Unknown(PlatformError):
    """The platform may or may not have acted."""


class NotStarted(Exception):
    """Raised by an agent that provably did nothing. The message stays queued and is tried again."""

    after: float = 0

    def __init__(self, *args: object, after: float = 0) -> None:
        super().__init__(*args)
        self.after = after


class AgentError(Exception):
    """A built-in agent's back end failed. The text is safe to log."""

    detail = ""  # the back end's own words; stored but never logged, since they may quote the message
    status = 0  # of its HTTP response, if there was one


class NotDone(Exception):
    """Raised by the function given to `run.once`: the action certainly did not happen, and may be tried again."""


class AlreadyDone(Exception):
    """Raised by `run.once`: the business key is used, and its result is another sender's or has been erased."""


class ResultError(Exception):
    """The action happened and is recorded as done, but its result could not be stored."""


class AttachmentError(Exception):
    """An attachment is too large, the platform would not hand it over, or its text cannot be had."""


class Jammed(AgentError):
    """A model refuses the conversation, perhaps for something in its history. The sender is told about `/new`."""
