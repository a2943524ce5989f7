"""Documents that LibreOffice has saved are read, in English and in Chinese."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from gateway.runtime.documents import read_document
from gateway.support.errors import AttachmentError
from tests.support.waiting import program

WORDS = {
    "english": "Invoice,Item,Price,Green tea,Acme Ltd,Due in May,Boxed,Inserted,Deleted",
    "chinese": "发票,品名,单价,绿茶,北京茶叶公司,五月到期,文本框,新增,删除",
}
PREFIXES = {
    **{name: name for name in ("office", "style", "text", "table", "presentation")},
    "draw": "drawing",
    "number": "datastyle",
    "svg": "svg-compatible",
    "fo": "xsl-fo-compatible",
}


@pytest.fixture(params=WORDS)
def words(request):
    names = ["title", "item", "price", "tea", "firm", "note", "boxed", "new", "old"]
    return SimpleNamespace(**dict(zip(names, WORDS[request.param].split(","), strict=True)))


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return tmp_path_factory.mktemp("libreoffice")


@pytest.fixture
def read_as(tmp_path, profile):
    """Has LibreOffice save a flat OpenDocument file in another format, and reads the result without its name."""
    soffice = program("soffice", "libreoffice", hint="install LibreOffice, and a Chinese font such as Noto CJK")

    async def read(source, target):
        kind, content = source
        spaces = " ".join(f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in PREFIXES.items())
        path = tmp_path / f"sample.fod{kind[0]}"
        path.write_text(
            f'<?xml version="1.0" encoding="UTF-8"?><office:document {spaces} office:version="1.2" '
            'xmlns:of="urn:oasis:names:tc:opendocument:xmlns:of:1.2" xmlns:dc="http://purl.org/dc/elements/1.1/" '
            f'office:mimetype="application/vnd.oasis.opendocument.{kind}">{content}</office:document>',
            encoding="utf-8",
        )
        command = [soffice, f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", target, path]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
        return await read_document(path.with_suffix("." + target.partition(":")[0]).read_bytes(), "", "")

    return read


def cell(text):
    return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'


def table(*rows, name="Orders"):
    body = "".join(f"<table:table-row>{''.join(cells)}</table:table-row>" for cells in rows)
    columns = "<table:table-column/>" * len(rows[0])
    return f'<table:table table:name="{name}">{columns}{body}</table:table>'


def prices(words):
    return table([cell(words.item), cell(words.price)], [cell(words.tea), cell("4.50")])


def prices_read(words):
    return f"| {words.item} | {words.price} |\n| --- | --- |\n| {words.tea} | 4.50 |"


def frame(content, attributes='svg:x="1cm" svg:y="1cm"'):
    return f'<draw:frame svg:width="9cm" svg:height="2cm" {attributes}>{content}</draw:frame>'


def box(text):
    return f"<draw:text-box><text:p>{text}</text:p></draw:text-box>"


def letter(words):
    info = "<office:change-info><dc:creator>Ada</dc:creator><dc:date>2026-01-01T00:00:00</dc:date></office:change-info>"
    return (
        "text",
        f"""<office:automatic-styles><style:page-layout style:name="page"/>
        <text:list-style style:name="numbers"><text:list-level-style-number text:level="1" style:num-format="a"
        style:num-suffix=")"/></text:list-style></office:automatic-styles>
        <office:master-styles><style:master-page style:name="Standard" style:page-layout-name="page">
        <style:header><text:p>{words.firm}</text:p></style:header><style:footer><text:p>No. 42</text:p></style:footer>
        </style:master-page></office:master-styles>
        <office:body><office:text><text:tracked-changes>
        <text:changed-region text:id="new"><text:insertion>{info}</text:insertion></text:changed-region>
        <text:changed-region text:id="old"><text:deletion>{info}<text:p>{words.old}</text:p></text:deletion>
        </text:changed-region></text:tracked-changes>
        <text:p>{words.title}<text:note text:note-class="footnote"><text:note-body><text:p>{words.note}</text:p>
        </text:note-body></text:note></text:p>{prices(words)}
        <text:p><text:change-start text:change-id="new"/>{words.new}<text:change-end text:change-id="new"/><text:change
        text:change-id="old"/></text:p>
        <text:list text:style-name="numbers">{"<text:list-item><text:p>x</text:p></text:list-item>" * 2}</text:list>
        <text:p>{frame(box(words.boxed), 'text:anchor-type="as-char"')}</text:p></office:text></office:body>""",
    )


def workbook(words):
    values = [
        'office:value-type="date" office:date-value="2026-02-01" table:style-name="date"',
        'office:value-type="percentage" office:value="0.075" table:style-name="share"',
        'office:value-type="float" office:value="501" table:style-name="code"',
        'table:formula="of:=[.D2]*2"',
    ]
    styles = "".join(
        f'<style:style style:name="{name}" style:family="table-cell" style:data-style-name="{name}s"/>'
        for name in ("date", "share", "code")
    )
    orders = table(
        [cell(text) for text in (words.item, "b", words.price, "d", "e")],
        [cell(words.tea), *(f"<table:table-cell {value}/>" for value in values)],
    )
    return (
        "spreadsheet",
        f"""<office:automatic-styles><number:date-style style:name="dates"><number:year number:style="long"/>
        <number:text>-</number:text><number:month number:style="long"/><number:text>-</number:text>
        <number:day number:style="long"/></number:date-style><number:percentage-style style:name="shares">
        <number:number number:decimal-places="1" number:min-integer-digits="1"/><number:text>%</number:text>
        </number:percentage-style><number:number-style style:name="codes">
        <number:number number:decimal-places="0" number:min-integer-digits="5"/></number:number-style>{styles}
        </office:automatic-styles><office:body><office:spreadsheet>{orders}{table([cell(words.note)], name=words.title)}
        </office:spreadsheet></office:body>""",
    )


def deck(words):
    group = f"<draw:g>{frame(box(words.title))}{frame(box(words.boxed))}</draw:g>"
    grid = frame(prices(words), 'svg:x="1cm" svg:y="8cm"')
    notes = frame(box(words.note), 'presentation:class="notes"')
    page = f"<draw:page>{group}{grid}<presentation:notes>{notes}</presentation:notes></draw:page>"
    return "presentation", f"<office:body><office:presentation>{page}</office:presentation></office:body>"


async def test_word(read_as, words):
    text = await read_as(letter(words), "docx")
    for part in (words.firm, "No. 42", f"{words.title}[^2]", f"[^2]: {words.note}", words.new, "b) x", words.boxed):
        assert text.count(part) == 1, part
    assert prices_read(words) in text
    assert words.old not in text


async def test_pdf(read_as, words):
    text = await read_as(letter(words), "pdf")
    for part in (words.firm, words.title, words.boxed, words.note):
        assert part in text
    assert re.search(f"{words.item}  +{words.price}\\n *{words.tea}  +4.50", text)


async def test_excel(read_as, words):
    text = await read_as(workbook(words), "xlsx")
    assert f"| 2 | {words.tea} | 2026-02-01 | 7.5% | 00501 | 1002 |" in text
    assert f"## Sheet: {words.title}\n\n| Row | A |\n| --- | --- |\n| 1 | {words.note} |" in text


@pytest.mark.parametrize("options", ["44,34,76", "59,34,76", "9,34,65535"], ids=["commas", "semicolons", "utf-16"])
async def test_csv(read_as, words, options):
    text = await read_as(workbook(words), f"csv:Text - txt - csv (StarCalc):{options}")
    assert f"| {words.tea} | 2026-02-01 | 7.5% | 00501 | 1002 |" in text


@pytest.mark.parametrize("words", ["chinese"], indirect=True)
async def test_csv_with_too_few_words_to_show_its_code_page_is_refused(read_as, words):
    with pytest.raises(AttachmentError, match="its encoding is unclear"):
        await read_as(workbook(words), "csv:Text - txt - csv (StarCalc):59,34,85")


async def test_powerpoint(read_as, words):
    text = await read_as(deck(words), "pptx")
    assert text.split("\n\n") == ["## Slide 1", words.title, words.boxed, prices_read(words), f"Notes: {words.note}"]


@pytest.mark.parametrize("words", ["english"], indirect=True)
@pytest.mark.parametrize(
    ("source", "target", "advice"),
    [(letter, "doc", ".docx"), (workbook, "xls", ".xlsx"), (deck, "ppt", ".pptx"), (letter, "odt", ".docx")],
)
async def test_kind_that_is_not_read_says_what_to_save_it_as(read_as, words, source, target, advice):
    with pytest.raises(AttachmentError, match=f"not read; save it as {advice}"):
        await read_as(source(words), target)
