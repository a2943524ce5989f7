"""Reads a received card, of either schema, as text. Its pictures cannot be downloaded, so they are only marked."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from gateway import SHAPE_ERRORS, read_json

from ..readable import words

_MAX_COLUMNS = 50  # Feishu's own limit; padding rows to more would let a small card make a huge text
_LAYOUT = {"hr", "div", "column", "column_set", "action", "note", "text", "plain_text", "lark_md", "markdown"}
# The order of an object's keys says nothing about the order on the screen. Any other key comes at 0.
_PLACE = {"header": -5, "i18n_header": -5, "title": -4, "subtitle": -3, "label": -3, "text": -2, "placeholder": -1}
_PLACE |= {"template": -5, "extra": 1, "behaviors": 1, "footer": 1}
_UNSEEN = {"value", "name", "icon", "config", "style", "fallback", "user_dsl", "json_card"}
_PRESET = {"default_value", "initial_option", "initial_date", "initial_time", "initial_datetime", "selected_values"}


def full_card(content: dict[str, Any]) -> Any:
    """The card as its author wrote it, if it came along with the cut-down copy that an event carries."""
    card = content.get("user_dsl") or content.get("json_card")
    try:
        return read_json(card) if isinstance(card, str) else card
    except SHAPE_ERRORS:
        return None


class CardReader:
    def __init__(self, inline: Callable[[Any], str]) -> None:
        self._inline = inline  # reads the elements that cards share with posts

    def read(self, content: dict[str, Any]) -> str:
        text = _joined(self._pieces(full_card(content) or content)).rstrip()
        return f"[card] {text}" if text[:1].strip() else f"[card]{text}"

    def _pieces(self, item: Any) -> Iterator[str]:
        if isinstance(item, list) and any(isinstance(row, list) and len(row) > 1 for row in item):
            yield _block(map(self._line, item))
        elif isinstance(item, list):
            for child in item:
                yield from self._pieces(child)
        elif isinstance(item, dict):
            yield from self._element(item)
        else:
            yield from words(item)

    def _line(self, row: Any) -> str:
        """An event gives a card's elements as rows of cells."""
        cells = [_joined(self._pieces(cell)).strip() for cell in (row if isinstance(row, list) else [row])]
        return _row(cells) if len(cells) > 1 else "".join(cells)

    def _element(self, item: dict[str, Any]) -> Iterable[str]:
        match item:
            case {"tag": "text" | "a" | "code_block", "text": str()} | {"tag": "at" | "emotion"}:
                return [self._inline(item)]
            case {"tag": "table", "rows": list(rows)}:
                return [self._table(item.get("columns"), rows)]
            case {"tag": "column_set", "columns": list(columns)}:
                return [self._side_by_side(columns)]
            case {"tag": "chart", "chart_spec": dict(spec)}:
                return ["[chart]", *self._chart(spec)]
            case {"tag": "person" | "avatar", "user_id": id}:
                return [self._person(id)]
            case {"tag": "person_list", "persons": list(people)}:
                return map(self._person, people)
            case {"tag": "img"} | {"img_key": _} if item.get("tag") in ("img", None):
                return ["[image]", *self._fields(item)]
            case {"tag": "checker"}:
                return [f"[{'x' if item.get('checked') else ' '}] {_joined(self._fields(item))}"]
        found, tag = [*self._fields(item)], item.get("tag")
        return found if found or not tag or str(tag) in _LAYOUT else [f"[{str(tag)[:40]}]"]

    def _fields(self, item: dict[str, Any]) -> Iterator[str]:
        for name in sorted(item, key=lambda name: _PLACE.get(name, 0)):
            if name not in _UNSEEN:
                yield from self._field(name, item[name])

    def _field(self, name: str, value: Any) -> Iterable[str]:
        if name.startswith("i18n") and isinstance(value, dict):
            return self._translations(value)
        if name == "template_variable" and isinstance(value, dict):  # the template itself is not sent
            return [f"{key}: {self._variable(item)}" for key, item in value.items()]
        if name == "template" and isinstance(value, str):  # a header's colour may be all that says how it went
            return [] if value in ("", "default") else [f"[color: {value[:20]}]"]
        if name in _PRESET and value:
            return [f"[set to: {self._cell(value)}]"]
        if name == "options" and isinstance(value, list):  # a person or a picture has only a value
            return [self._cell(option) or _joined(words(option)) for option in value]
        if name == "behaviors" or not isinstance(value, dict | list):
            return words({name: value})
        return self._pieces(value)

    def _translations(self, versions: dict[str, Any]) -> Iterator[str]:
        """Which language the person sees is not known, so keep each, under its name."""
        texts = {locale: text for locale, version in versions.items() if (text := _joined(self._pieces(version)))}
        return (f"[{locale}] {text}" if len(texts) > 1 else text for locale, text in texts.items())

    def _variable(self, value: Any) -> str:
        return self._records(value) if isinstance(value, list) else self._cell(value)

    def _person(self, person: Any) -> str:
        return self._inline({"tag": "at", "user_id": person.get("id") if isinstance(person, dict) else person})

    def _side_by_side(self, columns: list[Any]) -> str:
        """A column set is the row of a table drawn by hand, unless a column has several lines."""
        texts = [_joined(self._pieces(column)).strip() for column in columns]
        return _block(texts if any("\n" in text for text in texts) else [_row(texts)])

    def _chart(self, spec: dict[str, Any]) -> Iterator[str]:
        yield from words(spec.get("title"))
        data = spec.get("data")
        for series in data if isinstance(data, list) else [data]:
            values = series.get("values", [series]) if isinstance(series, dict) else series
            yield self._variable(values)

    def _records(self, rows: list[Any]) -> str:
        """A table whose columns are not declared."""
        names = rows[0] if rows and isinstance(rows[0], dict) else ()
        return self._table([{"name": name} for name in names], rows)

    def _table(self, declared: Any, rows: list[Any]) -> str:
        columns = {str(c.get("name")): c for c in (declared or [])[:_MAX_COLUMNS] if isinstance(c, dict)}
        if not columns:
            lines = ["; ".join(map(self._cell, row.values() if isinstance(row, dict) else [row])) for row in rows]
            return _block(lines) if len(lines) > 1 else "".join(lines)
        head = _row(map(_heading, columns.values()))
        return _block([head, *(_row(self._cells(columns, row)) for row in rows)])

    def _cells(self, columns: dict[str, dict[str, Any]], row: Any) -> list[str]:
        if not isinstance(row, dict):
            return [*map(self._cell, row if isinstance(row, list) else [row])]
        cells = [self._cell(row.get(name), column.get("data_type")) for name, column in columns.items()]
        return cells + [f"{name}: {self._cell(value)}" for name, value in row.items() if name not in columns]

    def _cell(self, value: Any, kind: Any = None) -> str:
        if isinstance(value, list):
            return ", ".join(self._cell(item, kind) for item in value)
        if value is None:
            return ""
        if kind == "persons":
            return self._person(value)
        if kind == "date":
            with suppress(*SHAPE_ERRORS, OSError):
                return f"{datetime.fromtimestamp(value / 1000, UTC):%Y-%m-%d %H:%M} UTC"
        return _joined(self._pieces(value)) if isinstance(value, dict) else str(value)


def _heading(column: dict[str, Any]) -> str:
    name, form = column.get("display_name") or column.get("name") or "", column.get("format")
    return f"{name} ({form['symbol']})" if isinstance(form, dict) and form.get("symbol") else str(name)


def _row(cells: Iterable[str]) -> str:
    """No cell's text can pass for another cell or row."""
    return " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells)


def _block(lines: Iterable[str]) -> str:
    return "\n{}\n".format("\n".join(filter(None, lines)))


def _joined(pieces: Iterable[str]) -> str:
    """Put semicolons between pieces, except around a block, which has lines of its own."""
    parts: list[str] = []
    for piece in filter(str.strip, pieces):
        if parts and parts[-1].endswith("\n"):
            parts.append(piece.removeprefix("\n"))
        else:
            parts.append(f"; {piece}" if parts and not piece.startswith("\n") else piece)
    return "".join(parts)
