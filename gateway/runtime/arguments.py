"""Checks on what a handler passes to `run`, so that a mistake fails before anything is recorded."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, get_args

from ..config.fields import parse_duration
from ..model.address import is_address
from ..model.documents import Scope
from ..support.jsonio import well_formed

MAX_NAME = 512
MAX_CHOICES, MAX_LABEL = 25, 100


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


class QuestionOptions(NamedTuple):
    key: object = None
    task: str = ""
    by: str | Iterable[str] | None = None
    to: str | None = None
    timeout: str | float | timedelta | None = None
    choices: Sequence[str] | None = None

    def labels(self) -> list[str]:
        if self.choices is None:
            return []
        labels = [] if isinstance(self.choices, str) else [*self.choices]
        fit = all(isinstance(c, str) and c.strip() and len(c) <= MAX_LABEL and "\n" not in c for c in labels)
        if not (fit and 0 < len({*labels}) == len(labels) <= MAX_CHOICES):
            raise ValueError(
                f"choices is a list of 1 to {MAX_CHOICES} different lines, of up to {MAX_LABEL} characters"
            )
        return [*map(well_formed, labels)]

    def people(self) -> list[str]:
        """An empty list of approvers must not come to mean the sender."""
        people = [self.by] if isinstance(self.by, str) else [*(self.by or ())]
        if self.by is not None and not (people and all(isinstance(id, str) and id.strip() for id in people)):
            raise ValueError('by is a list of one or more ids, such as ["ou_7d8a"]')
        if any(map(is_address, people)):
            raise ValueError("by takes people's ids; an address goes in to=")
        return people

    def seconds(self) -> float | None:
        if self.timeout is None:
            return None
        timeout = self.timeout.total_seconds() if isinstance(self.timeout, timedelta) else self.timeout
        if not (seconds := parse_duration(timeout)):
            raise ValueError("timeout must be longer than 0")
        return seconds
