"""The `gateway` command."""

import os
import sys
import threading
from typing import Any

import click

from ..support.errors import ConfigError, Refused, StoreUnavailable
from .actions import actions
from .audit import audit
from .check import check
from .erase import erase
from .messages import messages
from .output import inert
from .send import send
from .server import console, ready, serve
from .store import status, store, try_now
from .usage import usage


class _WithExitCodes(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except SystemExit as ending:
            # All is stored and printed. Exit even if the user's code has left a task or a thread running.
            last_resort = threading.Timer(2, os._exit, [ending.code if isinstance(ending.code, int) else 1])
            last_resort.daemon = True
            last_resort.start()
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Refused, ConfigError, StoreUnavailable) as error:
            prefix = "the store is unavailable: " if isinstance(error, StoreUnavailable) else ""
            click.echo("\n".join(map(inert, f"{prefix}{error}".split("\n"))), err=True)
            sys.exit(1 if isinstance(error, Refused) else 2 if isinstance(error, ConfigError) else 3)


@click.group(
    cls=_WithExitCodes,
    commands=[serve, check, ready, console, status, try_now, send, messages, actions, audit, usage, erase, store],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="once-gateway")
def main() -> None:
    """A chat-bot gateway that runs each message at most once.

    \b
    Exit codes: 0 done; 1 refused, not found, or a live check failed;
    2 a mistake in the command or the configuration; 3 the store is unavailable.
    """
