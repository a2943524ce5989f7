"""What is kept about an account: its rules, its limits, and the people who write to it."""

from typing import Any, Literal

import msgspec

from ..content import Rate
from ..language import Language, LanguageSetting
from .base import ExpiringDocument, Stored
from .desk import Desk


class Profile(Stored, kw_only=True):
    """An account's rules. They are stored for the processes that lack the account or its secrets."""

    id: str  # provider/name
    identity: str = ""  # stays the same when the account is renamed
    siblings: list[str] = []  # the accounts configured beside it, which cannot be its new name
    ttl: float = 0
    stale_after: float | None = None
    merge: float = 0
    merge_max: float = 0
    language: LanguageSetting = "both"
    notices: dict[str, list[str]] = {}  # ready to send, in that language; under `auto`, in both
    notices_in: dict[str, dict[str, list[str]]] = {}  # under `auto`, in each language alone
    on_crash: Literal["hold", "resume"] = "hold"
    question_timeout: float = 23 * 3600
    commands: dict[str, str] = {}  # each spelling, with new or stop
    group_history: Literal["shared", "each"] = "shared"
    remembers_apart: bool = False  # whatever `group_history` says, the agent has a memory for each member
    reply_limit: int = 4000
    rates: list[Rate] = []
    window: float = 0  # seconds after a person's message in which the platform accepts replies; 0 for no limit
    invites: bool = False  # whether it can invite a person to write when the window is closed
    keeps_files: float = 0  # seconds for which a file may still be needed after it is sent
    shows_decisions: bool = False
    has_middleware: bool = False  # so the agent may see less of a message than the store has
    only_receives: bool = False  # its messages are another system's events, and nothing can be sent back
    has_ticks: bool = False  # those events are the ticks of a schedule
    serves_tools: bool = False  # each of those events is a tool call, whose client collects the outcome
    sets_reminders: bool = False
    desk: Desk | None = None  # who can take over its conversations
    desk_chats: dict[str, list[str]] = {}  # the sessions of its chats that are a desk, each with the colleagues there

    def notice(self, name: str, language: Language | None) -> list[str]:
        """A notice's parts, in a message's language unless this account is set to one."""
        return self.notices_in.get(language or "both", self.notices).get(name, [])


class Contact(ExpiringDocument):
    """When and where a person or a group last wrote. It is kept only for accounts that have a `window`."""

    id: str  # the address's session
    route: dict[str, Any] = {}
    wrote_at: float = 0
    held: list[str] = []  # the replies that wait for them to write
    invitation: str = ""
    opened_at: float = 0  # when the waiting replies were last released
    ids: list[str] = []  # the sessions of all their addresses, the most lasting first
    name: str = ""
    noted_at: float = 0  # when their message came, by our clock
    window_refused: bool = False  # since then, the platform has said that the window is closed

    @property
    def owner(self) -> str:
        return self.ids[0] if self.ids else self.id


class Pace(ExpiringDocument):
    """The times of the recent sends that count towards one rate limit, or the time of the last notice about a flood."""

    id: str
    sent: list[float] = []
    last_put_off: float = 0


class Outage(ExpiringDocument):
    """Why an account's sends are paused (`delivery/breaker.py`), or it receives nothing (`intake/reception.py`)."""

    id: str  # the account's; for receiving, with `receiving:` before it
    since: float
    reason: str = ""
    tries: int = 0  # how often an operator has asked to try now
    is_lasting: bool = False  # receiving has failed for so long that it needs a person


class ScheduleCursor(ExpiringDocument):
    """How far a schedule has come. It never expires. See `ledger/inbox/ticks.py`."""

    id: str  # the account's
    timetable: str  # its cron expression and its zone
    covered: float  # every tick up to this time has run, or has been recorded as skipped or missed
    offered: list[tuple[float, float]] = []  # the latest stretches in which no tick was missed: their first and last
    is_unbroken: bool = False  # the last of those goes on with the next tick


class Streak(ExpiringDocument):
    """Counts repeats of one text that each follow a reply, to detect an auto-responder.

    See `ledger/inbox/floods.py`.
    """

    id: str
    since: int  # the record whose reply began it
    last_at: float = 0
    messages: int = 0
    weight: int = 0
    is_a_person: bool = False  # the sender has written more often than the bot has replied


class Stranger(msgspec.Struct, array_like=True):
    sender: str
    name: str
    aliases: list[str]
    at: float
    count: int
    keys: list[str]  # digests of their latest messages' keys


class Strangers(ExpiringDocument):
    """Some of the senders that an account has turned away."""

    id: str
    senders: list[Stranger] = []


class UsedCredential(ExpiringDocument):
    """The bodies that a `Credential` is bound to. See `ledger/inbox/credentials.py`."""

    id: str
    first_used: float
    bodies: list[str] = []


class Listener(ExpiringDocument):
    """The lease of the one replica that listens to an account. See `intake/standby.py`."""

    id: str  # the account's `Profile.identity`
    holder: str
    renewed_at: float
