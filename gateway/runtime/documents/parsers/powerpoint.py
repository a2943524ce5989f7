"""PowerPoint presentations: each slide's text, tables and notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx.package import Package
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Movie, Picture

from . import markdown
from .cut import Piece


def parse(file: BytesIO) -> Iterator[Piece]:
    main: Any = Package.open(file).main_document_part  # `Presentation` refuses slide shows and templates
    slides = main.presentation.slides
    for number, slide in enumerate(slides, 1):
        title = f"## Slide {number}{' (hidden)' if slide.element.get('show') in ('0', 'false') else ''}"
        _use_fallbacks(slide.element)
        has_comments = any(each.reltype.endswith("/comments") for each in slide.part.rels.values())
        comments = markdown.not_read("Comments") if has_comments else ""
        yield Piece(
            markdown.blocks([title, *_shapes(slide.shapes), _notes(slide), comments]) + "\n\n",
            f"from slide {number:,} of {len(slides):,}",
        )


def _use_fallbacks(slide: Any) -> None:
    """python-pptx skips a shape that is saved in two forms, such as a text box with an equation."""
    for forms in slide.findall(".//{*}AlternateContent"):
        for shape in forms.findall("{*}Fallback/*"):
            forms.addprevious(shape)


def _notes(slide: Any) -> str:
    shapes = slide.notes_slide.shapes if slide.has_notes_slide else []
    # The slide's number is a field, and no part of the notes.
    texts = (
        _text(each.text_frame)
        for each in shapes
        if each.has_text_frame and not each.element.xpath(".//a:fld[@type='slidenum']")
    )
    return f"Notes: {notes}" if (notes := markdown.blocks(texts)) else ""


def _shapes(shapes: Any) -> Iterator[str]:
    """In reading order: the file lists shapes from back to front."""
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
        elif isinstance(shape, GraphicFrame):
            yield _frame(shape)
        elif isinstance(shape, Picture | Movie):
            description = "".join(shape.element.xpath("./p:nvPicPr/p:cNvPr/@descr"))
            yield markdown.not_read("Picture" if isinstance(shape, Picture) else "Video", description)
        elif shape.has_text_frame:
            yield _text(shape.text_frame)


def _frame(shape: Any) -> str:
    if shape.has_table:
        return markdown.table([[_text(cell.text_frame) for cell in row.cells] for row in shape.table.rows])
    return markdown.not_read("Chart" if shape.has_chart else "Diagram or embedded object")


def _text(frame: Any) -> str:
    return "\n".join(_paragraph(paragraph) for paragraph in frame.paragraphs if paragraph.text.strip())


def _paragraph(paragraph: Any) -> str:
    addresses = dict.fromkeys(filter(None, (run.hyperlink.address for run in paragraph.runs)))
    for run in paragraph.runs:
        if run._r.xpath("a:rPr[@strike != 'noStrike']"):  # noqa: SLF001
            run.text = markdown.struck(run.text)
    text = paragraph.text.replace("\v", "\n") + "".join(f" <{address}>" for address in addresses)
    return str("  " * paragraph.level + text)
