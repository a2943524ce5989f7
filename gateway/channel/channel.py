"""One configured account, with its adapter."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..config.load import AccountConfig
from ..ledger.outbox.replies import Target
from ..model.address import FORM, Address, plain_id
from ..model.content import File, Part
from ..model.documents import Profile, Record
from ..model.language import Language, LanguageSetting
from ..model.mentions import Mention, names
from ..model.message import Attachment, Message
from ..support.errors import AttachmentError, PlatformError
from ..support.ids import derive
from ..support.jsonio import well_formed
from ..support.logs import log, trace
from .adapter import Adapter
from .client import TooLarge
from .host import Host

MAX_FILES = 20
MENTIONS_SHARE = 0.75  # the largest share of a part that mentions may take


class Renders(Protocol):
    language: LanguageSetting  # the account's, or else `notices.language`

    def wording(self, language: Language) -> dict[str, str]: ...

    def notices(self, language: Language) -> dict[str, list[str]]: ...

    async def render(self, text: str, spare: int = 0, *, is_bots: bool = True) -> list[str]: ...

    async def reply(self, text: str, people: list[Mention]) -> list[Part]: ...

    async def question(
        self, text: str, choices: list[str] | None, group: bool, language: Language, room: int = 0
    ) -> tuple[list[str], list[str], str, str]: ...


class Channel:
    renderer: Renders  # given by whoever wires the gateway together
    redirect: "tuple[Channel, Target] | None" = None  # the chat that `Adapter.reply_to` names; set at start

    def __init__(self, account: AccountConfig, host: Host) -> None:
        self.account = account
        self.id = account.id
        self.adapter: Adapter[Any] = account.adapter(account.settings, host)
        self.path = f"/webhooks/{self.id}" if self.adapter.has_webhook else self.adapter.endpoint
        self.only_receives = not self.can("send")
        method, below = self.adapter.webhook_route
        self.route = (method, self.path + below)
        self.has_buttons = account.settings.buttons and self.can("send_buttons")
        self.has_previews = account.settings.preview and self.can("update_preview")

    def can(self, method: str) -> bool:
        """Whether the adapter has this optional method."""
        return getattr(type(self.adapter), method) is not getattr(Adapter, method)

    def language_for(self, record: Record) -> Language:
        """Return the language of a message's notices.

        A message from an older store has none, and gets the account's language, whose default was then `both`.
        """
        return record.language or ("both" if self.renderer.language == "auto" else self.renderer.language)

    def profile(self, siblings: list[str]) -> Profile:
        """Describe this account for the ledger, which has no access to adapters."""
        account, adapter, renderer = self.account, self.adapter, self.renderer
        has_notices = not self.only_receives  # an event that fails is listed for the operator
        follows_sender = has_notices and renderer.language == "auto"
        return Profile(
            id=self.id,
            identity=derive(account.provider, adapter.identity),
            siblings=siblings,
            ttl=account.ttl,
            stale_after=None if self.only_receives else adapter.channel_ttl(),
            merge=account.settings.merge,
            merge_max=account.settings.merge_max,
            language=renderer.language,
            notices=renderer.notices("both") if has_notices else {},
            notices_in={"en": renderer.notices("en"), "zh": renderer.notices("zh")} if follows_sender else {},
            reply_limit=adapter.reply_limit,
            rates=[*adapter.rates],
            window=adapter.window,
            invites=adapter.invites,
            keeps_files=adapter.keeps_files,
            shows_decisions=self.can("show_decision"),
            only_receives=self.only_receives,
        )

    def for_replies(self) -> "tuple[Channel, Target | None]":
        """The account that sends the replies to this account's messages, and the chat that gets them.

        The chat is None if a reply goes back to where its message came from.
        """
        if self.only_receives and not self.redirect:
            raise ValueError(f"{self.id} only receives, so a reply or a question has nowhere to go; set its `to`")
        return self.redirect or (self, None)

    async def render_reply(self, text: str) -> tuple[list[str], Target | None]:
        """Split the text that an agent returns into parts, and say where they go."""
        if not text.strip():
            return [], None
        channel, target = self.for_replies()
        return await channel.renderer.render(text), target

    def room_for(self, people: list[Mention]) -> int:
        """Return how much of a part the mentions of these people take."""
        if not people:
            return 0
        adapter = self.adapter
        line = " ".join(map(adapter.mention, people)) if self.can("mention") else adapter.format(names(people))
        return adapter.measure(f"{line}\n\n")

    def fits_mentions(self, people: list[Mention]) -> bool:
        return self.room_for(people) <= self.adapter.reply_limit * MENTIONS_SHARE

    def check_files(self, files: Sequence[File] | File) -> list[File]:
        checked: list[File] = [files] if isinstance(files, File) else [*files]
        if len(checked) > MAX_FILES:
            raise ValueError(f"a reply holds at most {MAX_FILES} files")
        for file in checked:
            if not isinstance(file, File):
                raise TypeError(f'files takes a list like [File("a.pdf", data)], not a {type(file).__name__}')
            self.adapter.check_file(file)
        return checked

    def check_variables(self, variables: object) -> dict[str, str]:
        if not isinstance(variables, Mapping) or not all(type(value) in (str, int) for value in variables.values()):
            raise ValueError('variables takes names with strings or whole numbers, such as {"order": "A-17"}')
        checked = {well_formed(str(name)): well_formed(str(value)) for name, value in variables.items()}
        self.adapter.check_variables(checked)
        return checked

    async def show_working(self, message: Message) -> None:
        try:
            if self.account.settings.typing:
                await self.adapter.show_working(message)
        except Exception as error:
            log.debug("sign_of_life_failed", key=message.key, **trace(error))

    async def download(self, attachment: Attachment) -> bytes:
        megabytes = self.account.settings.max_attachment_mb
        try:
            return await self.adapter.download(attachment, int(megabytes * 2**20))
        except TooLarge:
            raise AttachmentError(f"the attachment is larger than max_attachment_mb ({megabytes:g})") from None
        except PlatformError as error:
            raise AttachmentError(f"the attachment could not be fetched: {error}") from None


def locate(channels: Mapping[str, Channel], text: object) -> tuple[Channel, Target]:
    """Resolve an address to its account and target. Raises a `ValueError` that shows the right form."""
    address = Address.parse(text)
    if (channel := channels.get(address.channel)) is None:
        known = ", ".join(sorted({channel.id for channel in channels.values()}))
        raise ValueError(f"there is no account {address.channel}; an address starts with one of {known}: {FORM}")
    if channel.only_receives:
        raise ValueError(f"{channel.id} only receives, so nothing can be sent to it; name a chat on another channel")
    address, route, session = channel.adapter.locate(address._replace(channel=channel.id))
    to = plain_id(address.id) if address.kind == "user" else ""
    return channel, Target(channel.id, session or address.session, route, str(address), to)
