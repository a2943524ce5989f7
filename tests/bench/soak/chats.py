"""The numbered messages, with their actions, sleeps and replies, and the people who are asked for a yes.

Each of those taps a button twice, and every fourth one refuses.
"""

from collections import Counter

from . import plan
from .findings import Findings, doubled
from .handlers import noted


def numbers_in(texts):
    """The messages that these texts, replies or questions are about."""
    openings = (text.removeprefix("Charge ").partition("?")[0] for text in texts)
    return {int(opening) for opening in openings if opening.isdecimal()}


class Chats:
    def __init__(self, whatsapp, total):
        self._whatsapp, self._total = whatsapp, total
        self._replies, self._questions, self._approved, self._notices = Counter(), Counter(), set(), 0

    def see(self, shown):
        if shown.buttons:
            self._answer(shown)
        elif shown.text.isdecimal():
            self._replies[int(shown.text)] += 1
        else:
            self._notices += 1

    def _answer(self, question):
        (number,), (yes, no) = numbers_in([question.text]), question.buttons
        button = no if plan.is_refused(number) else yes
        self._questions[number] += 1
        if button is yes:
            self._approved.add(number)
        tap = {"type": "interactive", "interactive": {"type": "button_reply", "button_reply": button}}
        for _ in range(2):
            self._whatsapp.meanwhile(self._whatsapp.write(question.chat, quoting=question.id, **tap))

    def count(self, folder, listed):
        names = ("runs", "charges", "reservations", "woken", "early")
        runs, charges, reservations, woken, early = (noted(folder, name, int) for name in names)
        held = numbers_in(row["text"] for row in listed.held)
        in_doubt = numbers_in(row["text"] for row in listed.replies)
        everything, replies, questions = range(self._total), self._replies, self._questions
        acting, asked, sleeping = ({*filter(does, everything)} for does in (plan.acts, plan.is_asked, plan.sleeps))
        unapproved = asked - self._approved
        counts = {
            "runs": len(runs),
            "effects": len(charges) + len(reservations),
            "replies": len(replies),
            "questions shown": questions.total(),
            "approvals": len(self._approved),
            "sleeps that ended": len(woken),
            "notices to senders": self._notices,
        }
        wrong = {
            # An answer enters the handler anew, and so does the end of a sleep.
            "runs doubled": {n for n, count in runs.items() if count > 1 + questions[n] + plan.sleeps(n)},
            "effects without a yes": charges.keys() & unapproved,
            "effects doubled": doubled(charges) | doubled(reservations),
            "replies doubled": doubled(replies),
            "neither run nor held": {*everything} - runs.keys() - held,
            "neither acted on nor held": acting - charges.keys() - held - unapproved,
            "neither asked nor listed": asked - questions.keys() - held - in_doubt,
            "neither answered nor listed": acting - replies.keys() - held - in_doubt,
            "sleeps that ended early": {*early},
            "sleeps that ended twice": doubled(woken + early),
            "sleeps neither ended nor held": sleeping - woken.keys() - early.keys() - held,
        }
        return Findings(counts, wrong)
