"""Answers that name their question: a tap on a button, or a text with the question's code."""

import re
import unicodedata
from typing import NamedTuple

from ..model.content import Choice
from ..model.documents import Question, Reply
from ..model.message import Message
from ..support.ids import derive
from .tx import Tx

RECENT_REPLIES = 200
MAX_TEXT = 300
_LETTERS, _DIGITS = "ABCDEFGHJKMNPQRSTUVWXYZ", "23456789"  # none is mistaken for another
_CODE = re.compile(r"(?<![A-Za-z0-9])(?:[A-Za-z][2-9]){2}[A-Za-z](?![A-Za-z0-9])")
_BUTTON = re.compile(r"once:(\d{1,18}):(\d{1,3})")


class Named(NamedTuple):
    question: Question | None  # None if it has been deleted
    answer: str = ""
    granted: bool = False


def code(question_id: int) -> str:
    """Such as K7M2Q: short enough to type, and no word."""
    number, characters = int(derive("code", question_id), 16), ""
    for alphabet in (_LETTERS, _DIGITS, _LETTERS, _DIGITS, _LETTERS):
        number, index = divmod(number, len(alphabet))
        characters += alphabet[index]
    return characters


def buttons(question: Question, labels: list[str]) -> tuple[Choice, ...]:
    words = ["yes", "no"] if question.approval else labels
    return tuple(
        Choice(f"once:{question.id}:{index}", label, f"{words[index]} #{code(question.id)}")
        for index, label in enumerate(labels)
    )


def chosen(question: Question, text: str) -> str:
    """The choice that a text spells or numbers, or else the text."""
    typed = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".。!")
    spelt = (c for c in question.choices if unicodedata.normalize("NFKC", c).casefold().rstrip(".。!") == typed)
    numbered = (choice for number, choice in enumerate(question.choices, 1) if typed == str(number))
    return next(spelt, None) or next(numbered, text)


async def named_by(tx: Tx, message: Message) -> Named | None:
    if button := _BUTTON.fullmatch(message.choice):
        question, index = await tx.get(Question, int(button[1])), int(button[2])
        answers = [] if question is None else ["yes", "no"] if question.approval else question.choices
        if question is None or index >= len(answers):
            return Named(None)
        return Named(question, answers[index], question.approval and index == 0)
    for found in _CODE.finditer(message.text) if len(message.text) <= MAX_TEXT else ():
        if question := await _with_code(tx, message, found[0].upper()):
            rest = f"{message.text[: found.start()]} {message.text[found.end() :]}".removesuffix("# ").strip(" :：,，")
            verdict = tx.rules.vocabulary.verdict(rest)
            if verdict is not None or tx.rules.vocabulary.refuses(rest) if question.approval else rest:
                return Named(question, chosen(question, rest), question.approval and verdict is True)
        elif message.text.endswith(f" #{found[0].upper()}"):  # a button's text, however old
            return Named(None)
    return None


async def _with_code(tx: Tx, message: Message, wanted: str) -> Question | None:
    """Of those shown in this chat, open or lately closed. Two with one code are both passed over."""
    ids = {question.id for question in await tx.open_questions(message.sessions)}
    ids |= {reply.question for reply in await recent_replies(tx, message) if reply.question}
    found = [id for id in ids if code(id) == wanted]
    return await tx.get(Question, found[0]) if len(found) == 1 else None


async def recent_replies(tx: Tx, message: Message) -> list[Reply]:
    """All that the bot has lately said in the message's chat, newest first, with no gap."""
    pages = [await tx.recent_replies(session, RECENT_REPLIES) for session in message.sessions]
    return sorted((reply for page in pages for reply in page), key=lambda reply: -reply.seq)[:RECENT_REPLIES]
