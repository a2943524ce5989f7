"""What can be proved of a typed message: when it was written, what it quotes, and what the bot had last said."""

import math
import re
from enum import Enum, auto

from ..model.address import plain_id
from ..model.documents import Question, Record, Reply
from ..model.message import Message
from ..support.ids import join
from . import taps
from .tx import Tx

RECENT_ARRIVALS, RECENT_SECONDS = 50, 600  # from which the platform's clock is compared with ours
UNCHECKED_SKEW = 30
UNDATED_DELAY = 2


class Quote(Enum):
    NOTHING = auto()
    THE_QUESTION = auto()
    SOMETHING_ELSE = auto()
    UNIDENTIFIED = auto()


class Evidence:
    def __init__(self, record: Record, message: Message) -> None:
        self._record = record
        self._message = message
        self._replies: list[Reply] = []
        self._quoted: list[Reply] = []
        self._quotes_a_person = False
        self._clock_gap = 0.0
        self._gap_is_its_own = False
        self._closed: list[Question] = []  # lately, by someone or something else

    async def gather(self, tx: Tx, asked: list[Question]) -> None:
        record, message = self._record, self._message
        self._replies = await taps.recent_replies(tx, message)
        if message.sent_at is not None:
            # How far our clock is ahead of the platform's, at most: the smallest recent gap from a date to its arrival.
            recent = await tx.recent_records(record.channel, RECENT_ARRIVALS)
            sample = [other for other in recent if other.received > record.received - RECENT_SECONDS]
            sample += await tx.get_many(Record, [question.record_id for question in asked[-1:]])
            gaps = {
                r.id: r.received - r.sent_at for r in (*sample, record) if r.sent_at and r.channel == record.channel
            }
            self._clock_gap, self._gap_is_its_own = min(gaps.values(), default=0), len(gaps) == 1
        others = {reply.question for reply in self._replies if reply.question} - {question.id for question in asked}
        for question in await tx.get_many(Question, sorted(others)[-20:]):
            theirs = not message.sender_ids.isdisjoint(question.by) and question.answered_by != message.sender
            self._closed += [question] * (theirs and question.state != "open")
        if message.quoted_id and (known := await tx.reply_known_as(message.quoted_id)):
            self._quoted = [known]
        elif message.quoted_id and await tx.newest(f"{message.session}|{join(message.quoted_id)}"):
            self._quotes_a_person = True
        elif words := _words(message.quoted):  # some platforms give a reply no id, and quote its text
            self._quoted = [r for r in self._replies if words in (_words(r.text), _words(r.as_text))]

    def is_written_after(self, shown: Reply) -> bool:
        """From the start of the sending, since an answer can overtake the platform's response."""
        record, message, left_at = self._record, self._message, shown.left_at
        if left_at is None or (record.may_answer and record.received < left_at):
            return False
        if message.seen is not None:
            return message.seen >= shown.seq
        if message.sent_at is None:
            return True
        # A "yes" typed before the question can be delivered after it. Some platforms date only to the second.
        asked = min(left_at, record.received)  # our clock may have been set back since
        return message.sent_at + self._clock_gap >= (math.floor(asked) if message.sent_at % 1 else asked - 1)

    def quote(self, question: Question) -> Quote:
        if not (self._message.quoted_id or self._message.quoted):
            return Quote.NOTHING
        if self._quoted and all(reply.question == question.id for reply in self._quoted):
            return Quote.THE_QUESTION
        related = any(reply.question == question.id or reply.digest in question.covers for reply in self._quoted)
        return Quote.SOMETHING_ELSE if self._quotes_a_person or (self._quoted and not related) else Quote.UNIDENTIFIED

    def may_be_for_another(self, shown: Reply) -> bool:
        """It may be from long before, with nothing to check its date against; or another was open as it was written."""
        sent_at, left_at = self._message.sent_at, shown.left_at or 0
        if sent_at and self._gap_is_its_own and sent_at < left_at - UNCHECKED_SKEW:
            return True
        written = sent_at + self._clock_gap + (not sent_at % 1) if sent_at else self._record.received - UNDATED_DELAY
        return any(question.timeline[-1].at > max(written, left_at) for question in self._closed)

    def is_last_said(self, shown: Reply) -> bool:
        """If it may not have arrived, a yes could be a repeat of the yes to the question before it."""
        if not self._replies or self._replies[-1].seq > shown.seq:  # too much has been said since to tell
            return False
        if shown.via not in ("", self._message.account_id):
            return False
        people, threads = {"", *self._message.sender_ids}, (self._record.thread, shown.thread)
        theirs = [r for r in self._replies if plain_id(r.to) in people and r.thread in threads and self._is_in_view(r)]
        if any(_follows(reply, shown) for reply in theirs):
            return False
        arrived = next((reply for reply in theirs if reply.state == "done"), None)
        return arrived is None or arrived.question in (0, shown.question)

    def _is_in_view(self, reply: Reply) -> bool:
        if self._message.seen is not None:
            return reply.seq <= self._message.seen
        return reply.left_at is not None and (not self._record.may_answer or reply.left_at <= self._record.received)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _follows(reply: Reply, shown: Reply) -> bool:
    """Replies keep their order within a session, unless an operator has one sent again."""
    if reply.session != shown.session:
        return reply.seq > shown.seq or (reply.left_at or 0) > (shown.left_at or 0)
    return reply.seq > shown.seq or reply.queued_at > max(shown.queued_at, reply.timeline[0].at)
