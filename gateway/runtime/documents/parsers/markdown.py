"""The Markdown that every parser writes."""

from collections.abc import Iterable, Sequence


def not_read(what: str, description: str = "") -> str:
    description = " ".join(description.split())
    return f"[{what}, not read: {description}]" if description else f"[{what}, not read]"


def link(text: str, address: str | None) -> str:
    return f"[{text}]({address})" if address and text.strip() and address != text else text


def struck(text: str) -> str:
    """Text that is crossed out, which would otherwise read as if it still held."""
    return text.replace(words, f"~~{words}~~", 1) if (words := text.strip()) else text


def row(cells: Sequence[str], width: int) -> str:
    escaped = ("<br>".join(cell.strip().replace("|", "\\|").splitlines()) for cell in cells)
    return "| " + " | ".join([*escaped, *[""] * (width - len(cells))]) + " |\n"


def header(cells: Sequence[str], width: int) -> str:
    return row(cells, width) + row(["---"] * width, width)


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [cells for cells in rows if any(map(str.strip, cells))]
    if not rows:
        return ""
    width = max(map(len, rows))
    return (header(rows[0], width) + "".join(row(cells, width) for cells in rows[1:])).rstrip()


def blocks(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())
