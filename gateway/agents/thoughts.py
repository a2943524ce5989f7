"""Takes a model's reasoning out of its text."""

import re
import time
from collections.abc import Callable
from itertools import islice

MAX_MARKS = 1000
ONLY_THOUGHTS = "the text holds nothing but a model's thoughts"
_HIDES = "the text holds a model's reasoning tag; remove the reasoning, or put the tag in backticks"

_FLAGS = re.IGNORECASE | re.VERBOSE
# These mean reasoning wherever they stand.
_THINK = r"(?:\w+[:_])?think(?:ing)?(?:_\w+)?"
_OPENS = rf"""<{_THINK}(?:\s[^<>]{{0,80}})?> | ◁think▷ | (?-i:\[THINK\])(?!\() | <\|begin_of_thought\|>
    | <\|(?:think|inner_prefix|START_THINKING)\|> | (?:<\|channel>|<unused94>)thought
    | <\|channel\|>(?:analysis|commentary)"""
_CLOSES = rf"""</{_THINK}\s*> | ◁/think▷ | \[/THINK\] | <\|end_of_thought\|> | <\|END_THINKING\|> | <\|inner_suffix\|>
    | <channel\|> | <unused95> | <\|channel\|>final<\|message\|> | <\|begin\|>assistant<\|content\|> | assistantfinal
    | (?-i:\[BEGIN\ FINAL\ RESPONSE\])"""
_MARK = re.compile(rf"(?P<opens>{_OPENS}) | {_CLOSES}", _FLAGS)
# These are ordinary words too, and mean reasoning only where the text begins.
_WORD = "thoughts?|reasoning|reflection|scratchpad|inner_monologue|antthinking"
_BARE_WORD_TAG = re.compile(rf"(?:(?<=\n)|(?<=[.。])(?=</\w+>\s))</({_WORD})>", _FLAGS)
_LEADING = re.compile(
    rf"""\s*(?: <(?P<tag>{_WORD})>
       (?s:.*?)(?:</(?P=tag)>|\Z)
    | <details\ type="reasoning"(?s:.*?)(?:</details>|\Z)
    | Here\ is\ my\ thought\ process:(?s:.*?)(?:Here\ is\ my\ response:|\Z) )""",
    _FLAGS,
)
_FENCE = re.compile(r"^ *(```|~~~)[^`\n]*\n(?s:.{0,20000}?)^ *\1", re.MULTILINE)
_WRAPPING = re.compile(
    r"""\A\s*(?:<(?:answer|response)>|<\|begin_of_solution\|>|<\|START_RESPONSE\|>|<\|start\|>assistant)
    | (?:</(?:answer|response)>|<\|end_of_solution\|>|<\|END_RESPONSE\|>
       |<\|(?:return|end)\|>|\[END\ FINAL\ RESPONSE\])\s*\Z""",
    _FLAGS,
)
_OUTPUT = re.compile(r"<output>(?!.*<output>)(?!\ [a-z])(.*?)(?:</output>)?", _FLAGS | re.DOTALL)
_HALF_A_MARK = re.compile(r"(?:<[^>\n]{0,30}|[\[◁][/\w]{0,8})\Z")
_WORDED_OPENINGS = ("analysis", "here is my thought process:", "here are my reasoning steps:")


def _is_quoted(text: str, mark: re.Match[str], fences: list[tuple[int, int]]) -> bool:
    """A stray backtick or fence in the thoughts must not hide their end, so a closing mark needs more to show it."""
    before = text[max(0, mark.start() - 200) : mark.start()].rpartition("\n")[2]
    after = text[mark.end() : mark.end() + 1]
    fence = next(((start, end) for start, end in fences if start < mark.start() < end), None)
    if mark["opens"]:
        return bool(fence or before.count("`") % 2)
    is_wrapped = after in ("`", "'", '"') and (before.endswith(after) or (after == "`" and before.count("`") % 2 == 1))
    return is_wrapped or bool(fence and next(_MARK.finditer(text, *fence))["opens"])


def _is_in_a_sentence(text: str, mark: re.Match[str]) -> bool:
    """As in "it ends with </think> and then answers"."""
    before, after = text[max(0, mark.start() - 2) : mark.start()], text[mark.end() : mark.end() + 20]
    return bool(re.fullmatch("[a-z] ", before) and re.match(r" [a-z]+\b|[.,;:?)](\s|$)", after))


def _is_only_named(before: str, after: str) -> bool:
    """Of an opening mark that nothing closes. Thoughts begin on a line of their own, or after a whole sentence."""
    line = before.rpartition("\n")[2].strip()
    ends_a_sentence = line.endswith(tuple(".!?。！？")) and not line[:-1].isdecimal()
    return bool(line) and not (ends_a_sentence and after[:1] not in ("", " "))


def _after_leading(text: str) -> str:
    while leading := _LEADING.match(text):
        text = text[leading.end() :]
    return text


def _after_bare_word_tag(text: str) -> str:
    """One that closes, at the end of a paragraph, what the model's template has opened."""
    tag = _BARE_WORD_TAG.search(text)
    before = text[: tag.start()] if tag else ""
    if not tag or f"<{tag[1].lower()}" in before.lower() or _MARK.search(before):
        return text
    is_fenced = any(fence.start() < tag.end() < fence.end() for fence in islice(_FENCE.finditer(text), MAX_MARKS))
    return text if is_fenced else text[tag.end() :]


def read(text: str, *, whole: bool = True) -> tuple[str, set[str]]:
    """The answer, and which marks were met: `opened`, or `bare` for a closing one whose opening the server left out."""
    met: set[str] = set()
    for kind, remove in (("bare", _after_bare_word_tag), ("opened", _after_leading)):
        if len(rest := remove(text)) < len(text):
            text, met = rest, met | {kind}
    kept: list[str] = []
    start, opening = 0, None
    marks = [*islice(_MARK.finditer(text), MAX_MARKS)]
    fences = [fence.span() for fence in islice(_FENCE.finditer(text), MAX_MARKS)] if marks else []
    for mark in marks:
        if _is_quoted(text, mark, [] if opening else [fence for fence in fences if fence[0] >= start]):
            continue
        if mark["opens"]:
            opening = opening or mark
        elif opening:
            kept.append(text[start : opening.start()])
            start, opening = mark.end(), None
            met.add("opened")
        elif not (_is_in_a_sentence(text, mark) or (met and text[mark.start() - 1 : mark.end() + 1] == f" {mark[0]} ")):
            kept, start = [], mark.end()
            met.add("opened" if met else "bare")
    end = len(text)
    if opening and not (whole and _is_only_named(text[start : opening.start()], text[opening.end() :])):
        end = opening.start()
        met.add("opened")
    answer = "".join([*kept, text[start:end]])
    if not met:
        return answer, met
    answer = _WRAPPING.sub("", _after_leading(answer)).strip()
    return (output[1].strip() if (output := _OUTPUT.fullmatch(answer)) else answer), met


def without_thoughts(text: str) -> str:
    return read(text)[0]


def as_reply(text: str) -> str:
    """For one that a yes may rest on. Raises `ValueError` where a tag in someone's words could hide a part."""
    answer, met = read(text)
    if met and not answer:
        raise ValueError(ONLY_THOUGHTS)
    if met and ("bare" in met or not text.lstrip().startswith(("<", "[", "◁")) or read(text[: -len(answer)])[0]):
        raise ValueError(_HIDES)
    return answer


def as_question(text: str, *, decides: bool) -> str:
    """One that `decides` something is shown whole or not at all: raises `ValueError`."""
    answer, met = read(text)
    if met and decides:
        raise ValueError(_HIDES)
    return answer


class Thinker:
    """What has been learnt of one source of text, since this process started."""

    def __init__(self, *, reasons: bool = True) -> None:
        self._has_answered, self._is_unsafe = not reasons, False

    @property
    def marks_its_thoughts(self) -> bool:
        """Otherwise, text that has not ended cannot be told from thoughts."""
        return self._has_answered and not self._is_unsafe

    def distrust(self) -> None:
        self._is_unsafe = True

    def whole(self, text: str) -> str:
        answer, met = read(text)
        self._is_unsafe |= "bare" in met
        self._has_answered |= bool(answer.strip())
        return answer.strip()

    def cut_short(self, text: str, *, thought_apart: bool = False) -> str:
        """What is surely answer. `thought_apart`: the thoughts came in a field of their own."""
        answer, met = read(text, whole=False)
        return _HALF_A_MARK.sub("", answer).strip() if met or thought_apart or self.marks_its_thoughts else ""

    def so_far(self, text: str) -> str:
        begins = text[:100].lstrip().lower()
        undecided = any(opening.startswith(begins) or begins.startswith(opening) for opening in _WORDED_OPENINGS)
        return self.cut_short(text) if self.marks_its_thoughts and not undecided else ""


class Throttle:
    """A growing text is read from its start each time, so the longer that takes, the less often it is done."""

    _next = 0.0

    def read(self, read: Callable[[], str]) -> str:
        if (began := time.monotonic()) < self._next:
            return ""
        text = read()
        if (took := time.monotonic() - began) > 0.0005:
            self._next = began + 50 * took
        return text
