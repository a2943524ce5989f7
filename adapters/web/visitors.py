"""Who is on the chat page. Each person reaches only their own session.

An anonymous visitor has a signed pass: in a cookie, or in a header where the page is in another site's frame.
"""

import hmac
import secrets
from urllib.parse import quote

from aiohttp import web
from pydantic import SecretStr

from gateway import Rejected, same_secret

from .customers import ANONYMOUS, Person, customer

COOKIE_LIFE = 30 * 86400


class Visitors:
    def __init__(self, account: str, tokens: list[SecretStr], identity_secrets: list[SecretStr]) -> None:
        self._identity_secrets = identity_secrets
        self._account = account
        self._tokens = [token.get_secret_value().encode() for token in tokens]
        # Cookies ignore ports, and a proxy may serve the page under any path. So the name tells gateways apart.
        self._prefix = f"visitor-{quote(account)}"
        self._name = f"{self._prefix}.{self._mac(self._tokens[0], 'name', '')[:8]}"

    def _mac(self, token: bytes, purpose: str, visitor: str) -> str:
        text = f"{purpose} {self._account} {visitor}".encode(errors="surrogateescape")
        return hmac.digest(token, text, "sha256").hex()[:32]

    def person(self, request: web.Request) -> Person:
        """Who sent the request, or a 401. The page also names them, since another tab may have replaced the cookie."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer" and (self._identity_secrets or not request.cookies):  # else it is a proxy's own
            person = customer(token, self._identity_secrets)
        else:
            person = Person(self._anonymous(request))
        if not person.id or request.query.get("visitor", person.id) != person.id:
            raise Rejected("reload the page, with cookies allowed", 401, {"WWW-Authenticate": "Cookie"})
        return person

    def _passes(self, request: web.Request) -> list[str]:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Visitor":
            return [given]
        names = sorted(request.cookies, key=lambda name: name != self._name)
        return [request.cookies[name] for name in names if name.startswith(self._prefix)]

    def _anonymous(self, request: web.Request) -> str:
        for given in self._passes(request):
            visitor, _, proof = given.partition(".")
            for token in self._tokens:
                if same_secret(proof, self._mac(token, "cookie", visitor)):
                    # The sessions that format 1 stores are derived from their cookies.
                    is_whole = visitor.startswith(ANONYMOUS)
                    return visitor if is_whole else ANONYMOUS + self._mac(token, "session", visitor)
        return ""

    def new_pass(self, request: web.Request, seed: bytes = b"") -> str:
        """It is signed with the newest token, so that a visitor keeps their session through a rotation.

        Tabs that start together bring the same secret `seed`, and so become one visitor.
        """
        fresh = self._mac(self._tokens[0], "seed", seed.hex() or secrets.token_hex(16))
        visitor = self._anonymous(request) or ANONYMOUS + fresh
        return f"{visitor}.{self._mac(self._tokens[0], 'cookie', visitor)}"

    def set_cookie(self, request: web.Request, response: web.StreamResponse) -> None:
        value = self.new_pass(request)
        secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(self._name, value, max_age=COOKIE_LIFE, httponly=True, samesite="Lax", secure=secure)
