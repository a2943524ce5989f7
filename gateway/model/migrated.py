"""How a reply from format 1 is known again. That format knew a reply by its line of code, so it could hold the time."""

import re

from ..support.ids import derive

_VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT?|\d\d?:\d\d(:\d\d)?(\.\d+)?|\d+\.\d{4,}|(?=[0-9a-f-]{0,8}\d)[0-9a-f-]{13,}|\d{10}"
)


def loose_digest(parts: list[str]) -> str:
    """Of its words, without times and generated ids."""
    return derive("loose", re.sub(r"[\W_]", "", _VARYING.sub("", "".join(parts))))


def loose_step(digest: str, nth: int) -> str:
    return derive(digest, nth)
