"""Hand-overs, to a desk in a group.

When a card shows there, its customer writes more. An outsider and a colleague answer, and the colleague closes it.
Back with the bot, the customer says thanks. Each of those texts ends in the number of the message that began it all.
"""

import asyncio
import re
from collections import Counter

from .. import load
from . import plan
from .findings import Findings, doubled
from .handlers import noted
from .whatsapp import address

GROUP, COLLEAGUE, OUTSIDER = "desk", 9_000_001, 9_000_002
WAIT = 60  # seconds; only then does a hand-over end whose card was lost
READING = 1  # seconds before anyone answers a card
CARD, CLOSED, REFUSED = "Handed over:", "Back with the bot:", "Nothing was passed on"
BACK = "You are now writing to the bot again."


def customer_in(text):
    """The number of the hand-over whose customer's id is in this text, or None."""
    found = re.search(r"US\.(\d{16})", text)
    return found and int(found[1]) - load.SESSIONS


def words_in(text):
    return re.findall(r"\b(?:more|answer|aside|thanks) \d+", text)


def about(replies, text):
    """The hand-overs that have this text among these replies."""
    return {customer_in(row["text"] + row["sender"]) for row in replies if text in row["text"]}


def handovers_in(messages):
    return [row for row in messages if "|desk " in row["key"]]


class Desk:
    def __init__(self, whatsapp, total):
        self._whatsapp, self._due = whatsapp, {*filter(plan.calls_a_person, range(total))}
        self._cards, self._closed, self._back = Counter(), Counter(), Counter()
        self._passed, self._astray, self._refusals = Counter(), set(), 0

    @property
    def settings(self):
        return {"to": address(GROUP), "by": [f"US.{COLLEAGUE:016}"], "wait": WAIT}

    def has_customer_in(self, chat):
        return chat - load.SESSIONS in self._due

    def see(self, shown):
        number = customer_in(shown.text) if shown.chat == GROUP else shown.chat - load.SESSIONS
        if CARD in shown.text:
            self._cards[number] += 1
            if self._cards[number] == 1:
                self._whatsapp.meanwhile(self._talk(number, shown.id))
        elif CLOSED in shown.text:
            self._closed[number] += 1
        elif shown.text == BACK:
            self._back[number] += 1
            if self._back[number] == 1:
                self._whatsapp.meanwhile(self._whatsapp.write(shown.chat, f"thanks {number}"))
        elif shown.text.startswith(REFUSED):
            self._refusals += 1
        for words in words_in(shown.text):
            self._passed[words] += 1
            if words != f"{'more' if shown.chat == GROUP else 'answer'} {number}":
                self._astray.add(words)

    async def _talk(self, number, card):
        await self._whatsapp.write(plan.session_of(number), f"more {number}")
        await asyncio.sleep(READING)
        for sender, text in (OUTSIDER, f"aside {number}"), (COLLEAGUE, f"answer {number}"), (COLLEAGUE, "/done"):
            await self._whatsapp.write(sender, text, quoting=card, group=GROUP)

    def begun(self, listed):
        return self._cards.keys() | about(listed.replies, CARD)

    def count(self, folder, listed):
        ran, begun = noted(folder, "words"), self.begun(listed)
        held = {int(row["text"]) for row in listed.held if row["text"].isdecimal()}
        unanswered = {customer_in(row["sender"]) for row in handovers_in(listed.held)}
        refused = [row["text"] for row in listed.ignored if row["session"].endswith(f"|{GROUP}")]
        untold = len(refused) - self._refusals - sum(row["text"].startswith(REFUSED) for row in listed.replies)
        thanks = {f"thanks {number}" for number in self._back}
        written = thanks | {f"{word} {number}" for number in self._cards for word in ("more", "answer")}
        told_of = {*refused, *(words for row in listed.held + listed.replies for words in words_in(row["text"]))}
        customer_knows = self._back.keys() | about(listed.replies, BACK) | unanswered
        desk_knows = self._closed.keys() | about(listed.replies, CLOSED) | unanswered
        counts = {
            "hand-overs": len(begun),
            "hand-overs that nobody answered": len(unanswered),
            "texts passed between the sides": self._passed.total(),
            "texts refused at the desk": len(refused),
        }
        wrong = {
            "hand-overs doubled": doubled(self._cards) | doubled(self._closed) | doubled(self._back),
            "hand-overs neither shown nor listed": self._due - begun - held,
            "hand-overs left open": [row["key"] for row in handovers_in(listed.waiting)],
            "hand-overs ended with a side untold": begun - (customer_knows & desk_knows),
            "desk's texts doubled": doubled(self._passed + ran),
            "desk's texts passed without leave": self._astray,
            "desk's texts run by the bot": ran.keys() - thanks - {f"more {number}" for number in unanswered},
            "desk's texts missing with nobody told": written - self._passed.keys() - ran.keys() - told_of,
            "desk's refusals untold or doubled": range(max(untold, self._refusals - len(refused))),
        }
        return Findings(counts, wrong)
