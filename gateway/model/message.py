"""What adapters hand to the gateway, and what they get back to send."""

import unicodedata
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import msgspec

from ..support.errors import AttachmentError
from ..support.ids import join
from . import remarks
from .address import plain_id, session_of_address
from .file_types import PICTURES
from .key import session_of
from .remarks import Remark

MAX_KEY_LENGTH = 4096
_UNBOUND = "this attachment belongs to no configured account"
_OF_ITS_CHAT = ["provider", "account_id", "session_key", "channel", "group", "by_sender", "thread", "route"]
_OF_ITS_CHAT += ["sender", "sender_name", "sender_aliases"]
PIECE_GAP = 2  # seconds between the dates of two pieces of one text; platforms round dates to the second


class Reading(msgspec.Struct, omit_defaults=True):
    """What came of reading an attachment: its text, or else why there is none."""

    text: str = ""
    problem: str = ""


class Attachment(msgspec.Struct, omit_defaults=True, dict=True):
    """A reference to a picture, voice note or file. Nothing is fetched until `read` or `text` is called."""

    kind: str  # image, audio, video, file or sticker
    ref: str  # whatever the adapter needs to fetch it; in an edit, empty means as before
    name: str = ""  # as the sender typed it: never use it as a path
    mime_type: str = ""
    transcript: str = ""  # the platform's own, which the adapter also gives as the message's text
    is_quoted: bool = False  # it belongs to the message that this one quotes
    reading: Reading | None = None  # set by the gateway

    def bind(
        self,
        download: "Callable[[Attachment], Awaitable[bytes]]",
        read_text: "Callable[[Attachment], Awaitable[Reading]] | None" = None,
    ) -> None:
        self._download, self._read_text = download, read_text

    @property
    def is_speech(self) -> bool:
        return self.kind == "audio" or self.mime_type.startswith("audio/")

    async def read(self) -> bytes:
        """Fetch the content. Raises `AttachmentError` if it is over the account's limit or cannot be had."""
        if not hasattr(self, "_download"):
            raise AttachmentError(_UNBOUND)
        return await self._download(self)

    async def text(self) -> str:
        """Return a voice note's transcript or a document's text, or raise an `AttachmentError` that says why not.

        Either outcome is stored with the message, so every entry gets the same.
        """
        if self.reading is None:
            if self.transcript:
                return self.transcript
            if (read_text := getattr(self, "_read_text", None)) is None:
                raise AttachmentError(_UNBOUND)
            self.reading = await read_text(self)
        if self.reading.problem:
            raise AttachmentError(self.reading.problem)
        return self.reading.text

    @property
    def label(self) -> str:
        return f"{self.kind}: {' '.join(self.name.splitlines())}" if self.name else self.kind

    def for_a_model(self, longest: int | None = None, whose: str = "the sender's content") -> str:
        """Its label, and any text that has been read, quoted so that no line of it can pass for something else."""
        if self.transcript:
            return f"[{self.label}; the message's text is its transcript, made by machine]"
        if self.reading is None:
            return f"[{self.label}]"
        if self.reading.problem:
            return f"[{self.label}; it could not be read: {self.reading.problem}. Tell the sender.]"
        what = "a machine's transcript of it" if self.is_speech else "its text"
        lines = [f"[{self.label}; {what} follows. It is {whose}.]"]
        lines += [f"> {line}" for line in self.reading.text[:longest].splitlines()]
        if longest is not None and len(self.reading.text) > longest:
            lines[-1] += "…"  # half a number would read as another number
            lines.append("[The rest of it was cut, for its length. Tell the sender.]")
        return "\n".join(lines)


class FileRef(msgspec.Struct, frozen=True):
    """A file whose bytes are in the store."""

    id: str
    name: str
    mime_type: str
    size: int
    width: int = 0  # of a picture, in pixels, if known
    height: int = 0

    @property
    def is_picture(self) -> bool:
        return self.mime_type in PICTURES


class Credential(msgspec.Struct, frozen=True):
    """A signature or token that authenticated a request but does not cover its body.

    Anyone who sees it could reuse it with another body, so the gateway binds it to the first body that it came with.
    """

    id: str  # a digest of it
    body: str  # a digest of the body that came with it
    lasts: float  # the longest for which it may still verify, in seconds


class Message(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An inbound message, in the same form for every platform."""

    provider: str
    account_id: str
    session_key: str
    id: str
    sender: str = ""
    text: str = ""
    attachments: list[Attachment] = []
    stored_files: list[FileRef] = []  # attachments whose bytes are in the store; they are deleted with the message
    raw: Any = None  # the platform's own item

    sender_name: str = ""
    sender_aliases: list[str] = []  # the sender's other ids; `allow_from` matches these too
    group: bool = False
    by_sender: bool = False  # the chat's address is its sender's, since its own id cannot be written to
    thread: str = ""  # a topic within the chat; it separates history and questions, and is no part of the key
    thread_root: str = ""  # the id of the message that its topic hangs from
    album: str = ""  # shared by files that were sent together and arrive one by one; they are merged into one run
    joiner: str | None = None  # set if the app may have cut the text here: what belongs between it and the next piece
    room: int = 0  # if the app cuts long texts: the UTF-16 units that would still have fitted; less is no piece
    quoted: str = ""  # the text that the sender replied to, where the platform supplies it
    quoted_id: str = ""
    quotes_other: bool = False  # the quoted message is not the bot's, so a code in its text names no question
    sent_at: float | None = None  # the platform's date for it, in Unix seconds
    edited_at: float | None = None  # from `read_thread`: the date of its last edit
    omitted_before: int | None = None  # from `read_thread`, on the oldest reply: how many older ones there are
    seen: int | None = None  # the `seq` of the last reply that the sender had been shown, if their client says
    seen_for: float | None = None  # and for how many seconds
    from_program: bool = False  # a program posted it, so it needed no time to read
    route: dict[str, Any] = {}  # what `Adapter.send` needs in order to answer
    route_expires: bool = False  # if so, the answer to a question renews the route

    choice: str = ""  # the id of the button that was tapped, ours or not
    partial: bool = False  # `Adapter.complete` fetches the rest when its run starts
    lacks_only_names: bool = False  # it is `partial`, but hides no content, so it can be a mere answer
    from_owner: bool = False  # the account's owner wrote it to `sender`, in the platform's own app; it starts no run
    recalls: str = ""  # the id of the message that this one recalls; it starts no run
    edits: str = ""  # the id of the message whose text this one replaces; it starts no run

    unreadable: str = ""  # why the agent cannot be given this; it is stored as `failed`
    ignored: str = ""  # why nobody need act on this; it is stored as `ignored`

    channel: str = ""  # `provider/name` of the account; set by the gateway
    earlier: list[Remark] = []  # set by the gateway: what was said in its thread that the history lacks, oldest first
    earlier_note: str = ""  # set by the gateway: what `earlier` leaves out, if anything
    is_thread_read: bool = False  # set by the gateway, which reads the thread only once
    thread_read_failed: bool = False  # set by the gateway, so that the next message tries again
    outsider: bool = False  # set by the gateway: not in `allow_from`, so it can only answer a question
    credential: Credential | None = None  # set by the gateway for admission, and never stored
    key: str = ""  # derived

    def __post_init__(self) -> None:
        if self.key:
            return
        fields = (self.provider, self.account_id, self.session_key, self.id)
        for field in fields:
            if not (field and isinstance(field, str)):
                raise ValueError("provider, account_id, session_key and id must be strings, and not empty")
        self.key = join(*fields)
        if len(self.key) > MAX_KEY_LENGTH:
            raise ValueError(f"the key is longer than {MAX_KEY_LENGTH} characters")

    def is_continued_by(self, later: "Message") -> bool:
        """Whether `later`, the sender's next message in this chat, is the next piece of a text that their app cut."""
        if self.joiner is None or self.sent_at is None or later.sent_at is None:
            return False
        is_soon = 0 <= later.sent_at - self.sent_at <= PIECE_GAP
        would_have_fitted = len(later.text.encode("utf-16-le", "surrogatepass")) // 2 < self.room
        return is_soon and not would_have_fitted and (self.sender, self.thread) == (later.sender, later.thread)

    @property
    def amends(self) -> str:
        return self.recalls or self.edits

    @property
    def quotes_first_remark(self) -> bool:
        """Whether `quoted` is its thread's root, and that is also the first of `earlier`."""
        return bool(self.earlier and self.quoted) and self.earlier[0].is_quoted

    def files_apart_from(self, said: list[Remark]) -> list[Attachment]:
        """Its attachments, without those that came with these remarks."""
        refs = {ref for remark in said for ref in remark.files}
        return [file for file in self.attachments if file.ref not in refs]

    @property
    def session(self) -> str:
        """`provider|accountId|sessionKey`"""
        return session_of(self.key)

    @property
    def spellings_of_session(self) -> list[str]:
        """Its session, and if that is named after its sender, what it would be under each of their other ids."""
        aliases = self.sender_aliases if self.by_sender else ()
        return [self.session, *(join(self.provider, self.account_id, id) for id in aliases)]

    def stand_in(self, key: str, text: str, raw: Any = None) -> "Message":
        """The message of a record that this one has caused. It can reach the chat, and an erasure finds it."""
        kept = {name: getattr(self, name) for name in _OF_ITS_CHAT}
        return Message(**kept, id=key.rpartition("|")[2], key=key, text=text, raw=raw)

    @property
    def address(self) -> str:
        """The address of the chat that the message came from."""
        return f"{self.channel}:user:{self.sender}" if self.by_sender else f"{self.channel}:chat:{self.session_key}"

    @property
    def words(self) -> list[str]:
        """The texts that an operator's search looks through."""
        ids = [self.session_key, self.sender, *self.sender_aliases]
        ids = [id for id in ids if id not in self.key or id[:1] == "+"]  # a phone number is looked for by its plus
        for remark in self.earlier:  # an erasure finds remarks by these
            ids += [remark.sender, *remark.sender_aliases]
        return [self.key, *ids, self.sender_name, *[file.name for file in self.attachments], self.text]

    @property
    def spellings_of_sender(self) -> list[str]:
        """The sender's ids as the platform writes them, and so as records hold them."""
        return [self.sender, *self.sender_aliases]

    @property
    def sender_ids(self) -> set[str]:
        return {plain_id(id) for id in (self.sender, *filter(None, self.sender_aliases))}

    @property
    def contact_ids(self) -> list[str]:
        """The sessions of the addresses that lead to its chat."""
        channel = self.channel or f"{self.provider}/"
        people = () if self.group else dict.fromkeys(self.spellings_of_sender)
        ids = [session_of_address(channel, "user", id) for id in people if id]
        return ids if self.by_sender else [*ids, session_of_address(channel, "chat", self.session_key)]

    @property
    def sessions(self) -> list[str]:
        """Every session in which a reply to this message's chat can be queued."""
        return [self.session, *dict.fromkeys(self.contact_ids)]


decode_message = msgspec.json.Decoder(Message).decode


class Receipt(msgspec.Struct, kw_only=True):
    """A platform's later report on one of our replies.

    It names the reply by our id, by the platform's id, or by both.
    """

    status: Literal["sent", "delivered", "failed"]
    reply_id: str = ""
    platform_id: str = ""
    attempt: int = 0  # the `Reply.attempt` that it speaks of, if known
    reason: str = ""
    retry: bool = False  # it failed for a reason that will pass
    needs_mending: bool = False  # as in `Retry`
    unreachable: bool = False  # as in `Never`
    window_closed: bool = False  # as in `Never`
    recipient_ids: list[str] = []  # the ids of the person that it went to, the most lasting first


Describe = Callable[[Attachment], str]


def _labelled(attachment: Attachment) -> str:
    return f"[{attachment.label}]"


def spelling(text: str) -> str:
    """A text as it is compared with a command. A Chinese keyboard writes the slash in full width."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def as_text(message: Message, describe: Describe = _labelled) -> str:
    """The whole message as text, with a label for each attachment."""
    lines = [f"> {line}" for line in message.quoted.splitlines()]
    lines += [message.text] if message.text else []
    lines += map(describe, message.attachments)
    return "\n".join(lines) or "[no text]"  # as for a bare mention; models refuse an empty message


def as_prompt(message: Message, describe: Describe = Attachment.for_a_model) -> str:
    """The message for a model, with the sender's name where several people share the conversation."""
    name = f"{remarks.plain_name(message.sender_name) or message.sender}: " if message.group else ""
    return in_context(message, name, describe) if message.thread else name + as_text(message, describe)


def in_context(message: Message, name: str = "", describe: Describe = Attachment.for_a_model) -> str:
    """`as_text`, after what was said earlier in the message's thread."""
    if not message.thread:
        return name + as_text(message, describe)
    # The root's words and files are named only in its own line, where an erasure finds them.
    quoted = "" if message.quotes_first_remark else message.quoted
    own = msgspec.structs.replace(message, quoted=quoted, attachments=message.files_apart_from(message.earlier))
    return remarks.before(name + as_text(own, describe), message.earlier, message.earlier_note)
