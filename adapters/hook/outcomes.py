"""Finds the fields that say how something went, wherever a body has them.

Senders add events and fields all the time, but they name an outcome with the same few words. So one rule serves all.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from .plain import one_line

MAX_DEPTH = 6
MAX_SHOWN = 8  # fields on one line
MAX_LINE = 700  # characters of those fields
MAX_STATUSES = 6  # that a count tells apart
MAX_NAME, MAX_VALUE = 40, 120  # characters

_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_OUTCOME = (
    "status|state|conclusion|result|outcome|verdict|severity|level|reason|resolution|validity|health|healthy|phase"
    "|errors?|exception|failures?|failed|success|successful|succeeded|passed|ok|up|paid|captured|approved|active|enabled"
)
_NAMES_AN_OUTCOME = re.compile(
    rf"\b(?:{_OUTCOME}|(?:{_OUTCOME}|exit|return|response|decline) (?:code|message|type|count|name|text))$"
)
_NAMES_A_FLAG = re.compile(  # which is news only if it is true
    r"\b(?:merged|created|deleted|forced|draft|prerelease|refunded|disputed|leaked|allow failure|at period end)$"
)
_FAILING = re.compile(
    r"fail(?:s|ed|ing|ure)?|error(?:ed)?|fatal|critical|down|firing|unhealthy|degraded|offline|broken|crashed|aborted"
    r"|timed?[ _-]?out|cancell?ed|declined|denied|rejected|unpaid|past_due|lost|startup_failure|action_required",
    re.IGNORECASE,
)
_COUNTS_FAILURES = re.compile(r"\b(?:errors?|exception|failures?|failed|exit|decline)\b")
_PLAIN_NAME = re.compile(r"(?!.*(?:=|\S@\S+\.|://)).")  # no address or URL, and nothing that reads as a field
_TITLES = ("title", "name", "message", "text", "description", "body")


class Outcome(NamedTuple):
    path: tuple[str, ...]
    value: str  # empty for a flag
    is_failing: bool
    is_listed: bool  # it belongs to an item of a list, such as one job of a pipeline


def summarise(
    body: Any, said: Collection[str] = (), skip: Collection[str] = (), clean: Callable[[str], str] = str
) -> tuple[str, str]:
    """The body's own outcome, and that of its parts. Failures come first, and what does not fit is counted.

    Values in `said` are not repeated, fields named in `skip` are not entered, and each value goes through `clean`.
    """
    found = [one._replace(value=clean(one.value)) for one in _walk(body, (), False, skip)]
    own = [one for one in found if len(one.path) == 1 and not one.is_listed and one.value not in said]
    return _line(own), _line([one for one in found if len(one.path) > 1 or one.is_listed])


def is_outcome(name: str, value: Any) -> bool:
    return _outcome((name,), value, False) is not None


def counted(statuses: Iterable[str]) -> str:
    """Such as `2 firing, 7 resolved`, in the order in which the statuses first appear."""
    counts = list(Counter(status[:MAX_NAME] for status in statuses).items())
    others = sum(count for _, count in counts[MAX_STATUSES:])
    return ", ".join(
        [f"{count} {status}" for status, count in counts[:MAX_STATUSES]] + [f"{others} other"] * (others > 0)
    )


def _walk(value: Any, path: tuple[str, ...], is_listed: bool, skip: Collection[str]) -> Iterator[Outcome]:
    if not isinstance(value, dict | list):
        if path and (outcome := _outcome(path, value, is_listed)):
            yield outcome
    elif len(path) < MAX_DEPTH and isinstance(value, dict):
        for name, child in value.items():
            if name not in skip:
                yield from _walk(child, (*path, name), is_listed, skip)
    elif len(path) < MAX_DEPTH:
        for number, item in enumerate(value, 1):
            if isinstance(item, dict):
                name = item["name"] if _PLAIN_NAME.match(one_line(item.get("name"))) else number
                # Where a step has both, its status only says that it has ended.
                fields = {**item, "status": None} if item.get("conclusion") else item
                yield from _walk(fields, (*path, str(name)), True, skip)
            elif not isinstance(item, list):
                yield from _walk(item, path, True, skip)


def _outcome(path: tuple[str, ...], value: Any, is_listed: bool) -> Outcome | None:
    # GitLab gives `unknown_failure` as the failure reason of jobs that have not failed, too.
    if type(value) not in (str, int, float, bool) or value in ("", "unknown_failure"):
        return None
    words = " ".join(word for name in path[-2:] for word in _WORD.findall(name[-MAX_NAME:])).lower()
    if type(value) is bool and _NAMES_A_FLAG.search(words):
        return Outcome(path, "", False, is_listed) if value else None
    says_failure = type(value) is str and path[-1] not in _TITLES and bool(_FAILING.fullmatch(value))
    if not (says_failure or _NAMES_AN_OUTCOME.search(words)):
        return None
    is_failing = says_failure or (bool(value) if _COUNTS_FAILURES.search(words) else value is False)
    text = str(value).lower() if type(value) is bool else one_line(value, MAX_VALUE)
    return Outcome(path, text, is_failing, is_listed) if text else None


def _line(outcomes: list[Outcome]) -> str:
    shown: list[str] = []
    rest: list[str] = []
    for one in sorted(outcomes, key=lambda one: (not one.is_failing, len(one.path))):
        has_room = len(shown) < MAX_SHOWN and sum(map(len, shown)) < MAX_LINE
        if has_room and (one.is_failing or not one.is_listed):
            shown.append(_field(one.path, one.value))
        else:
            rest.append(_field(one.path[-1:], one.value))
    more = f"{'and ' if shown else ''}{len(rest)} more ({counted(rest)})" if rest else ""
    return ", ".join(filter(None, [*shown, more]))


def _field(path: tuple[str, ...], value: str) -> str:
    name = ".".join(" ".join(step[:MAX_NAME].split()) for step in path)
    return f"{name}={value}" if value else name
