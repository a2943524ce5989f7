"""Describes the function of a read, which has no name, so that a replay notices two reads that have changed places."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from ..support.ids import derive

MOST_ITEMS = 20


def of(fn: Callable[[], Any], caller: FrameType | None) -> tuple[str, str]:
    """Return a digest of the function's code, and one of its inputs.

    Its inputs are its bound arguments, and the caller's own variables that it uses. Any other variable is part of the
    world that it reads, and may change.
    """
    inputs: list[Any] = []
    while isinstance(fn, partial):
        inputs, fn = [*inputs, *fn.args, *fn.keywords.values()], fn.func
    inputs += getattr(fn, "__defaults__", None) or ()
    words = [getattr(fn, "__qualname__", "")]
    if code := getattr(fn, "__code__", None):
        words += [*code.co_names, *code.co_freevars, *_plain(code.co_consts)]
        own = [name for name in code.co_freevars if caller and name in caller.f_code.co_cellvars]
        inputs += [caller.f_locals.get(name) for name in own if caller]
    return derive(*words)[:8], derive(*(text for value in inputs for text in _plain(value)))[:8]


def _plain(value: Any) -> Iterator[str]:
    """A text or a number itself, or else those among the first items of a dict or a tuple."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]
    for item in islice(items, MOST_ITEMS):
        if type(item) in (str, int, float):
            yield ascii(item[:200] if isinstance(item, str) else item)
