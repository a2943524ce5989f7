"""Turns an exception into plain data and back, so that a later entry catches it as the first one did.

What cannot be stored comes back as a stand-in. Any use of that stops the entry, which could otherwise go wrong unseen.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, NoReturn

import msgspec

from ..model.documents import StoredError
from .errors import text_of

LONGEST = 20_000  # characters of one of an error's arguments or attributes
DEEPEST = 3  # errors inside errors
KIND = "__kind__"  # in a stored value, it says what the value stands for
_BUILT_IN_ATTRIBUTES = ("__cause__", "filename", "filename2")  # `vars` does not list these
_ADVICE = "Catch the error inside the function, and return or raise only what you need of it"

Stopper = Callable[[str], BaseException]  # given a reason, it ends the entry


def to_stored(error: BaseException, depth: int = 0) -> StoredError:
    classes = [_name_of(base) for base in type(error).__mro__ if issubclass(base, BaseException)]
    slots = [name for base in type(error).__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__"]
    built_in = {
        name: value for name in (*_BUILT_IN_ATTRIBUTES, *slots) if (value := getattr(error, name, None)) is not None
    }
    attributes = {name: _keep(value, depth) for name, value in (built_in | vars(error)).items()}
    return StoredError(classes, text_of(error), [_keep(arg, depth) for arg in error.args], attributes)


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _keep(value: Any, depth: int) -> Any:
    """Return a value as JSON. Of an object, keep the public attributes, such as an HTTP response's status code."""
    if isinstance(value, Enum):
        return {KIND: "enum", "class": _name_of(type(value)), "name": value.name}
    if isinstance(value, Decimal):
        return {KIND: "decimal", "text": str(value)}
    if isinstance(value, bytes) and len(value) <= LONGEST:
        return {KIND: "bytes", "text": value.hex()}
    if isinstance(value, BaseException) and depth < DEEPEST:
        return {KIND: "error", "error": msgspec.to_builtins(to_stored(value, depth + 1))}
    if type(value) in (list, tuple) and value and all(isinstance(item, BaseException) for item in value):
        return {KIND: "list", "items": [_keep(item, depth) for item in value]}
    if value is None or type(value) in (str, int, float, bool, list, tuple, dict):
        with suppress(TypeError, ValueError, RecursionError):
            if len(text := json.dumps(value, allow_nan=False)) <= LONGEST:
                return json.loads(text)
    own = getattr(value, "__dict__", {}) if depth < DEEPEST else {}
    return {KIND: "object", "public": {name: _keep(item, DEEPEST) for name, item in own.items() if name[:1] != "_"}}


def from_stored(stored: StoredError, stop: Stopper) -> BaseException:
    """Rebuild an error as its own class. Raises what `stop` gives if that cannot be done."""
    return _Rebuilder(stop).rebuild(stored)


class _Rebuilder:
    def __init__(self, stop: Stopper) -> None:
        self._stop = stop
        self._is_finished = False

    def rebuild(self, stored: StoredError) -> BaseException:
        try:
            error = self._error(stored)
        except Exception:
            name = stored.classes[0].partition(":")[2]
            raise self._stop(f"an error of the class {name} cannot be raised again on replay. {_ADVICE}") from None
        self._is_finished = True
        return error

    def _error(self, stored: StoredError) -> BaseException:
        """Make an error without its constructor, whose parameters may be others than its `args`.

        If its class is not loaded, no `except` can have named it, and its nearest base will do.
        """
        kind = next(filter(None, (_find_class(BaseException, name) for name in stored.classes)), Exception)
        args = [self._value(arg, "args") for arg in stored.args]

        def make(kind: Any) -> BaseException:
            error: BaseException = kind.__new__(kind, *args)
            error.args = tuple(args)
            for name, value in stored.attributes.items():
                object.__setattr__(error, name, self._value(value, name))
            return error

        if text_of(error := make(kind)) == stored.text:
            return error
        # Its text came from something that was not stored. A question may quote that text, so it must stay the same.
        return make(type(kind.__name__, (kind,), {"__str__": lambda _: stored.text, "_stands_in": True}))

    def _value(self, stored: Any, name: str) -> Any:
        match stored.get(KIND) if isinstance(stored, dict) else None:
            case None:
                return stored
            case "decimal":
                return Decimal(stored["text"])
            case "bytes":
                return bytes.fromhex(stored["text"])
            case "list":
                return [self._value(item, name) for item in stored["items"]]
            case "error":
                with suppress(Exception):
                    return self._error(msgspec.convert(stored["error"], StoredError))
            case "enum":
                with suppress(TypeError, KeyError):
                    return _find_class(Enum, stored["class"])[stored["name"]]
        public = {inner: self._value(item, f"{name}.{inner}") for inner, item in stored.get("public", {}).items()}
        return _StandIn(name, public, self._complain)

    def _complain(self, name: str) -> BaseException:
        reason = f"the handler used {name} of a replayed error, which could not be stored. {_ADVICE}"
        return self._stop(reason) if self._is_finished else LookupError(reason)


class _StandIn:
    def __init__(self, name: str, public: dict[str, Any], complain: Stopper) -> None:
        vars(self).update(public, _name=name, _complain=complain)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise self._complain(f"{self._name}.{name}")

    def _refuse(self, *_: object) -> NoReturn:
        raise self._complain(self._name)

    __bool__ = __eq__ = __hash__ = __str__ = __format__ = __getitem__ = __iter__ = __contains__ = __call__ = _refuse


def _find_class(base: type, name: str) -> Any:
    """Find a class among those that are loaded, so that the store cannot make the gateway import anything."""
    namesakes = [kind for kind in _subclasses(base) if kind.__qualname__ == name.partition(":")[2]]
    exact = [kind for kind in namesakes if _name_of(kind) == name]
    # A handler's module is named for its path, which a deployment may change. An upgrade leaves the module out.
    moved = [kind for kind in namesakes if kind.__module__.startswith("file_") or name.startswith((":", "file_"))]
    if name.startswith(":") and len(moved) > 1:  # the handler may catch any of them, so be all of them
        with suppress(TypeError):
            leaves = [kind for kind in moved if not any(kind in other.__mro__[1:] for other in moved)]
            return type(name[1:], tuple(dict.fromkeys(leaves)), {"_stands_in": True})
    return next(reversed(exact or moved), None)


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        if "_stands_in" not in vars(subclass):
            yield subclass
            yield from _subclasses(subclass)
