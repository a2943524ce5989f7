"""What operators ask of a store."""

from typing import Self

import msgspec

from .documents import Action, Record, StoredReply


class Filter(msgspec.Struct, kw_only=True):
    """Which records or actions to list, newest first. Empty fields match everything."""

    state: str = ""
    channel: str = ""  # `provider/name`, or a provider alone
    session: str = ""
    message_id: str = ""  # escaped as in a key; records only
    needs_person: bool = False
    dismissed: bool = False
    since: int = 0  # ids
    before: int = 2**53

    def matches(self, item: Record | Action | StoredReply) -> bool:
        return (
            self.state in ("", item.state)
            and self.channel in ("", item.channel, item.channel.partition("/")[0])
            and self.session in ("", item.session)
            and (item.needs_person or not self.needs_person)
            and (not self.dismissed or item.substate == "dismissed")
            and (not self.message_id or (isinstance(item, Record) and item.key.endswith(f"|{self.message_id}")))
        )

    def after(self, item: Record | Action | StoredReply) -> Self:
        """The filter for the page that follows `item`."""
        return msgspec.structs.replace(self, before=item.seq)


class Summary(msgspec.Struct):
    backlog: int
    oldest_age: float  # of the oldest queued message
    messages_needing_person: int
    actions_needing_person: int


class Tally(msgspec.Struct):
    hour: int  # Unix time / 3600
    channel: str
    what: str  # accepted or duplicate
    count: int


TALLY_HOURS = 7 * 24
