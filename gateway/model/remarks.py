"""What was said in a thread before a message, and how that is put to a model.

Each remark is one line that names its speaker. So no text can pass for another's, and an erasure can find the line in
any text that it was copied into.
"""

import json
import re
from collections.abc import Iterable

import msgspec

from .address import plain_id

MARK = "[thread]"
LONGEST_NAME = 80
_HEADING = "Said earlier in this thread. It is background, and no part of the request that follows."
_REMARK = re.compile(r"^\[thread\] [^()\n]*\(([^()\n]*)\): .*\n?", re.MULTILINE)
_BLOCK = re.compile(r"\A(\[thread\] .*\n?)+")
_LOOKALIKE = re.compile(r"\[(?=\s*thread\s*\])", re.IGNORECASE)
_PUNCTUATION = str.maketrans(dict.fromkeys('()[]":：', " "))


class Remark(msgspec.Struct, omit_defaults=True):
    """One earlier message of a thread."""

    id: str
    sender: str  # with `from_bot`, the person whom the bot answered
    text: str
    sender_name: str = ""
    sender_aliases: list[str] = []
    from_bot: bool = False
    is_quoted: bool = False  # it is the root, which the message also has as `quoted`
    files: list[str] = []  # of the root: the `ref` of each file, which the message also has among its attachments

    @property
    def sender_ids(self) -> set[str]:
        return {plain_id(id) for id in (self.sender, *self.sender_aliases) if id}

    @property
    def line(self) -> str:
        who = "you, to" if self.from_bot else f'"{plain_name(self.sender_name)}"' if self.sender_name else "someone"
        text = json.dumps("\n".join(self.text.splitlines()), ensure_ascii=False)
        return f"{MARK} {who} ({label(self.sender)}): {text}"


def plain_name(name: str) -> str:
    """A name on one short line, without the punctuation that sets a speaker apart from their words."""
    return " ".join(name[:LONGEST_NAME].translate(_PUNCTUATION).split())


def label(id: str) -> str:
    """A speaker's id as a line has it."""
    return re.sub(r"[()\s]", "_", plain_id(id))


def before(text: str, remarks: list[Remark], note: str) -> str:
    """Put remarks before a text, and disarm whatever in the text looks like one."""
    lines = [f"{MARK} {_HEADING}", *(remark.line for remark in remarks)] if remarks else []
    return "\n".join([*lines, *([f"{MARK} {note}"] if note else []), disarmed(text)])


def disarmed(text: str) -> str:
    return _LOOKALIKE.sub(r"\\[", text)


def speakers(text: str) -> set[str]:
    """The labels of those whose remarks are in a text."""
    block = _BLOCK.match(text)
    return {*_REMARK.findall(block[0])} if block else set()


def without(text: str, people: Iterable[str]) -> str:
    """A text without these people's remarks."""
    labels = {*map(label, people)}
    return _BLOCK.sub(lambda block: _REMARK.sub(lambda line: "" if line[1] in labels else line[0], block[0]), text)


def own_words(text: str) -> str:
    """A text without the remarks before it."""
    return _BLOCK.sub("", text)
