"""Word documents. python-docx opens the parts; its own view of them skips text boxes, insertions and form fields."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from docx.opc.package import OpcPackage
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from . import markdown
from .cut import Piece
from .numbering import Numbering, by_id, setting

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SKIPPED = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"}
_NOTES = {"footnote": "", "endnote": "end", "comment": "comment"}
_TICKS = {"F0FE": "☑", "F052": "☑", "F0FC": "✓", "F0FD": "☒", "F0A8": "☐", "F0A3": "☐", "F06F": "☐"}  # Wingdings


def parse(file: BytesIO) -> Iterator[Piece]:
    main = OpcPackage.open(file).main_document_part
    styles = by_id(_only(main, "styles"), "style", "styleId")
    numbering = Numbering(_only(main, "numbering"))
    # Headers and footers come first, so that a cut does not take them.
    for kind in ("header", "footer"):
        texts = (_Part(part, styles, numbering).text(_root(part)) for part in _related(main, kind))
        for text in filter(None, dict.fromkeys(texts)):
            yield Piece(f"[{kind.title()}]\n{text}\n[End of {kind}]\n\n", "the document's body")
    body, children = _Part(main, styles, numbering), list(_within(_root(main), "p", "tbl", "altChunk"))
    for number, child in enumerate(children, 1):
        if text := body.block(child):
            yield Piece(f"{text}\n\n", f"from paragraph or table {number:,} of {len(children):,}, and any notes")
    for kind, prefix in _NOTES.items():
        for part in _related(main, f"{kind}s"):
            for key, note in by_id(_root(part), kind, "id").items():
                if text := _Part(part, styles, numbering).text(note).strip():
                    yield Piece(f"[^{prefix}{key}]: {text}\n\n", f"the notes from {kind} {key}")


def _related(part: Any, kind: str) -> list[Any]:
    return [each.target_part for each in part.rels.values() if each.reltype.endswith(f"/{kind}")]


def _root(part: Any) -> Any:
    return part.element if hasattr(part, "element") else parse_xml(part.blob)


def _only(part: Any, kind: str) -> Any:
    return next(map(_root, _related(part, kind)), None)


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _within(element: Any, *names: str) -> Iterator[Any]:
    """The outermost elements of these names, through content controls and tracked insertions."""
    for child in element:
        if _name(child) in names:
            yield child
        elif _name(child) not in _SKIPPED:
            yield from _within(child, *names)


class _Part:
    """The body, a header or a set of notes. Each has links of its own."""

    def __init__(self, part: Any, styles: dict[str, Any], numbering: Numbering) -> None:
        self._links = {key: each.target_ref for key, each in part.rels.items() if each.is_external}
        self._styles, self._numbering = styles, numbering

    def text(self, element: Any) -> str:
        return "\n".join(filter(None, map(self.block, _within(element, "p", "tbl"))))

    def block(self, element: Any) -> str:
        if _name(element) == "altChunk":
            return markdown.not_read("Embedded document")
        if _name(element) == "tbl":
            return markdown.table([self._cells(row) for row in _within(element, "tr")])
        if not (text := self._children(element).strip()):
            return ""
        heading = re.fullmatch(r"heading ([1-6])|title", setting(self._style(element), "name").lower())
        depth = int(self._inherited(element, "pPr/numPr/ilvl") or 0)
        mark = self._numbering.next(self._inherited(element, "pPr/numPr/numId"), depth)
        text = f"{mark} {text}".lstrip()
        return f"{'#' * int(heading[1] or 1)} {text}" if heading else "  " * depth + text

    def _style(self, paragraph: Any) -> Any:
        return self._styles.get(setting(paragraph, "pPr/pStyle"))

    def _inherited(self, paragraph: Any, path: str) -> str:
        style = self._style(paragraph)
        return (
            setting(paragraph, path)
            or setting(style, path)
            or setting(self._styles.get(setting(style, "basedOn")), path)
        )

    def _cells(self, row: Any) -> list[str]:
        cells = [""] * int(setting(row, "trPr/gridBefore", "0"))
        for cell in _within(row, "tc"):
            cells += [self.text(cell), *[""] * (int(setting(cell, "tcPr/gridSpan", "1")) - 1)]
        return cells

    def _children(self, element: Any) -> str:
        return "".join(map(self._inline, element))

    def _inline(self, element: Any) -> str:
        match name := _name(element):
            case "t":
                return element.text or ""
            case "r" if _is_struck(element):
                return markdown.struck(self._children(element))
            case "hyperlink":
                return markdown.link(self._children(element), self._links.get(element.get(qn("r:id"))))
            case "instrText":
                return "".join(f"<{address}> " for address in re.findall(r'HYPERLINK\s+"(.+?)"', element.text or ""))
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return f"[^{_NOTES[name.removesuffix('Reference')]}{element.get(qn('w:id'))}]"
            case "AlternateContent":  # the same thing, once for new programs and once for old
                return self._children(element[0])
            case "txbxContent":
                return f"\n{self.text(element)}\n"
            case "drawing" | "pict" | "object":
                return self._children(element) or _mark(element)
            case "sym":
                return _TICKS.get(element.get(qn("w:char"), "").upper(), markdown.not_read("Symbol"))
            case "checkBox":
                ticked = element.find(qn("w:checked")) is not None or setting(element, "default") in ("1", "true")
                return "☑" if ticked and setting(element, "checked") not in ("0", "false") else "☐"
            case "oMath":  # fractions and powers are in the layout, so the characters alone would mislead
                return markdown.not_read("Equation")
            case _:
                return "" if name in _SKIPPED else _CHARACTERS.get(name) or self._children(element)


def _is_struck(run: Any) -> bool:
    lines = (run.find(f"{qn('w:rPr')}/{qn(name)}") for name in ("w:strike", "w:dstrike"))
    return any(line is not None and line.get(qn("w:val")) not in ("0", "false", "off") for line in lines)


def _mark(drawing: Any) -> str:
    names = {_name(element): element for element in drawing.iter()}
    kinds = {
        "chart": "Chart",
        "relIds": "Diagram",
        "OLEObject": "Embedded object",
        "blip": "Picture",
        "imagedata": "Picture",
    }
    description = names["docPr"].get("descr", "") if "docPr" in names else ""
    return next((markdown.not_read(kind, description) for name, kind in kinds.items() if name in names), "")
