"""Reads the store's URL, and refuses one that asks for a protection which the driver would leave out."""

import os
import ssl
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from ...support.errors import ConfigError

NOT_A_URL = "store: write postgresql://user:password@host:5432/database, and percent-escape the password"

# libpq's protections that asyncpg lacks, each with the values that require nothing. asyncpg would pass them on to the
# server as settings, which a pooler may ignore.
_LACKING = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "sslcertmode": ("allow",),
    "requiressl": ("0",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
}


def check_url(url: str) -> None:
    query = dict(parse_qsl(url.partition("?")[2]))
    for name in ("sslrootcert", "sslcert", "sslkey"):
        if name in query and not Path(query[name]).is_file():
            raise ConfigError(f"store: {name} in the URL must be the path of a certificate's or key's file")
    for name, harmless in _LACKING.items():
        variable = f"PG{name.replace('_', '').upper()}"
        if (value := query.get(name) or os.environ.get(variable)) and value not in harmless:
            authorities = ssl.get_default_verify_paths().cafile or "FILE"
            raise ConfigError(
                f"store: the driver cannot do {name}={value}, which {'the URL' if name in query else variable} asks "
                "for. Remove it, and have the server prove who it is by its certificate: put "
                f"sslmode=verify-full&sslrootcert={authorities} in the URL"
            )


def each_host(url: str) -> list[str]:
    """A URL for each host, since the driver would wait for ever on a first host that is switched off."""
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0]
    user, at, hosts = authority.rpartition("@")
    if "@" in user:  # the driver would look the rest of the password up as a host
        raise ConfigError(NOT_A_URL)
    return [f"{scheme}://{user}{at}{host}{rest[len(authority) :]}" for host in hosts.split(",")]


def database_of(url: str) -> str:
    """The host, port and database that a URL with one host leads to, however it spells them."""
    parts, query = urlsplit(url), dict(parse_qsl(url.partition("?")[2]))

    def setting(name: str, in_url: object, variable: str, default: object = "") -> str:
        return unquote(str(in_url or query.get(name) or os.environ.get(variable) or default))

    database = setting("dbname", parts.path[1:], "PGDATABASE", setting("user", parts.username, "PGUSER"))
    return f"{setting('host', parts.hostname, 'PGHOST')}:{setting('port', parts.port, 'PGPORT', 5432)}/{database}"


def for_asyncpg(url: str) -> str:
    """The URL without the parameters that asyncpg lacks. `check_url` has made sure that they require nothing."""
    base, _, query = url.partition("?")
    kept = "&".join(pair for pair in query.split("&") if unquote(pair.partition("=")[0]) not in _LACKING)
    return f"{base}?{kept}" if kept else base
