"""A call's arguments: read from the model, completed with `set`, and shown to an approver. No I/O."""

import json
import re
import unicodedata
from typing import Any

import regex

from ....ledger.inbox.conversations import shortened
from ....runtime.arguments import MAX_NAME
from ....support.ids import derive, join
from ....support.jsonio import read_json
from ..prompt import Json
from .settings import PLACEHOLDERS, ToolSettings

MAX_ARGUMENTS = 100_000  # characters of JSON
LONGEST_KEPT = 1000  # of those, in the history
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(PLACEHOLDERS)})\}}")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# U+2800 is a blank that counts as a symbol. A run of spaces can wrap what follows into a line of its own.
# 0CODE0 would be replaced by the question's code.
_MISLEADING = regex.compile(r"[`\u2800\p{C}\p{Default_Ignorable_Code_Point}]|[^\P{Z} ]|(?<= {4}) |C(?=ODE0)")
_LACKING = {
    "sender": "this tool acts as the sender, and the message names none",
    "sender_phone": "this tool needs the sender's phone number, and the platform has not given one",
}


class BadCall(Exception):
    """A call that is not made. The text tells the model why."""


def read(text: str, settings: ToolSettings) -> Json:
    """Parse the model's arguments, and drop any that `set` fixes. Case is ignored, because some servers ignore it."""
    if len(text) > MAX_ARGUMENTS:
        raise BadCall(f"its arguments are longer than {MAX_ARGUMENTS:,} characters")
    try:
        given = read_json(text.strip() or "{}")
        json.dumps(given, allow_nan=False, ensure_ascii=False).encode()  # or they would change on their way out
    except ValueError:
        raise BadCall("its arguments are not valid JSON") from None
    if not isinstance(given, dict):
        raise BadCall("its arguments are not a JSON object")
    fixed = {name.casefold() for name in settings.set}
    return {name: value for name, value in given.items() if name.casefold() not in fixed}


def fill(value: Any, placeholders: dict[str, str]) -> Any:
    """Fill in the placeholders. One pass is made, so that a sender's id is never read as a placeholder."""

    def filled(found: re.Match[str]) -> str:
        if not placeholders[found[1]] and found[1] != "token":  # a tool may read "" as anyone
            raise BadCall(_LACKING[found[1]])
        return placeholders[found[1]]

    if isinstance(value, dict):
        return {name: fill(item, placeholders) for name, item in value.items()}
    if isinstance(value, list):
        return [fill(item, placeholders) for item in value]
    return _PLACEHOLDER.sub(filled, value) if isinstance(value, str) else value


def for_history(given: Json) -> str:
    """The model's arguments as JSON, for later turns. Long values are cut, and what `set` fixes is left out."""

    def short(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return value if len(text) <= LONGEST_KEPT // 8 else shortened(text, LONGEST_KEPT // 8)

    forms = (json.dumps(form, ensure_ascii=False) for form in (given, {name: short(v) for name, v in given.items()}))
    return next((text for text in forms if len(text) <= LONGEST_KEPT), "{}")


def business_key(arguments: Json, names: list[str]) -> str:
    if len(key := join(*(_key_part(name, arguments.get(name)) for name in names))) > MAX_NAME:
        raise BadCall(f"{' and '.join(names)} must be shorter")
    return key


def _key_part(name: str, value: Any) -> str:
    """Normalise one value of a business key, so that values which look the same to a person are equal."""
    text = str(_whole(value)) if type(value) in (str, int, float) else ""
    if len(text) > LONGEST_KEPT:  # normalising a long run of accents is slow
        raise BadCall(f"{name} must be shorter")
    if not (part := unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).strip().casefold()):
        raise BadCall(f"{name} must be a number, or a text that is not empty")
    return part


def digest(given: Json, schema: Json, settings: ToolSettings) -> str:
    """Identify a call however it is spelt: in any order, with or without its defaults, with 40 or 40.0."""
    properties = schema.get("properties", {}).items()
    defaults = {name: rules["default"] for name, rules in properties if isinstance(rules, dict) and "default" in rules}
    keys = {name: _key_part(name, given[name]) for name in settings.key if name in given}
    return derive(json.dumps(_whole(defaults | given | keys), sort_keys=True))


def _whole(value: Any) -> Any:
    """Return the value with each whole float turned into an integer."""
    if isinstance(value, dict):
        return {name: _whole(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def shown(value: Any) -> str:
    """Write a value as JSON for an approver.

    Whatever is invisible, or could end the line or the code block, is escaped.
    """

    def escape(found: regex.Match[str]) -> str:
        return f"\\u{ord(found[0]):04x}" if found[0].isascii() else json.dumps(found[0])[1:-1]

    return _MISLEADING.sub(escape, json.dumps(value, ensure_ascii=False))
