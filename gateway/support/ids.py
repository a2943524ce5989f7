"""Ids that are built from fields."""

import hashlib
import re
from urllib.parse import quote

# Lone surrogates are escaped too: no store can hold them, and replacing them would make two ids one.
_SPECIAL = re.compile("[%|\ud800-\udfff]")


def _quote(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogatepass")


def join(*fields: str) -> str:
    """Join fields with `|` so that none can forge a boundary."""
    if not _SPECIAL.search("".join(fields)):
        return "|".join(fields)
    return "|".join([_SPECIAL.sub(_quote, field) for field in fields])


def derive(*fields: str | int) -> str:
    """A stable id of 32 hex digits that reveals nothing of its fields."""
    return hashlib.sha256(join(*map(str, fields)).encode()).hexdigest()[:32]
