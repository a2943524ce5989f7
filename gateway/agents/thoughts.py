"""Takes a model's reasoning out of its text.

Outside code, and for exactly the known tags, this removes a whole block, all before a closing tag that was never
opened, and all after an opening tag that is never closed.
"""

import re
from typing import NamedTuple

from .code import CODE, Place, find_code
from .tool_markup import has_tool_markup

MAX_SCANS = 8  # of one text for code; after so many blocks, every tag counts
ONLY_THOUGHTS = "the text holds nothing but a model's thoughts"
_HIDES = "the text holds a model's reasoning tag; remove the reasoning, or put the tag in backticks"

# The known tags; docs/reference/agents.md lists them too. A name stands for <name> and </name>, in any case.
NAMES = (
    *("think", "thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad", "inner_monologue"),
    *("antthinking", "seed:think", "mm:think", "longcat_think", "think_never_used_51bce0c785ca2f68081bfa7d91973934"),
)
PAIRS = {
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|think|>": "<|begin|>assistant<|content|>",
    "<|channel>thought": "<channel|>",
    "<unused94>thought": "<unused95>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|channel|>commentary": "<|channel|>final<|message|>",
}
# One half of each of these pairs is ordinary text too.
CLOSING_ONLY = {"analysis": "assistantfinal", "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]"}
AT_THE_START = {'<details type="reasoning"': "</details>", "Here is my thought process:": "Here is my response:"}

_CLOSING = PAIRS | {f"<{name}>": f"</{name}>" for name in NAMES}
_SPELLINGS = [*PAIRS, *PAIRS.values(), *CLOSING_ONLY.values()]
_TAG = re.compile(
    f"(?=[{re.escape(''.join({tag[0] for tag in _SPELLINGS}))}][^<]{{4}})"  # a quick way past all that begins no tag
    rf"(?:(?ai:<(?P<name>/?(?:{'|'.join(NAMES)}))(?: \w+=[^<>]{{0,80}}| )?>)|{'|'.join(map(re.escape, _SPELLINGS))})"
)
_LEADING = re.compile(
    "(?:{})*".format("|".join(rf"\s*{opening}.*?(?:{closing}|\Z)" for opening, closing in AT_THE_START.items())),
    re.DOTALL,
)
# What some models put around the answer that follows their thoughts.
_WRAPPING = re.compile(
    r"""\A\s*(?:<(?:answer|response|output)>|<\|begin_of_solution\|>|<\|START_RESPONSE\|>|<\|start\|>assistant)
    | (?:</(?:answer|response|output)>|<\|end_of_solution\|>|<\|END_RESPONSE\|>
       |<\|(?:return|end)\|>|\[END\ FINAL\ RESPONSE\])\s*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_HALF = 102
_HALF_A_TAG = re.compile(r"(?:<(?:[^>\s][^>\n]{0,100})?|[\[◁][/\w]{0,12})\Z")


class WithoutThoughts(NamedTuple):
    answer: str
    had_thoughts: bool = False
    unopened: bool = False  # a closing tag had no opening one, which some servers leave out
    midway: bool = False  # thoughts began after some of the answer


def read(text: str, *, whole: bool = True) -> WithoutThoughts:
    """Separate the answer from the thoughts. A text that is not `whole` may yet go on."""
    kept: list[str] = []
    start = leading.end() if (leading := _LEADING.match(text)) else 0  # of what is neither kept nor removed yet
    opened_at, awaited = len(text), ""  # the block that is open, and the tag that will close it
    unopened, scans, code = False, 0, None
    quoted: set[str] = set()  # the closing tags whose opening tags have appeared in code
    for tag in _TAG.finditer(text, start):
        if code is None and scans < MAX_SCANS:  # afresh after each block, whose backticks say nothing of the rest
            code, scans = find_code(text[start:], _TAG), scans + 1
        place = code[tag.start() - start] if code else Place.PROSE
        if place == Place.DOUBTFUL and not whole:
            return WithoutThoughts("")
        spelling = f"<{tag['name'].lower()}>" if tag["name"] else tag[0]
        if place in CODE and spelling in _CLOSING:
            quoted.add(_CLOSING[spelling])
        elif place == Place.INLINE and not (start or awaited or spelling in quoted or _is_set_apart(tag)):
            place = Place.PROSE  # a stray backtick in unopened thoughts may have paired with one in the answer
        if place in CODE or (awaited and spelling != awaited):
            continue
        if spelling in _CLOSING:
            opened_at, awaited = tag.start(), _CLOSING[spelling]
            continue
        if awaited:
            kept.append(text[start:opened_at])
        else:
            kept, unopened = [], True
        start, opened_at, awaited, code = tag.end(), len(text), "", None
    if not (start or awaited):
        return WithoutThoughts(text)
    rest = text[start:opened_at]
    midway = any(map(str.strip, [*kept, rest] if awaited else kept))
    return WithoutThoughts(_WRAPPING.sub("", "".join(kept) + rest).strip(), True, unopened, midway)


def _is_set_apart(tag: re.Match[str]) -> bool:
    """Whether a tag in inline code has a backtick, a quotation mark or another tag directly on each side."""
    return tag.string[tag.start() - 1] in "`'\">" and tag.string[tag.end()] in "`'\"<"


def without_thoughts(text: str) -> str:
    return read(text).answer


def as_reply(text: str) -> str:
    """Remove the thoughts that a reply begins with.

    A yes may rest on the reply, so this raises `ValueError` if a tag elsewhere in it could hide part of the text.
    """
    reading = read(text)
    if reading.had_thoughts and not reading.answer:
        raise ValueError(ONLY_THOUGHTS)
    if reading.unopened or reading.midway:
        raise ValueError(_HIDES)
    return reading.answer


def as_question(text: str, *, decides: bool) -> str:
    """Remove the thoughts from a question.

    If it `decides` something it must be shown whole, so thoughts raise `ValueError`.
    """
    reading = read(text)
    if reading.had_thoughts and decides:
        raise ValueError(_HIDES)
    return reading.answer


class Thinker:
    """Learns whether one source of text, such as a model, marks where its thoughts begin. A restart forgets this."""

    def __init__(self, *, reasons: bool = True) -> None:
        self._has_answered, self._is_unsafe = not reasons, False

    @property
    def marks_its_thoughts(self) -> bool:
        """Whether the source is known to open its thoughts with a tag. If not, any unfinished text may be thoughts."""
        return self._has_answered and not self._is_unsafe

    def distrust(self) -> None:
        self._is_unsafe = True

    def whole(self, text: str) -> str:
        """Return the answer in a finished text, and learn from it how the source marks its thoughts."""
        reading = read(text)
        self._is_unsafe |= reading.unopened
        self._has_answered |= bool(answer := reading.answer.strip())
        return answer

    def cut_short(self, text: str, *, thought_apart: bool = False) -> str:
        """Return what is certainly answer in an unfinished text.

        `thought_apart` means that the thoughts had their own field.
        """
        reading = read(text, whole=False)
        is_answer = reading.had_thoughts or thought_apart or self.marks_its_thoughts
        half = _HALF_A_TAG.search(reading.answer, len(reading.answer) - _LONGEST_HALF)
        return reading.answer[: half.start() if half else None].strip() if is_answer else ""

    def so_far(self, text: str) -> str:
        """What a preview may show."""
        begins = text[:100].lstrip()
        undecided = any(words.startswith(begins) or begins.startswith(words) for words in CLOSING_ONLY | AT_THE_START)
        shown = self.cut_short(text) if self.marks_its_thoughts and not undecided else ""
        return "" if has_tool_markup(shown) else shown
