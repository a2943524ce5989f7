"""A customer is a visitor whom the company's own site vouches for, with a short-lived JWT."""

import math
import time
from typing import Any, NamedTuple

import jwt
from pydantic import SecretStr

from gateway import Rejected, printable_name

ANONYMOUS = "visitor-"  # begins the id of every anonymous visitor, and of no customer
LONGEST_LIFE = 3600
CLOCK_SKEW = 30  # by which the site's clock may be ahead


class Person(NamedTuple):
    """Who is on the page. The id is both their messages' sender and their session's key."""

    id: str
    name: str = ""
    until: float = math.inf  # when the proof runs out, in Unix seconds


def customer(token: str, secrets: list[SecretStr]) -> Person:
    """The person that the token names. Raises a 401 that tells the site's developer what is wrong."""
    try:
        return _person(_claims(token, secrets))
    except (jwt.PyJWTError, Rejected, ValueError, TypeError, OverflowError) as error:
        raise Rejected(f"the identity token is refused: {error}", 401, {"WWW-Authenticate": "Bearer"}) from None


def _claims(token: str, secrets: list[SecretStr]) -> dict[str, Any]:
    for secret in secrets:
        try:
            key = secret.get_secret_value()
            return jwt.decode(token, key, algorithms=["HS256"], options={"require": ["sub", "exp"]}, leeway=CLOCK_SKEW)
        except jwt.InvalidSignatureError:
            continue
    raise ValueError("it is not signed with this account's identity_secret")


def _person(claims: dict[str, Any]) -> Person:
    id, until = printable_name(claims["sub"], "sub"), float(claims["exp"])
    if id.startswith(ANONYMOUS):
        raise ValueError(f"sub begins with {ANONYMOUS}, which marks anonymous visitors; put a prefix before your ids")
    if id != id.strip():  # no address could name it
        raise ValueError("sub begins or ends with a space")
    if until <= time.time():
        raise ValueError("it has expired")
    if until > time.time() + LONGEST_LIFE + CLOCK_SKEW:
        raise ValueError(f"exp is more than {LONGEST_LIFE} seconds away")
    if not isinstance(name := claims.get("name") or "", str):
        raise ValueError("name must be a string")
    # The customer may have typed the name, so an odd one must not lock them out.
    return Person(id, " ".join("".join(c if c.isprintable() else " " for c in name[:255]).split()), until)
