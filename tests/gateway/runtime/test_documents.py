"""Documents are read as Markdown in a child process, or refused with a reason."""

import asyncio
import re
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from io import BytesIO

import docx
import openpyxl
import pptx
import psutil
import pypdfium2
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fpdf import FPDF
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI

from gateway.runtime.documents import process, read_document
from gateway.support.errors import AttachmentError
from tests.support.waiting import until

INVOICE = [["Item", "Qty", "Price"], ["Green tea", "2", "4.50"], ["Cup", "10", "12.00"]]
INVOICE_TABLE = "| Item | Qty | Price |\n| --- | --- | --- |\n| Green tea | 2 | 4.50 |\n| Cup | 10 | 12.00 |"


async def read(data, name=""):
    return await read_document(data, name, "application/octet-stream")


async def refusal(data, name=""):
    with pytest.raises(AttachmentError) as caught:
        await read(data, name)
    return str(caught.value)


def saved(document, **options):
    document.save(file := BytesIO(), **options)
    return file.getvalue()


def picture():
    return BytesIO(saved(Image.new("RGB", (20, 20)), format="PNG"))


def zipped(entries):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def edited(book, *changes):
    """The workbook with its first sheet's XML changed, as another program would have written it."""
    archive = zipfile.ZipFile(BytesIO(saved(book)))
    entries = {name: archive.read(name) for name in archive.namelist()}
    for old, new in changes:
        assert old in entries["xl/worksheets/sheet1.xml"]
        entries["xl/worksheets/sheet1.xml"] = entries["xl/worksheets/sheet1.xml"].replace(old, new)
    return zipped(entries)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def pdf(*pages):
    """A PDF with a page for each text, and a scanned page for each None."""
    document = FPDF()
    document.set_font("helvetica")
    for text in pages:
        document.add_page()
        document.image(picture(), w=150) if text is None else document.multi_cell(0, text=text)
    return document


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("utf-8", "张三 €5"),
        ("utf-8-sig", "张三"),
        ("utf-16", "张三"),
        ("gbk", "已经付款，请尽快发货"),
        ("big5", "這是我們公司的訂單，請你確認一下"),
        ("cp1251", "Оплачено. Отправьте заказ сегодня"),
    ],
)
async def test_text_is_read_as_excel_and_notepad_save_it(encoding, word):
    text = await read(f"name,n\r\n{word},1\r\n".encode(encoding), "a.csv")
    assert text == f"| name | n |\n| --- | --- |\n| {word} | 1 |"


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "Søren’s €5"), ("gbk", "茶")])
async def test_text_whose_encoding_is_in_doubt_is_refused(encoding, word):
    assert "encoding is unclear; save it as UTF-8" in await refusal(f"name,n\r\n{word},1\r\n".encode(encoding), "a.csv")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a;b\n1,5;2,5\n", ["a | b", "1,5 | 2,5"]),
        ("sep=|\na,b|c\n007|0", ["a,b | c", "007 | 0"]),
        ("a\tb\rx, y\tFALSE\r", ["a | b", "x, y | FALSE"]),
        ('a,b\n"x\r\ny|z","say ""hi"""\n1\n1,2,3', ["a | b | ", 'x<br>y\\|z | say "hi" | ', "1 |  | ", "1 | 2 | 3"]),
        ("Price\n1,5\n2,75\n", ["Price", "1,5", "2,75"]),
        ("Report\n\na;b\n1;2\n", ["Report | ", "a | b", "1 | 2"]),
    ],
)
async def test_csv_loses_no_cell(content, rows):
    head, _, *body = (await read(content.encode(), "A.CSV")).split("\n")
    assert [head, *body] == [f"| {row} |" for row in rows]


async def test_kind_comes_from_the_content():
    assert await read("\n".join(map(",".join, INVOICE)).encode()) == INVOICE_TABLE
    assert await read(bytes(pdf("Hello").output()), "a.csv") == "## Page 1\n\nHello"


@pytest.mark.parametrize("text", ['{"a": 1, "b": 2, "c": 3}\n{"a": 4, "b": 5, "c": 6}', "BMW, it starts\n  with %PDF-"])
async def test_other_text_is_left_as_it_is(text):
    assert await read(text.encode()) == text


async def test_cell_is_written_as_its_format_means_it():
    cases = [
        (0, "General", "0"),
        (False, "General", "FALSE"),
        ("007", "@", "007"),
        (501, "00000", "00501"),
        (123456, "000\\-0000", "012-3456"),
        (1234567890123456, "General", "1234567890123456"),
        (1e20, "General", "100000000000000000000"),
        (0.1 + 0.2, "General", "0.3"),
        (0.075, "0%", "7.5%"),
        (1, "0%", "100%"),
        (-1234.5, "#,##0.00\\ [$€-407];[Red]-#,##0.00", "-1234.5 €"),
        (date(2026, 2, 1), "dd/mm/yy", "2026-02-01"),
        (datetime(2026, 2, 1, 9, 30), "dd/mm/yy hh:mm", "2026-02-01 09:30:00"),
        (46054, 'yyyy"年"m"月"d"日"', "2026-02-01"),
        (time(9, 30), "hh:mm", "09:30:00"),
        (timedelta(hours=30), "[h]:mm", "30:00:00"),
        (13800138000, "yyyy-mm-dd", "13800138000"),
        ("a|b\nc", "General", "a\\|b<br>c"),
        ("#N/A", "General", "#N/A"),
    ]
    book = workbook(*([value] for value, _, _ in cases))
    for row, (_, number_format, _) in enumerate(cases, 1):
        book.active.cell(row, 1).number_format = number_format
    lines = (await read(saved(book))).split("\n")[4:]
    assert lines == [f"| {row} | {text} |" for row, (_, _, text) in enumerate(cases, 1)]


async def test_date_in_a_built_in_chinese_format_is_a_date():
    book = workbook([46054])
    book.active["A1"].number_format = "0.00"
    book.active["A1"]._style.numFmtId = 31
    assert "| 1 | 2026-02-01 |" in await read(saved(book))


async def test_workbook_loses_no_cell():
    book = workbook(["Title"], [1, "=A2+1", "=A2+2", "=A2+3"])
    book.active.merge_cells("A1:C1")
    book.active["XFD900000"] = "far"
    book.active["A2"].comment = Comment("Check this", "Ada")
    book.active.add_chart(BarChart())
    book.create_sheet("Costs").append(["secret"])
    book["Costs"].sheet_state = "hidden"
    data = edited(
        book,
        (b'<dimension ref="A1:XFD900000"', b'<dimension ref="A1"'),
        (b"A2+1</f><v>", b"A2+1</f><v>2"),
        (b"A2+3</f><v>", b"A2+3</f><v>0"),
    )
    assert await read(data) == (
        "## Sheet: Sheet\n\n| Row | A | B | C | D | XFD |\n| --- | --- | --- | --- | --- | --- |\n"
        "| 1 | Title |  |  |  |  |\n| 2 | 1 | 2 | =A2+2 | 0 (=A2+3) |  |\n| 900000 |  |  |  |  | far |\n\n"
        "[Merged cells: A1:C1]\n\n[Chart, not read]\n\nComment on A2: Check this\n\n"
        "## Sheet: Costs (hidden)\n\n| Row | A |\n| --- | --- |\n| 1 | secret |"
    )


async def test_word_keeps_text_wherever_it_is():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme"
    document.add_heading("Terms", 2)
    for style in ("List Number", "List Number", "List Bullet"):
        document.add_paragraph("item", style)
    link = document.part.relate_to("https://example.com/", docx.opc.constants.RELATIONSHIP_TYPE.HYPERLINK, True)
    for xml in (
        "<w:ins><w:r><w:t>new</w:t></w:r></w:ins><w:del><w:r><w:delText>old</w:delText></w:r></w:del>",
        "<w:sdt><w:sdtContent><w:r><w:t>chosen</w:t></w:r></w:sdtContent></w:sdt>",
        "<w:r><w:pict><w:txbxContent><w:p><w:r><w:t>boxed</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>",
        f'<w:hyperlink r:id="{link}"><w:r><w:t>site</w:t></w:r></w:hyperlink>',
    ):
        document.add_paragraph()._p.extend(parse_xml(f"<w:p {nsdecls('w', 'r')}>{xml}</w:p>"))
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
    table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "inner"
    document.add_picture(picture())
    assert (await read(saved(document))).split("\n\n") == [
        "[Header]\nAcme\n[End of header]",
        *["## Terms", "1. item", "2. item", "- item", "new", "chosen", "boxed", "[site](https://example.com/)"],
        "| wide |  |\n| --- | --- |\n|  | \\| inner \\|<br>\\| --- \\| |",
        "[Picture, not read]",
    ]


async def test_powerpoint_keeps_groups_tables_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    table = slide.shapes.add_table(3, 3, 0, 500, 900, 900).table
    for cell, text in zip(table.iter_cells(), (text for row in INVOICE for text in row), strict=True):
        cell.text = text
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Smile"
    assert await read(saved(deck)) == f"## Slide 1\n\nGrouped\n\n{INVOICE_TABLE}\n\nNotes: Smile"


async def test_what_is_crossed_out_does_not_read_as_if_it_held():
    document, book, deck = docx.Document(), workbook([40, 45]), pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    in_word, on_slide = document.add_paragraph(), slide.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, is_struck in (("40 ", True), ("45", False)):
        in_word.add_run(text).font.strike = is_struck
        (run := on_slide.add_run()).text = text
        run.font._element.set("strike", "sngStrike" if is_struck else "noStrike")
    book.active["A1"].font = Font(strike=True)
    assert await read(saved(document)) == "~~40~~ 45"
    assert await read(saved(deck)) == "## Slide 1\n\n~~40~~ 45"
    assert (await read(saved(book))).endswith("| 1 | ~~40~~ | 45 |")


async def test_a_slides_comments_leave_a_mark():
    deck = pptx.Presentation()
    comments = Part(PackURI("/ppt/comments/comment1.xml"), "application/xml", deck.part.package, b"<cmLst/>")
    deck.slides.add_slide(deck.slide_layouts[6]).part.relate_to(comments, pptx.opc.constants.RELATIONSHIP_TYPE.COMMENTS)
    assert await read(saved(deck)) == "## Slide 1\n\n[Comments, not read]"


async def read_table(rows, borders="NONE", **options):
    document = pdf("Invoice 7")
    document.ln()
    with document.table(rows, borders_layout=borders, **options):
        pass
    document.cell(text="Thank you")
    return await read(bytes(document.output()))


def phrases(text):
    """Each line after the page's heading, split at its gaps."""
    return [re.split(" {2,}", line.strip()) for line in text.splitlines()[2:]]


async def test_ruled_table_is_a_table_in_its_place():
    assert await read_table(INVOICE, "ALL") == f"## Page 1\n\nInvoice 7\n\n{INVOICE_TABLE}\n\nThank you"


@pytest.mark.parametrize("borders", ["NONE", "HORIZONTAL_LINES", "NO_HORIZONTAL_LINES"])
async def test_table_without_a_grid_keeps_its_rows_as_lines(borders):
    assert phrases(await read_table(INVOICE, borders)) == [["Invoice 7"], *INVOICE, ["Thank you"]]


async def test_numbers_set_right_are_not_given_to_the_next_heading():
    rows = [["Item", "Qty", "Price", "Note"], ["Kettle", "3", "1.10", ""], ["Total", "", "3.30", ""]]
    document = pdf("")
    for row, align in zip(rows, ["LLLL", "LRRL", "LRRL"], strict=True):
        for text, side in zip(row, align, strict=True):
            document.cell(30, 6, text, align=side)
        document.ln()
    text = await read(bytes(document.output()))
    assert phrases(text) == [rows[0], ["Kettle", "3", "1.10"], ["Total", "3.30"]]
    kettle, total = text.splitlines()[-2:]
    assert kettle.index("1.10") == total.index("3.30")


async def test_wrapped_description_does_not_start_a_new_table():
    rows = [INVOICE[0], ["Kettle, steel\nwith a lid", "2", "40.00"], *INVOICE[1:]]
    lines = phrases(await read_table(rows, v_align="TOP"))
    assert lines[1:-1] == [INVOICE[0], ["Kettle, steel", "2", "40.00"], ["with a lid"], *INVOICE[1:]]


async def test_columns_of_prose_are_not_a_table():
    rows = [["The tenant pays the rent on the first", "The landlord keeps the roof"], ["of each month.", "in repair."]]
    assert phrases(await read_table(rows))[1:-1] == rows


async def test_large_total_stays_on_the_line_of_its_label():
    document = pdf("")
    document.text(20, 50, "Total")
    document.set_font_size(18)
    document.text(80, 50, "83.50")
    assert phrases(await read(bytes(document.output()))) == [["Total", "83.50"]]


async def test_text_that_is_printed_twice_to_look_bold_is_read_once():
    document = pdf("")
    document.text(20, 50, "Total 1100")
    document.text(20.1, 50.1, "Total 1100")
    assert await read(bytes(document.output())) == "## Page 1\n\nTotal 1100"


@pytest.mark.parametrize("degrees", [90, 180, 270])
async def test_turned_page_is_not_read_backwards(degrees):
    document = pypdfium2.PdfDocument(bytes(pdf("Pay 120 now").output()))
    document[0].set_rotation(degrees)
    assert await read(saved(document)) == "## Page 1\n\nPay 120 now"


async def test_scanned_page_is_marked_and_a_whole_scan_is_refused():
    text = await read(bytes(pdf(None, "Hello").output()))
    assert text == "## Page 1\n\n[Scanned page or drawing, not read]\n\n## Page 2\n\nHello"
    assert "probably a scan" in await refusal(bytes(pdf(None, None).output()))


async def test_only_a_password_to_open_stops_a_pdf():
    locked, restricted = pdf("Hello"), pdf("Hello")
    locked.set_encryption("owner", "user")
    restricted.set_encryption("owner")
    assert "password" in await refusal(bytes(locked.output()))
    assert "Hello" in await read(bytes(restricted.output()))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "it is empty"),
        (b" \n", "it holds no text"),
        (b"%PDF-1.7 private", "damaged"),
        (zipped({"word/document.xml": "private"}), "damaged"),
        (zipped({"xl/workbook.xml": "private"})[:-30], "damaged"),
        (zipped({"private.txt": "private"}), "archives (.zip) are not read"),
        (zipped({"xl/workbook.xml": "", "_rels/.rels": "http://purl.oclc.org/ooxml/"}), "Strict Open XML"),
        (b"{\\rtf1 private}", "save it as .docx"),
        (picture().getvalue(), "it is a picture"),
        (bytes(range(256)), "this kind of file is not read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_refusal_says_why_and_quotes_nothing(data, reason):
    text = await refusal(data)
    assert reason in text
    assert "private" not in text


async def test_cut_says_what_was_left_out():
    line = "x" * 995
    book = workbook(*[[line]] * 200)
    book.create_sheet("Later")
    for data, name, rest in [
        (f"{line}1234\n".encode() * 200, "a.log", "from line 101 of 200"),
        (f"{line}\n".encode() * 200, "a.csv", "from row 100 of 200"),
        (saved(book), "", 'sheet "Sheet" from row 100; sheet "Later"'),
        (b"x" * 300_000, "", "from line 1 of 1"),
    ]:
        text, _, last = (await read(data, name)).rpartition("\n\n")
        assert last == f"[Cut at 100,000 characters. Left out: {rest}.]"
        assert 99_000 < len(text) <= 100_000
    assert await read(b"x" * 100_000) == "x" * 100_000


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("SECONDS", 0, "longer than the limit of 0 s"),
        ("MEMORY_MIB", 1, "more memory than the limit of 1 MiB"),
        ("UNPACKED_MIB", 0, "unpacks to more than the limit of 0 MiB"),
    ],
)
async def test_limit_is_named(monkeypatch, limit, value, reason):
    monkeypatch.setattr(process, limit, value)
    assert reason in await refusal(saved(workbook([1])))


async def test_missing_extra_says_how_to_install_it(monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')  # -S hides every installed library
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    assert 'pip install ".[documents]"' in await refusal(b"Hello")


async def test_children_are_few_hold_no_secrets_and_die_when_cancelled(monkeypatch, tmp_path):
    (tmp_path / "chardet.py").write_text("import time; time.sleep(60)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("BOT_TOKEN", "secret")
    others = set(psutil.Process().children())

    def children():
        return set(psutil.Process().children()) - others

    tasks = [asyncio.create_task(read(b"Hello")) for _ in range(process.AT_ONCE + 2)]
    await until(lambda: sum("parsers" in child.cmdline() for child in children()) >= process.AT_ONCE)
    assert ["BOT_TOKEN" in child.environ() for child in children()] == [False] * process.AT_ONCE
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert not children()
