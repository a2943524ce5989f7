"""The app cuts a long text into several messages. In a group, a mention in one piece is meant for all of them."""

from collections import deque
from itertools import takewhile

from msgspec.structs import replace

from gateway import Host, Message

from .content import Item
from .format import units

FULL = 4096
# An app may cut early, at the end of a paragraph or a word. The desktop app looks for one in the whole second half.
SHORTEST = FULL // 2
UNCOUNTED = 100  # for what the next piece's text has lost: white space at the cut, and the bot's mention
LOOKBACK = 10  # messages for the bot; others may write between two pieces
MAX_UNADDRESSED = 100  # pieces; each is needed only for the moment until the next has come


def joiner(item: Item) -> str | None:
    """What belongs between this text and its rest, or None if it can have no rest."""
    length = units(item.get("text", ""))
    if length < SHORTEST or "forward_origin" in item:
        return None
    return "" if length >= FULL else "\n"  # an early cut falls on white space, which Telegram trims


def room(item: Item) -> int:
    """How much more would have fitted. The app cuts only a text that is too long, so a shorter rest is no piece."""
    return max(0, FULL - units(item["text"]) - UNCOUNTED)


class Pieces:
    def __init__(self, host: Host) -> None:
        self._sessions = host.sessions
        # Only in memory, since most of these are never meant for the bot and must not be stored.
        self._unaddressed: deque[Message] = deque(maxlen=MAX_UNADDRESSED)

    def set_aside(self, piece: Message) -> None:
        """Keep a piece in case a later one mentions the bot."""
        self._unaddressed.append(piece)

    def before(self, piece: Message) -> list[Message]:
        """The earlier pieces that were set aside. They stay, in case `piece` has to be delivered again."""
        found = {piece.key: piece}
        for earlier in reversed(self._unaddressed):
            if earlier.key not in found and earlier.session_key == piece.session_key and earlier.is_continued_by(piece):
                piece = found[earlier.key] = earlier
        return [*found.values()][:0:-1]

    async def is_addressed(self, piece: Message, sent_at: float) -> bool:
        """Whether it continues a text for the bot. The store is asked, since another replica may have got that."""
        recent = [one.message for one in await self._sessions.recent(piece.session, LOOKBACK)]
        before = takewhile(lambda one: one.id != (piece.edits or piece.id), recent)
        own = [one for one in before if one.sender == piece.sender and not (one.amends or one.choice)]
        if own and piece.edits:  # an edit may have shortened the piece
            own[-1] = replace(own[-1], room=0)
        return bool(own) and own[-1].is_continued_by(replace(piece, sent_at=sent_at))
