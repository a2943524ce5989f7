"""How a step from format 1 is known again. That format knew a reply by its line of code, so it could hold the time."""

import re

from ..support.ids import derive
from .documents import Question

_VARYING = re.compile(
    r"""\d{4}-\d\d-\d\d[T ](?=\d\d:) | \d\d?:\d\d(:\d\d)?(\.\d+)?  # a time of day
      | \b1[78]\d{8}(\d{3}){0,3}(\.\d+)?\b  # Unix time
      | \b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b  # a UUID""",
    re.VERBOSE,
)


def loose_digest(parts: list[str]) -> str:
    """Of its words and numbers, without times, UUIDs and the marks that formatting may change."""
    return derive("loose", re.sub(r"[\s*_~`#>|]", "", _VARYING.sub("", "".join(parts))))


def loose_step(digest: str, nth: int) -> str:
    return derive(digest, nth)


def find_interrupt(by_step: dict[str, Question], key: str, approval: bool, text: str) -> Question | None:
    """Format 1 knew a graph's question by its interrupt and by how many answers the turn had taken."""
    interrupt, _, nth = key.split()
    steps = (derive("question", f"{interrupt} {taken}", str(approval), text, 1) for taken in range(4 * len(by_step)))
    found = [by_step[step] for step in steps if step in by_step]
    return found[int(nth) - 1] if int(nth) <= len(found) else None
