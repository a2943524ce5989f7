"""Checks on what a handler passes to `run`, so that a mistake fails before anything is recorded."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

from ..model.documents import Scope

MAX_NAME = 512


def _needs_arguments(function: Callable[..., Any]) -> bool:
    """Calling such a function would raise, and leave its action unknown though none of it has run."""
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return True
    except ValueError:  # some built-ins have no signature
        pass
    return False


def check_action(name: str, fn: object, key: object, scope: Scope | None) -> None:
    if not callable(fn):
        raise TypeError("run.once takes the function, not its result: run.once(name, lambda: send(mail))")
    if _needs_arguments(fn):
        raise TypeError("run.once calls the function with no arguments: run.once(name, lambda: send(mail))")
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME):
        raise ValueError(f"an action's name is a string of 1 to {MAX_NAME} characters")
    if key is None:
        if scope not in (None, "message"):  # an order id that turned out to be None must not mean "once ever"
            raise ValueError(f"scope={scope!r} needs a key")
    elif scope not in get_args(Scope):
        raise ValueError('a key needs a scope: "message", "session" or "global"')


def step_key(key: object) -> str:
    """The key of an action, a reply or a question as text; empty for none."""
    if key is None:
        return ""
    if type(key) is bool or not isinstance(key, str | int) or not 0 < len(str(key)) <= MAX_NAME:
        raise ValueError(f"a key is an integer, or a string of 1 to {MAX_NAME} characters")
    return str(key)


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a reply is a string, not {type(text).__name__}")
    return text
