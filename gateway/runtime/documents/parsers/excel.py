"""Excel workbooks. Each sheet is a table with Excel's own row numbers and column letters, which formulas refer to."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.functions import fromstring

from . import markdown
from .cells import written
from .cut import CHARACTERS, Piece

# Excel's built-in date and time formats in Chinese, Japanese and Korean, which openpyxl takes for numbers.
_ASIAN_DATES = {*range(27, 37), *range(50, 59)}


class _Sheet(WorkSheetParser):  # type: ignore[misc]
    """Streams the cells that a sheet really has.

    `load_workbook` either holds every cell in memory, or trusts the sheet's stated size and order. It also gives
    formulas or their values, never both.
    """

    def __init__(self, reader: Any, path: str) -> None:
        book = reader.wb
        dates, durations = book._date_formats, book._timedelta_formats  # noqa: SLF001
        styles = enumerate(book._cell_styles)  # noqa: SLF001
        dates = {*dates, *(index for index, style in styles if style.numFmtId in _ASIAN_DATES)}
        super().__init__(reader.archive.open(path), reader.shared_strings, True, book.epoch, dates, durations)
        self.styled = Worksheet(book)
        self._struck_fonts = {index for index, font in enumerate(book._fonts) if font.strike}  # noqa: SLF001

    def parse_cell(self, element: Any) -> tuple[int, int, str]:
        cell = super().parse_cell(element)
        if cell["data_type"] == "e" and element.get("t") != "e":  # a number that is too large for its date format
            return cell["row"], cell["column"], element.findtext("{*}v")
        style = ReadOnlyCell(self.styled, **cell)
        text = written(cell["value"], style.number_format)
        is_struck = style.style_array.fontId in self._struck_fonts
        if element.find("{*}f") is not None:
            formula = self.parse_formula(element)
            formula = getattr(formula, "text", formula)
            if cell["value"] is None and element.get("t") != "str":
                text = formula if isinstance(formula, str) else "[Formula with no saved value]"
            elif text.split(" ")[0] in ("0", "0%"):  # programs that cannot calculate save 0 as every result
                text = f"{text} ({formula})"
        return cell["row"], cell["column"], markdown.struck(text) if is_struck else text

    def rows(self) -> dict[int, dict[int, str]]:
        """The filled cells by row and column, up to a little more than will be kept."""
        rows: dict[int, dict[int, str]] = {}
        size = 0
        for _, cells in self.parse():
            for row, column, text in cells:
                if text.strip():
                    rows.setdefault(row, {})[column] = text
                    size += len(markdown.row([text], 1)) - 2
            if size > CHARACTERS:
                break
        return rows


def parse(file: BytesIO) -> Iterator[Piece]:
    reader = ExcelReader(file, read_only=True, keep_links=False)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, reader.wb)
    sheets = list(reader.parser.find_sheets())
    for index, (entry, relation) in enumerate(sheets):
        name = f'sheet "{entry.name}"'
        later = _later([later.name for later, _ in sheets[index + 1 :]])
        yield Piece(f"## Sheet: {entry.name}{'' if entry.state == 'visible' else ' (hidden)'}\n\n", name + later)
        sheet = _Sheet(reader, relation.target)
        for number, text in _table(sheet.rows()):
            yield Piece(text, f"{name} from row {number:,}{later}")
        notes = markdown.blocks(_notes(sheet, reader.archive, relation.target))
        yield Piece(f"\n{notes}\n\n" if notes else "\n", f"the notes under {name}{later}")


def _later(names: list[str]) -> str:
    listed = "".join(f'; sheet "{name}"' for name in names[:20])
    return listed + (f"; {len(names) - 20:,} more sheets" if len(names) > 20 else "")


def _table(rows: dict[int, dict[int, str]]) -> Iterator[tuple[int, str]]:
    columns = sorted({column for cells in rows.values() for column in cells})
    if not columns:
        yield 1, "[No cells]\n"
        return
    yield min(rows), markdown.header(["Row", *map(get_column_letter, columns)], len(columns) + 1)
    for number, cells in sorted(rows.items()):
        yield number, markdown.row([str(number), *(cells.get(column, "") for column in columns)], 0)


def _notes(sheet: _Sheet, archive: Any, path: str) -> Iterator[str]:
    """What a sheet has besides its cells."""
    if sheet.merged_cells and sheet.merged_cells.mergeCell:
        yield f"[Merged cells: {', '.join(cells.ref for cells in sheet.merged_cells.mergeCell)}]"
    related = get_dependents(archive, get_rels_path(path)) if get_rels_path(path) in archive.namelist() else []
    targets = {relation.Id: relation.Target for relation in related}
    yield from (f"Link in {link.ref}: {targets[link.id]}" for link in sheet.hyperlinks.hyperlink if link.id in targets)
    for relation in related:
        if relation.Type.endswith("/comments"):
            comments = CommentSheet.from_tree(fromstring(archive.read(relation.target))).commentList
            yield from (f"Comment on {comment.ref}: {comment.text.content}" for comment in comments)
        elif relation.Type.endswith("/drawing"):
            drawing = fromstring(archive.read(relation.target))
            yield from ("".join(t.text or "" for t in line.iterfind(".//{*}t")) for line in drawing.iterfind(".//{*}p"))
            yield from (markdown.not_read("Picture") for _ in drawing.iterfind(".//{*}pic"))
            yield from (markdown.not_read("Chart") for _ in drawing.iterfind(".//{*}graphicFrame"))
