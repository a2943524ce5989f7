"""The `gateway` command."""

import click

from .actions import actions
from .erase import erase
from .messages import messages
from .send import send
from .server import check, console, serve
from .store import status, store


@click.group(
    commands=[serve, check, console, status, send, messages, actions, erase, store],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="once-gateway")
def main() -> None:
    """A chat-bot gateway that runs each message at most once.

    \b
    Exit codes: 0 done; 1 refused, not found, or a live check failed;
    2 a mistake in the command or the configuration; 3 the store is unavailable.
    """
