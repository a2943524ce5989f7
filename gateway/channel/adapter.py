"""The adapter interface. An adapter verifies, parses and sends; it never dedupes, stores or retries."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from aiohttp import web
from pydantic import SecretStr

from ..config.fields import Account
from ..model.address import Address, Destination
from ..model.content import File, Rate
from ..model.key import DEFAULT_TTL
from ..model.mentions import Mention
from ..model.message import Attachment, Message, Receipt
from ..model.outcome import Outcome
from ..support.errors import Never
from ..support.ids import derive
from ..support.jsonio import encode
from .host import Host
from .http import Delivery
from .outgoing import Reply

S = TypeVar("S", bound=Account)

# What code raises when it reads JSON of a shape that it did not expect.
SHAPE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class Adapter(ABC, Generic[S]):
    """Connects the gateway to one chat platform. Each instance serves one account.

    Subclass it and define `verify`, `parse` and `send`. The other methods are optional, and each adds a feature such as
    files or buttons. The gateway does all deduplication, storage and retrying, so an adapter makes each call once.

    `self.settings` is the account's configuration, an instance of `Settings`. `self.host` offers HTTP and logging. The
    class attributes describe the platform, with all times in seconds. Test an adapter with
    `gateway.testing.AdapterContract`.
    """

    Settings: ClassVar[type[Account]] = Account
    # The HTTP method of a delivery, and the path that the platform adds to the webhook's URL, such as "/events/{id}".
    webhook_route: ClassVar[tuple[str, str]] = ("POST", "")
    retry_window: float = 0  # for how long the platform delivers a message again
    default_ttl: ClassVar[float] = DEFAULT_TTL  # never less than `retry_window`
    reply_limit: ClassVar[int] = 4000  # the largest size of one message, as `measure` counts it
    resend_window: ClassVar[float] = 0  # for how long the platform shows a repeated `Reply.id` only once
    rates: ClassVar[Sequence[Rate]] = ()  # the platform's limits on messages that the bot starts
    window: ClassVar[float] = 0  # for how long after someone writes the bot may write to them; 0 for always
    keeps_files: ClassVar[float] = 0  # for how long after it is sent a file may be needed again
    preview_interval: ClassVar[float] = 1
    sends_content: ClassVar[bool] = False  # it has no `upload`, so `send_file` needs the bytes in `reply.content`
    has_webhook: ClassVar[bool] = True  # if not, `verify` is never called
    has_quotes: ClassVar[bool] = True  # a message can name one of the bot's, by `quoted_id` or `thread_root`
    one_listener: ClassVar[bool] = False  # only one replica at a time may `listen`

    invites: bool = False  # `invite` can reach someone outside the window
    streams: bool = False  # if so, `listen` runs and the webhook is not served
    needs_mention: bool = False  # in a group, the bot hears only messages that mention it
    endpoint: str = ""  # the path that its clients call, if that is not its webhook's
    page: str = ""  # the path of a page for people, shown at start
    reply_to: str | None = None  # if it has no `send`: the address that gets the agent's replies, from the setting `to`

    def __init__(self, settings: S, host: Host) -> None:
        self.settings = settings
        self.host = host

    @abstractmethod
    def verify(self, delivery: Delivery) -> Any:
        """Check that a webhook request is authentic, and return the event that it carries, for `parse`.

        Raise `Rejected` if it is not authentic. To answer a handshake, return a `web.Response`.
        """

    @abstractmethod
    async def parse(self, event: Any) -> Iterable[Message | Receipt]:
        """Return the messages and receipts in an event. If this raises, the event is stored for the operator.

        `Retry` and `StoreUnavailable` are exceptions: the gateway answers 503, so that the platform delivers the event
        again.
        """

    async def send(self, reply: Reply) -> str | Receipt | None:
        """Make one attempt to send one part of a reply. Return the platform's id for it, if there is one.

        If the platform certainly did not take the part, raise `Retry` to try later, or `Never` to give up. Any other
        exception means that the part may have arrived.

        An adapter without `send` only receives. Its messages are events, which are never answers or commands.
        """
        raise Never("this channel only receives")

    async def acknowledge(self, delivery: Delivery, admitted: list[tuple[Message, Outcome]]) -> web.StreamResponse:
        """Return the HTTP response to a delivery, once all of it is stored. This is called for duplicates too.

        Raise `Retry` to answer 503, so that the platform delivers it again.
        """
        return web.Response()

    def format(self, text: str) -> str:
        """Convert an agent's Markdown to the platform's markup."""
        return text

    def measure(self, text: str) -> int:
        """Return a text's size as the platform counts it for `reply_limit`. It must be at least `len(text)`."""
        return len(text)

    async def complete(self, message: Message) -> None:
        """Fetch and fill in what a `partial` message lacks, such as its quote. The message runs even if this raises."""
        return

    async def read_thread(self, message: Message) -> list[Message]:
        """Return what was said in the message's `thread` before it, oldest first: the root, and about the latest 50.

        Give each the `id` that `parse` or `send` would. The message runs even if this raises.
        """
        return []

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Return an attachment's content. Raise a `PlatformError` if it cannot be fetched within `limit` bytes."""
        raise Never("this channel cannot fetch attachments")

    async def show_working(self, message: Message) -> None:
        """Show that the bot is working, as with a typing indicator.

        This is called when a run has lasted a second, and cancelled when the run ends.
        """
        return

    async def check(self) -> str:
        """Try the credentials, and return a line that says what was found. Raise a `PlatformError` if they do not work.

        The gateway also calls this to learn whether a platform is back after an outage, so make a real call each time.
        """
        return "nothing to try"

    async def listen(self) -> None:
        """Keep a long connection open, and pass its events to `host.dispatch` or `host.receive`.

        If this ends, it is called again with back-off.
        """
        raise NotImplementedError

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        """Return any further routes to serve on the public listener."""
        return ()

    # Speaking first

    def locate(self, address: Address) -> Destination:
        """Return where a send to this address goes. Define this to let the bot write first.

        If the id cannot be one of this platform's, raise a `ValueError` that shows the right form.
        """
        raise ValueError(f"{address.channel} can only answer: its adapter has no `locate`")

    def in_thread(self, route: dict[str, Any], root: str) -> dict[str, Any]:
        """Return the route into the thread under one of the bot's messages, whose id from `send` is `root`."""
        return route

    async def invite(self, reply: Reply) -> str | Receipt | None:
        """Ask someone outside the `window` to write, so that the replies waiting for them can go.

        Return and raise as `send` does.
        """
        raise NotImplementedError

    def check_variables(self, variables: dict[str, str]) -> None:
        """Raise `ValueError` unless these variables of a send can fill the invitation's template."""
        if variables:
            raise ValueError("this account has no template, so a send to it takes no variables")

    def phone_of(self, message: Message) -> str:
        """Return the sender's phone number, such as `+15550100`, if the platform vouches for one."""
        return ""

    # Mentions

    def mention(self, person: Mention) -> str:
        """Return the markup that notifies a person.

        If you define this, `send` must put the markup before the text for each of `reply.mentions`; the gateway leaves
        room for it. Otherwise the gateway puts plain names in the text.
        """
        raise NotImplementedError

    # Files

    def check_file(self, file: File) -> None:
        """Raise a `ValueError` that states the limit if the platform cannot take this file."""
        if type(self).send_file is Adapter.send_file:
            raise ValueError(f"{self.host.provider} takes no files: its adapter has no `send_file`")

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        """Upload a file, and return the platform's handle for it.

        This must show nothing in the chat, since it is repeated after any failure.
        """
        return ""

    async def send_file(self, reply: Reply) -> str | Receipt | None:
        """Send `reply.file`, whose handle from `upload` is `reply.handle`. Return and raise as `send` does."""
        raise NotImplementedError

    # Buttons

    async def send_buttons(self, reply: Reply) -> str | Receipt | None:
        """Send a question with `reply.choices` as buttons.

        Return and raise as `send` does. After `Never`, the question is sent as text.
        """
        raise NotImplementedError

    async def show_decision(self, reply: Reply) -> None:
        """Put `reply.decision` in place of the buttons of the message `reply.platform_id`. It may be repeated."""
        raise NotImplementedError

    # Previews

    async def create_preview(self, reply: Reply) -> str:
        """Create a card for a preview without showing it, and return the platform's handle for it."""
        return reply.id

    async def open_preview(self, reply: Reply) -> str | None:
        """Show the card `reply.handle` in the chat. Return and raise as `send` does."""
        raise NotImplementedError

    async def update_preview(self, reply: Reply) -> None:
        """Replace the card's text with `reply.text`, which is the whole text so far."""
        raise NotImplementedError

    async def finish_preview(self, reply: Reply) -> None:
        """Give the card its final text, and end its progress indicator.

        This may be called more than once. After `Never`, the reply is sent with `send`.
        """
        raise NotImplementedError

    @property
    def identity(self) -> str:
        """The platform's id for this account. The gateway uses it to recognise an account that has been renamed."""
        own = {name: value for name, value in self.settings if name not in Account.model_fields}
        return encode(
            own, lambda value: value.get_secret_value() if isinstance(value, SecretStr) else repr(value)
        ).decode()

    @classmethod
    def channel_ttl(cls) -> float:
        """Return the platform's default TTL, which is never shorter than its retry window."""
        return max(cls.default_ttl, cls.retry_window)

    @classmethod
    def ttl_for(cls, settings: S, shared_ttl: float | None) -> float:
        """Return the TTL of an account that sets none of its own. `shared_ttl` is the setting `dedupe.ttl`."""
        return shared_ttl or cls.channel_ttl()

    def unreadable(self, item: Any, error: Exception, **known: Any) -> Message:
        """Build a message that stands for an authentic item that could not be parsed, so that an operator sees it.

        Pass any fields of `Message` that could be read as `known`.
        """
        fields = {"account_id": self.host.name, "session_key": "unreadable", "id": derive(encode(item, repr).decode())}
        fields |= {name: value for name, value in known.items() if isinstance(value, str) and 0 < len(value) <= 200}
        detail = f"no {error}" if isinstance(error, KeyError) else "unexpected shape"
        reason = f"{detail} ({type(error).__name__})"
        return Message(provider=self.host.provider, raw=item, unreadable=reason, **fields)  # type: ignore[arg-type]
