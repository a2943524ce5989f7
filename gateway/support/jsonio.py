"""JSON from outside, and JSON for the store."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

MAX_DEPTH = 64
_SURROGATE = re.compile("[\ud800-\udfff]")


def _parse(data: bytes | str) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:  # slower, but it accepts the half of an emoji that a client cut in two
        return json.loads(data)


def read_json(data: bytes | str) -> Any:
    """Parse JSON that others wrote. Raises `ValueError` if it is malformed or nested deeper than `MAX_DEPTH`."""
    try:
        value = _parse(data)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    if isinstance(data, bytes) and data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return value
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent if type(parent) is list else ())
            if type(child) in (dict, list)
        ]
        if not level:
            return value
    raise ValueError("JSON is nested too deeply")


def well_formed(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def encode(value: Any, fallback: Callable[[Any], Any] | None = None) -> bytes:
    """UTF-8 JSON, in which a lone surrogate has become U+FFFD."""
    try:
        return msgspec.json.encode(value, enc_hook=fallback)
    except UnicodeEncodeError:
        return msgspec.json.encode(_mended(msgspec.to_builtins(value, enc_hook=fallback)))


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
