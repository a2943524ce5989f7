"""Whether a message answers a question: the rules of consent, as one function of plain facts."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

READING_TIME = 2  # seconds

Says = Literal["yes", "no", "objection", "choice", "text"]  # an objection is a no with a reason
Names = Literal[
    "nothing",  # it is bare
    "question",  # by a button, a code or a quote
    "several",
    "unclear",  # by a mistyped code, or by a quote that cannot be identified
    "something_else",  # it quotes what is no question
]


class Verdict(Enum):
    """Whether a message counts as an answer, and why. The values are shown in the message's timeline."""

    ORDINARY = "the message answers no question"

    NAMED = "the message names its question by a button, a code or a quote"
    ALONE = "the sender had one open question, and nothing was said after it"
    FREE_TEXT = "the sender's own question was the last thing that the bot said"
    REFUSES = "the message is not a yes, so the approval asked of its sender is closed without one"

    FORBIDDEN = "the sender may not answer that question, or not in this chat"
    CLOSED = "the question is already closed"
    UNDELIVERED = "a reply sent before the question may not have arrived, so the question is asked again"

    UNDECIDED = "the message names a question, but gives no answer to it"
    SPOKEN = "a voice message is never a yes or a choice, since a transcript can be wrong"
    UNCLEAR = "the message's code or quote does not identify exactly one question"
    NOT_THEIR_OWN = "answering someone else's request needs a button, the question's code or a quote"
    NAMED_ONLY = "with answers.named_only, an approval needs a button, the question's code or a quote"
    NOT_ALONE = (
        "the answer needs the question's code, since other messages followed or another question was open recently"
    )
    TOO_SOON = "the message was written before the question could have been read"
    OTHER_THREAD = "the answer is in another message's thread, so it needs the question's code"
    NOT_LAST = "the question was not the last thing that the bot said"


@dataclass(kw_only=True)
class Facts:
    """What is known about a message, and about the question that it names or else the sender's own open question."""

    says: Says  # without any code
    names: Names = "nothing"
    by_quote: bool = False  # it names the question by a quote, and not by a code
    is_spoken: bool = False  # it is a voice message, and an open question needs exact words, or it has no transcript
    is_asked: bool = False  # some question is open to the sender here
    in_other_thread: bool = False  # no question is open here, but one is in this thread's main chat

    own: bool = False  # there is a question, and it is the sender's own
    approval: bool = False
    fits: bool = True  # the message holds an answer of the kind that the question takes
    may_answer: bool = True  # the question is put to this sender, in this chat
    is_open: bool = True
    delivered: bool = True  # all that the question covers has arrived
    named_only: bool = False
    alone: bool = False
    last_said: bool = False
    written_after: float = -1  # seconds after the question left; below 0 if it was written before


def decide(facts: Facts) -> Verdict:
    counts_if_delivered = Verdict.NAMED
    if facts.is_spoken:
        return Verdict.SPOKEN

    if facts.names == "question":  # rule 1: an answer that names its question counts
        if not facts.may_answer:
            return Verdict.FORBIDDEN
        if not facts.is_open:
            return Verdict.CLOSED
        if not facts.fits:
            return Verdict.REFUSES if facts.own and facts.approval and facts.by_quote else Verdict.UNDECIDED

    elif not facts.is_asked:
        is_bare_answer = facts.names == "nothing" and facts.says in ("yes", "no", "choice")
        return Verdict.OTHER_THREAD if facts.in_other_thread and is_bare_answer else Verdict.ORDINARY

    elif facts.names == "several":
        return Verdict.UNCLEAR

    elif facts.says in ("yes", "choice") or (facts.says != "text" and (facts.names == "unclear" or not facts.own)):
        counts_if_delivered = Verdict.ALONE  # rule 2: a bare one, only for the sender's own lone question
        if facts.names != "nothing":
            return Verdict.UNCLEAR if facts.names == "unclear" else Verdict.ORDINARY
        if not facts.own:
            return Verdict.NOT_THEIR_OWN
        if facts.approval and facts.named_only:
            return Verdict.NAMED_ONLY
        if not facts.alone:
            return Verdict.NOT_ALONE
        if facts.written_after < READING_TIME:
            return Verdict.TOO_SOON

    else:
        counts_if_delivered = Verdict.FREE_TEXT  # any other text grants nothing
        if not facts.own or facts.written_after < 0:
            return Verdict.ORDINARY
        if facts.approval:
            return Verdict.REFUSES
        if facts.names != "nothing":
            return Verdict.UNCLEAR if facts.names == "unclear" else Verdict.ORDINARY
        if not facts.last_said:
            return Verdict.NOT_LAST

    return counts_if_delivered if facts.delivered else Verdict.UNDELIVERED
