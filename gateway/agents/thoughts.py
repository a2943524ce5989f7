"""Takes a model's reasoning out of its text."""

import re

_NAMES = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad|inner_monologue)"
_OPENS = rf"""<{_NAMES}(?:\s[^<>]{{0,80}})?> | ◁think▷ | \[THINK\] | <\|begin_of_thought\|> | <\|START_THINKING\|>
    | <\|(?:think|inner_prefix)\|> | <\|channel>thought | <\|channel\|>(?:analysis|commentary)
    | \Aanalysis(?=(?-i:[A-Z])) | \AHere\ is\ my\ thought\ process: | \AHere\ are\ my\ reasoning\ steps:"""
_CLOSES = rf"""</{_NAMES}\s*> | ◁/think▷ | \[/THINK\] | <\|end_of_thought\|> | <\|END_THINKING\|> | <\|inner_suffix\|>
    | <channel\|> | <\|channel\|>final<\|message\|> | assistantfinal | (?-i:\[BEGIN\ FINAL\ RESPONSE\])"""
_GRANITE = r"Here\ is\ my\ response:"  # ordinary words, unless the thoughts were opened in words too
_FLAGS = re.IGNORECASE | re.VERBOSE
_MARK = re.compile(
    rf"(?P<fence>^[ ]*```[^`\n]*\n(?s:.{{0,20000}}?)^[ ]*```) | `[^`\n]{{1,200}}`"
    rf"| (?P<opens>{_OPENS}) | (?P<closes>{_CLOSES})",
    _FLAGS | re.MULTILINE,
)
_OPENING, _CLOSING = re.compile(_OPENS, _FLAGS), re.compile(_CLOSES, _FLAGS)
_WRAPPING = re.compile(
    r"""\A\s*(?:<(?:answer|response)>|<\|begin_of_solution\|>|<\|START_RESPONSE\|>)
    | (?:</(?:answer|response)>|<\|end_of_solution\|>|<\|END_RESPONSE\|>
       |<\|(?:return|end)\|>|\[END\ FINAL\ RESPONSE\])\s*\Z
    | \A\s*<\|start\|>assistant""",
    _FLAGS,
)
_HALF_A_MARK = re.compile(r"(?:<[^\s>]{0,30}|[\[◁][/\w]{0,8})\Z")
_WORDED_OPENINGS = ("analysis", "here is my thought process:", "here are my reasoning steps:")


def read(text: str, *, whole: bool = True) -> tuple[str, set[str]]:
    """The answer, and which marks were met: `opened`, or `bare` for a closing one whose opening the server left out."""
    kept: list[str] = []
    met: set[str] = set()
    text, at = text.lstrip() if _OPENING.match(text.lstrip()) else text, 0
    start = 0
    while mark := _MARK.search(text, at):
        at = mark.end()
        # A fence that holds a closing mark alone may begin in the thoughts and end in the answer.
        hidden = mark["fence"] and not _OPENING.search(mark[0]) and _CLOSING.search(text, mark.start(), at)
        if mark["closes"] or hidden:
            kept, start = [], (at := hidden.end() if hidden else at)
            met.add("bare")
        elif mark["opens"]:
            closing = re.compile(f"{_CLOSES}|{_GRANITE}", _FLAGS) if mark[0].startswith("Here") else _CLOSING
            end = closing.search(text, at)
            begins_a_line = not text[text.rfind("\n", 0, mark.start()) + 1 : mark.start()].strip()
            if end is None and whole and not begins_a_line:  # the tag is being talked about
                break
            kept.append(text[start : mark.start()])
            start = at = end.end() if end else len(text)
            met.add("opened")
    answer = "".join([*kept, text[start:]])
    return (_WRAPPING.sub("", answer).strip() if met else answer), met


def without_thoughts(text: str) -> str:
    return read(text)[0]


class Thinker:
    """What has been learnt of one source of text, since this process started."""

    def __init__(self) -> None:
        self._has_answered = self._omits_opening = False

    @property
    def marks_its_thoughts(self) -> bool:
        """Otherwise, text that has not ended cannot be told from thoughts."""
        return self._has_answered and not self._omits_opening

    def whole(self, text: str) -> str:
        answer, met = read(text)
        self._omits_opening |= "bare" in met
        self._has_answered |= bool(answer.strip())
        return answer.strip()

    def cut_short(self, text: str, *, thought_apart: bool = False) -> str:
        """What is surely answer. `thought_apart`: the thoughts came in a field of their own."""
        answer, met = read(text, whole=False)
        return _HALF_A_MARK.sub("", answer).strip() if met or thought_apart or self.marks_its_thoughts else ""

    def so_far(self, text: str) -> str:
        undecided = any(opening.startswith(text.strip().lower()) for opening in _WORDED_OPENINGS)
        return self.cut_short(text) if self.marks_its_thoughts and not undecided else ""
