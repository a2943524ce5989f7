"""Turns an exception into plain data and back, so that a later entry catches it as the first one did."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from ..model.documents import StoredError
from ..support.errors import AgentError

LONGEST = 20_000  # characters of an error's text, or of one of its arguments or attributes


class _Remains:
    """What is left of an object that an error held, such as the status code of an HTTP response."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _name=name)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a replayed error keeps only what JSON can hold, and so not {self._name}.{name}; "
            "catch the error inside the function, and return or raise what you need of it"
        )


def innermost(error: BaseException) -> BaseException:
    """Return the first real exception inside the exception groups that a task group raises."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """Describe an exception for the store, where only operators read it.

    The text may quote a message, so do not log it.
    """
    error = innermost(error)
    text = f"{type(error).__name__}: {_text_of(error)}".removesuffix(": ")
    return (text + (f": {error.detail}" if isinstance(error, AgentError) and error.detail else ""))[:1200]


def _text_of(error: BaseException) -> str:
    try:
        return str(error)[:LONGEST].encode(errors="replace").decode()
    except BaseException:  # its `__str__` is the handler's code too
        return ""


def to_stored(error: BaseException) -> StoredError:
    """Keep an error's classes and text, and those of its arguments and attributes that JSON can hold."""
    classes = [_name_of(base) for base in type(error).__mro__ if issubclass(base, BaseException)]
    attributes = _plain(vars(error))
    objects = {
        name: _plain({inner: item for inner, item in getattr(value, "__dict__", {}).items() if inner[0] != "_"})
        for name, value in vars(error).items()
        if name not in attributes
    }
    members = [*map(to_stored, error.exceptions)] if isinstance(error, BaseExceptionGroup) else []
    args = [next(_as_json(arg), None) for arg in error.args]
    return StoredError(classes, _text_of(error), args, attributes, objects, members)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {name: plain for name, value in values.items() for plain in _as_json(value)}


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _as_json(value: object) -> Iterator[Any]:
    with suppress(TypeError, ValueError, RecursionError):
        if len(text := json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) <= LONGEST:
            yield json.loads(text)


def from_stored(stored: StoredError) -> BaseException:
    """Rebuild an error as its own class, or else as its nearest base that can be rebuilt.

    Only classes that are already loaded are used, so the store cannot make the gateway import anything.
    """
    loaded = [*_subclasses(BaseException)]
    for name in stored.classes:
        # A handler's module is named for its path, which a deployment may change. An upgrade leaves the module out.
        namesakes = [kind for kind in loaded if kind.__qualname__ == name.partition(":")[2]]
        exact = [kind for kind in namesakes if _name_of(kind) == name]
        moved = [kind for kind in namesakes if kind.__module__.startswith("file_") or name.startswith((":", "file_"))]
        for kind in (exact or moved)[-1:]:
            with suppress(Exception):
                return _rebuild(kind, stored)
    return Exception(stored.text)


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    for subclass in type.__subclasses__(kind):
        if "_stands_in" not in vars(subclass):
            yield subclass
            yield from _subclasses(subclass)


def _rebuild(kind: type[BaseException], stored: StoredError) -> BaseException:
    """Make the error without its constructor, whose parameters may be others than its `args`."""
    args = [stored.args[0], [*map(from_stored, stored.members)]] if stored.members else stored.args

    def make(kind: Any) -> BaseException:
        error: BaseException = kind.__new__(kind, *args)
        error.args = tuple(args)
        vars(error).update(stored.attributes)
        vars(error).update({name: _Remains(name, plain) for name, plain in stored.objects.items()})
        return error

    if _text_of(error := make(kind)) == stored.text:
        return error
    # Its text came from something that was not stored. A question may quote that text, so it must stay the same.
    return make(type(kind.__name__, (kind,), {"__str__": lambda _: stored.text, "_stands_in": True}))
