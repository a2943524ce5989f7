"""The numbers of a Word document's lists and clauses. Word saves only the rules, and people cite the numbers."""

import re
from collections import defaultdict
from typing import Any

from docx.oxml.ns import qn


def setting(element: Any, path: str, default: str = "") -> str:
    """The value of a Word setting, such as `pPr/pStyle`."""
    found = None if element is None else element.find("/".join(qn(f"w:{step}") for step in path.split("/")))
    return default if found is None else str(found.get(qn("w:val"), default))


def by_id(root: Any, tag: str, attribute: str) -> dict[str, Any]:
    return {} if root is None else {child.get(qn(f"w:{attribute}")): child for child in root.iter(qn(f"w:{tag}"))}


class Numbering:
    def __init__(self, root: Any) -> None:
        self._lists = by_id(root, "num", "numId")
        self._rules = by_id(root, "abstractNum", "abstractNumId")
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def next(self, list_id: str, depth: int) -> str:
        """The mark of the list's next item."""
        level = self._level(list_id, depth)
        if level is None:
            return ""
        if setting(level, "numFmt") == "bullet":
            return "-"
        # Lists that share their rules count on from each other, unless one is told to start again.
        counts = self._counts[setting(self._lists[list_id], "abstractNumId")]
        counts[depth] = counts[depth] + 1 if depth in counts else int(setting(level, "start", "1"))
        if (list_id, depth) not in self._begun:
            self._begun.add((list_id, depth))
            counts[depth] = int(setting(self._override(list_id, depth), "startOverride", str(counts[depth])))
        for deeper in [other for other in counts if other > depth]:
            del counts[deeper]

        def number(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            rule = self._level(list_id, index)
            return _spelled(counts.setdefault(index, int(setting(rule, "start", "1"))), setting(rule, "numFmt"))

        return re.sub(r"%(\d)", number, setting(level, "lvlText"))

    def _override(self, list_id: str, depth: int) -> Any:
        return by_id(self._lists.get(list_id), "lvlOverride", "ilvl").get(str(depth))

    def _level(self, list_id: str, depth: int) -> Any:
        rules = self._rules.get(setting(self._lists.get(list_id), "abstractNumId"))
        return (by_id(rules, "lvl", "ilvl") | by_id(self._override(list_id, depth), "lvl", "ilvl")).get(str(depth))


def _spelled(number: int, style: str) -> str:
    if style == "none":
        return ""
    if not 0 < number < 100:
        return str(number)
    tens, ones = divmod(number, 10)
    letter = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    roman = ",x,xx,xxx,xl,l,lx,lxx,lxxx,xc".split(",")[tens] + ",i,ii,iii,iv,v,vi,vii,viii,ix".split(",")[ones]  # noqa: SIM905
    chinese = ("  二三四五六七八九"[tens] + "十" * bool(tens) + " 一二三四五六七八九"[ones]).strip()
    return {
        "lowerLetter": letter,
        "upperLetter": letter.upper(),
        "lowerRoman": roman,
        "upperRoman": roman.upper(),
        "chineseCounting": chinese,
        "chineseCountingThousand": chinese,
        "japaneseCounting": chinese,
    }.get(style, str(number))
