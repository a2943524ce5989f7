"""How an answer names its question: by a button, by a code, or by a quote."""

import re
import unicodedata
from typing import NamedTuple

from ...model.content import Choice
from ...model.documents import Question, StoredReply
from ...model.message import Message
from ...support.ids import derive, join
from ..tx import Tx

CODE_MARK = "0CODE0"  # stands for the code in a notice; no platform's markup changes it
CODE_WITHIN = 300  # characters from the end of a text
CODE_AT_START = 30  # or from its start, before a long reason
MOST_CODES = 5  # that are looked up for one text

_LETTERS, _DIGITS = "ABCDEFGHJKMNPQRSTUVWXYZ", "23456789"  # none is mistaken for another
_ALPHANUMERIC = "[A-Za-z0-9Ａ-Ｚａ-ｚ０-９]"
_WORD = re.compile(rf"#?(?<!{_ALPHANUMERIC})({_ALPHANUMERIC}{{4,6}})(?!{_ALPHANUMERIC})")
_CODE = re.compile(r"[A-Z][2-9][A-Z][2-9][A-Z]")
_NEARLY_A_CODE = re.compile(r"(?=.*\d).*[A-Z].*")
_PART_OF_A_CODE = re.compile("[2-9２-９][A-Za-zＡ-Ｚａ-ｚ][2-9２-９]")
_BUTTON = re.compile(r"once:(\d{1,18}):(\d{1,3})")


def make_code(*seed: int) -> str:
    """Make a code such as K7M2Q, which is short enough to type and cannot be a word."""
    number, characters = int(derive("code", *seed), 16), ""
    for alphabet in (_LETTERS, _DIGITS, _LETTERS, _DIGITS, _LETTERS):
        number, index = divmod(number, len(alphabet))
        characters += alphabet[index]
    return characters


async def give_code(tx: Tx, question: Question) -> None:
    """Choose a code that no other question of its session has, so that a late answer cannot name the wrong one."""
    for attempt in range(100):
        question.code = make_code(question.id, attempt)
        if not await tx.find(Question, "code", question.code_in_session):
            return


def buttons(question: Question, labels: list[str]) -> tuple[Choice, ...]:
    words = _answers(question)
    return tuple(
        Choice(f"once:{question.id}:{index}", label, f"{words[index]} #{question.code}")
        for index, label in enumerate(labels)
    )


def _answers(question: Question) -> list[str]:
    return ["yes", "no"] if question.approval else question.choices


def may_name_a_question(message: Message) -> bool:
    """A cheap test that rules out most messages before any read of the store."""
    text = message.text
    has_code = _PART_OF_A_CODE.search(text if len(text) <= CODE_WITHIN else text[:CODE_AT_START] + text[-CODE_WITHIN:])
    return bool(has_code or message.choice or message.quoted_id or message.quoted)


def is_tap(message: Message) -> bool:
    """Whether the message is a tap on one of our questions' buttons, and not on some other button."""
    return bool(_BUTTON.fullmatch(message.choice))


async def by_button(tx: Tx, message: Message) -> tuple[Question | None, str]:
    """The question that was tapped, unless it is deleted or erased, and the answer that the button stands for."""
    id, index = map(int, message.choice.split(":")[1:])
    question = await tx.get(Question, id)
    answers = _answers(question) if question and question.by else []
    return (question, answers[index]) if index < len(answers) else (None, "")


class Coded(NamedTuple):
    questions: list[Question]  # those of this chat whose codes a text holds
    rest: str  # the text without the code, or without a last word that may be a mistyped one


async def by_code(tx: Tx, message: Message, text: str) -> Coded:
    """Find the questions of this chat whose codes appear near the start or the end of a text."""
    tail = len(text) - CODE_WITHIN if len(text) > CODE_WITHIN + CODE_AT_START else 0
    words = [
        (match, word)
        for match in (*_WORD.finditer(text, 0, CODE_AT_START if tail else 0), *_WORD.finditer(text, tail))
        if _NEARLY_A_CODE.fullmatch(word := unicodedata.normalize("NFKC", match[1]).upper())
    ]
    found: dict[int, Question] = {}
    cut = words[-1][0] if words else None
    for match, code in [pair for pair in words if _CODE.fullmatch(pair[1])][-MOST_CODES:]:
        for session in message.sessions:
            for question in await tx.find(Question, "code", f"{session} {code}"):
                found[question.id], cut = question, match
    rest = f"{text[: cut.start()]}\n{text[cut.end() :]}".strip(" :：,，\n") if cut else text
    return Coded([*found.values()], rest)


class Quoted(NamedTuple):
    questions: list[Question] = []
    reply: StoredReply | None = None  # if the platform identifies it as one of ours
    is_identified: bool = True


async def by_quote(tx: Tx, message: Message) -> Quoted:
    """Find the question that a message quotes: by the platform's id for the quoted message, or else by a code in its
    text.
    """
    if message.quoted_id and (reply := await tx.reply_known_as(message.quoted_id)):
        return Quoted(await tx.get_many(Question, [reply.question]) if reply.question else [], reply)
    if message.quotes_other or (message.quoted_id and await tx.newest(f"{message.session}|{join(message.quoted_id)}")):
        return Quoted()  # anyone can put a code into their own message
    return Quoted((await by_code(tx, message, message.quoted)).questions, is_identified=False)


def chosen(question: Question, text: str) -> str | None:
    """The choice that a text names by its label or its number, or None."""

    def plain(text: str) -> str:
        return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".。!")

    choices = question.choices
    if len(text) > CODE_WITHIN + max(map(len, choices), default=0):  # normalising a long run of accents is slow
        return None
    spellings = {plain(choice): choice for choice in choices} | {choice: choice for choice in choices}
    numbers = {str(number): choice for number, choice in enumerate(choices, 1)} if are_numbered(choices) else {}
    return spellings.get(text) or (spellings | numbers).get(plain(text)) if choices else None


def are_numbered(choices: list[str]) -> bool:
    """Whether choices can be answered by number.

    They cannot if a label is a number, since a typed 2 would be ambiguous.
    """
    return not any(choice.strip().isdecimal() for choice in choices)
