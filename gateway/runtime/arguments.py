"""Checks on what a handler passes to `run`, so that a mistake fails before anything is recorded."""

import inspect
import random
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, get_args

from ..config.fields import MAX_DURATION, parse_duration
from ..ledger.inbox.waiting import Sleep
from ..model.address import is_address
from ..model.documents import Scope
from ..support.jsonio import well_formed

MAX_NAME = 512
MAX_CHOICES, MAX_LABEL = 25, 100
MAX_RETRIES = 20
Duration = str | float | timedelta


def _needs_arguments(function: Callable[..., Any]) -> bool:
    """Whether calling the function with no arguments would raise, and so leave unknown an action that never ran."""
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return True
    except ValueError:  # some built-ins have no signature
        pass
    return False


def check_function(fn: object, method: str, example: str) -> None:
    if not callable(fn):
        raise TypeError(f"{method} takes the function, not its result: {example}")
    if _needs_arguments(fn):
        raise TypeError(f"{method} calls the function with no arguments: {example}")


def check_identity(name: str, key: object, scope: Scope | None) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME):
        raise ValueError(f"an action's name is a string of 1 to {MAX_NAME} characters")
    if key is None:
        if scope not in (None, "message"):  # an order id that turned out to be None must not mean "once ever"
            raise ValueError(f"scope={scope!r} needs a key")
    elif scope not in get_args(Scope):
        raise ValueError('a key needs a scope: "message", "session" or "global"')


def step_key(key: object) -> str:
    """Check the key of an action, a reply or a question, and return it as text. No key gives an empty text."""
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
    timeout: Duration | None = None
    choices: Sequence[str] | None = None
    remind: Duration | None = None

    def labels(self) -> list[str]:
        """Check and return the question's choices."""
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
        """Check and return the ids in `by`. An empty list is refused, because the sender could then answer."""
        people = [self.by] if isinstance(self.by, str) else [*(self.by or ())]
        if self.by is not None and not (people and all(isinstance(id, str) and id.strip() for id in people)):
            raise ValueError('by is a list of one or more ids, such as ["ou_7d8a"]')
        if any(map(is_address, people)):
            raise ValueError("by takes people's ids; an address goes in to=")
        return people

    def seconds(self) -> tuple[float | None, float | None]:
        """Check and return the seconds until the question expires, and until its reminder."""
        timeout, remind = (None if value is None else to_seconds(value) for value in (self.timeout, self.remind))
        if timeout == 0 or remind == 0:
            raise ValueError("timeout and remind must be longer than 0")
        if timeout and remind and remind >= timeout:
            raise ValueError("remind must be shorter than timeout")
        return timeout, remind


def to_seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta | int | float):
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        return parse_duration(f"{seconds:f}")
    return parse_duration(duration)


def check_sleep(duration: Duration | None, until: datetime | None) -> Sleep:
    if (duration is None) == (until is None):
        raise ValueError('sleep takes a duration such as "4h", or else until= and a datetime')
    if duration is not None:
        return Sleep(seconds=to_seconds(duration))
    if not isinstance(until, datetime):
        raise TypeError(f"until takes a datetime, not {type(until).__name__}")
    if until.timestamp() > time.time() + MAX_DURATION:
        raise ValueError("until is more than ten years away")
    return Sleep(until=until.timestamp())


def check_retries(retries: object) -> None:
    if type(retries) is not int or not 0 <= retries <= MAX_RETRIES:
        raise ValueError(f"retries is a number from 0 to {MAX_RETRIES}")


def back_off(failures: int) -> float:
    """Return the seconds to wait before an action's next try."""
    return min(30, 0.5 * 2.0 ** (failures - 1)) * random.uniform(0.75, 1)
