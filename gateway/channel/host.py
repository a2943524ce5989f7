"""The gateway as one account's adapter sees it."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import msgspec
from aiohttp import web

from ..config.load import AccountConfig
from ..model.message import Message
from ..model.outcome import Outcome
from ..support.background import in_background
from ..support.logs import log
from .client import Client
from .files import decode_files
from .http import MAX_BODY, SMALL_BODY, Delivery, off_loop, read_delivery
from .sessions import Sessions

Acknowledge = Callable[[bool], Awaitable[object]]  # it is told whether the event was stored
ChatOf = Callable[[Any], object]
T = TypeVar("T")


class Inbox(Protocol):
    """Where an account's events go."""

    closing: bool

    async def take(self, event: Any) -> list[tuple[Message, Outcome]]: ...

    async def receive(self, event: Any) -> bool: ...

    async def dispatch(self, event: Any, acknowledge: Acknowledge, chat_of: ChatOf | None) -> None: ...

    def allows(self, message: Message) -> bool: ...

    def set_connection(self, state: str) -> None: ...


class Host:
    """What the gateway offers an adapter, as `self.host`.

    `request` makes an HTTP request, and `log` writes to the log. `provider` and `name` identify the account. `sessions`
    reads what is stored.
    """

    def __init__(self, account: AccountConfig, inbox: Inbox, sessions: Sessions, client: Client) -> None:
        self._inbox = inbox
        self.provider = account.provider
        self.name = account.name
        self.sessions = sessions
        self.client = client
        self.request = client.request
        self.log = log.bind(channel=account.id)

    async def walk(self, content: Any, read: Callable[..., T], *arguments: Any) -> T:
        """Return `read(*arguments)`, which walks this JSON content. If that is large, it runs in a thread."""
        try:
            is_small = len(msgspec.json.encode(content)) <= SMALL_BODY
        except UnicodeEncodeError:  # half an emoji
            is_small = False
        return read(*arguments) if is_small else await off_loop(read, *arguments)

    # These need no account, so code that has no host at hand calls them on the class.
    in_background = staticmethod(in_background)
    decode_files = staticmethod(decode_files)

    # For a long connection

    def dispatch(self, event: Any, acknowledge: Acknowledge, *, chat_of: ChatOf | None = None) -> Awaitable[None]:
        """Begin to parse and store an authentic event, and return so that the next can be read.

        The gateway then calls `await acknowledge(stored)`. Events are parsed side by side, and those for which
        `chat_of(event)` is the same are stored in the order of these calls. Without `chat_of`, all are.
        """
        return self._inbox.dispatch(event, acknowledge, chat_of)

    def receive(self, event: Any) -> Awaitable[bool]:
        """Parse and store an authentic event, and wait for that. Acknowledge it only if this returns True."""
        return self._inbox.receive(event)

    def connected(self) -> None:
        """Report that the long connection is up."""
        self._inbox.set_connection("connected")

    # For a channel that is its own platform, as Web is

    async def read(self, request: web.Request, limit: int = MAX_BODY) -> Delivery:
        """Read a request to one of the adapter's own routes, within the limits of a webhook. Raises `Rejected`."""
        return await read_delivery(request, limit)

    def allows(self, message: Message) -> bool:
        """Whether `allow_from` admits the message's sender. Anyone else's message never reaches the agent."""
        return self._inbox.allows(message)

    def admit(self, event: Any) -> Awaitable[list[tuple[Message, Outcome]]]:
        """Parse and store an event as `receive` does, and return what became of each message.

        Raises `StoreUnavailable`.
        """
        return self._inbox.take(event)

    @property
    def closing(self) -> bool:
        """Whether the gateway is stopping.

        It then wakes all who watch a session, and they should end their responses.
        """
        return self._inbox.closing
