"""Chooses a parser by the file's content. A parser is imported only when chosen, since each takes a while to load."""

import re
from collections.abc import Iterator
from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

import filetype
import olefile

from . import DAMAGED, PASSWORD, Unreadable
from .cut import Piece

_OFFICE = {r"word/document\d*\.xml": "word", r"xl/workbook\.xml": "excel", r"ppt/presentation\.xml": "powerpoint"}
_OLD_OFFICE = {
    "EncryptedPackage": PASSWORD,
    "WordDocument": "old Word files (.doc) are not read; save it as .docx or PDF",
    "Workbook": "old Excel files (.xls) are not read; save it as .xlsx or CSV",
    "Book": "old Excel files (.xls) are not read; save it as .xlsx or CSV",
    "PowerPoint Document": "old PowerPoint files (.ppt) are not read; save it as .pptx or PDF",
}
_OTHER_ZIPS = {
    "xl/workbook.bin": "binary Excel files (.xlsb) are not read; save it as .xlsx or CSV",
    "content.xml": "OpenDocument files are not read; save it as .docx, .xlsx, .pptx or PDF",
    "Index/Document.iwa": "Pages, Numbers and Keynote files are not read; export it as .docx, .xlsx, .pptx or PDF",
}
_ARCHIVE = "archives (.{}) are not read; send the files in it one by one"
_OTHER = "this kind of file is not read; save it as PDF, .docx, .xlsx, .pptx, CSV or plain text"


def parse(data: bytes, extension: str, unpacked_mib: int) -> Iterator[Piece]:
    if not data:
        raise Unreadable("it is empty")
    if data.startswith(b"PK\x03\x04"):
        return _parse_with(_office_kind(data, unpacked_mib), data)
    if data.startswith(olefile.MAGIC):
        streams = olefile.OleFileIO(BytesIO(data))
        raise Unreadable(next((why for name, why in _OLD_OFFICE.items() if streams.exists(name)), _OTHER))
    if data.startswith(b"{\\rtf"):
        raise Unreadable("RTF files are not read; save it as .docx or PDF")
    if _is_pdf(data):
        return _parse_with("pdf", data)
    from . import text

    if (decoded := text.decode(data)) is None:
        raise Unreadable(_why_not(data, extension))
    return text.parse(decoded, extension)


def _parse_with(parser: str, data: bytes) -> Iterator[Piece]:
    yield from import_module(f".{parser}", __package__).parse(BytesIO(data))


def _is_pdf(data: bytes) -> bool:
    """Some servers put a few lines before a PDF's header, but a text may also mention that header."""
    return data.startswith(b"%PDF-") or (b"%PDF-" in data[:1024] and b"startxref" in data[-1024:])


def _office_kind(data: bytes, unpacked_mib: int) -> str:
    archive = ZipFile(BytesIO(data))
    names = archive.namelist()
    kind = next((kind for main, kind in _OFFICE.items() if any(re.fullmatch(main, name) for name in names)), None)
    if kind is None:
        raise Unreadable(next((why for name, why in _OTHER_ZIPS.items() if name in names), _ARCHIVE.format("zip")))
    # zipfile hands out no more of an entry than its stated size.
    if sum(entry.file_size for entry in archive.infolist()) > unpacked_mib << 20:
        raise Unreadable(f"it unpacks to more than the limit of {unpacked_mib} MiB")
    with archive.open("_rels/.rels") as relations:
        if b"purl.oclc.org/ooxml" in relations.read(1 << 16):
            raise Unreadable("Strict Open XML files are not read; save it as an ordinary .docx, .xlsx or .pptx")
    return kind


def _why_not(data: bytes, extension: str) -> str:
    if filetype.is_image(data):
        return "it is a picture, and text in pictures is not read"
    kind = filetype.guess_extension(data)
    if kind in ("7z", "bz2", "gz", "rar", "tar", "xz", "zip", "zst"):
        return _ARCHIVE.format(kind)
    return DAMAGED if kind is None and extension in ("pdf", "docx", "xlsx", "pptx") else _OTHER
