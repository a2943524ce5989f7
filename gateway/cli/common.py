"""What the commands share: their options, confirmation, and opening the store."""

import asyncio
import os
import pwd
import re
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from ..admin import bulk, times
from ..admin.operations import DISMISS_WARNING, Operations, counted
from ..admin.views import View
from ..config.load import load_store_settings
from ..ledger.tx import Rules
from ..model.documents import Operator
from ..store.factory import make_store, store_path
from ..support import logs
from ..support.errors import Refused, StoreUnavailable
from .output import local, print_outcome, zone

config_option = click.option(
    "-c",
    "--config",
    "path",
    type=Path,
    metavar="FILE",
    default="config.yaml",
    envvar="GATEWAY_CONFIG",
    is_eager=True,  # its `timezone` is needed to read --since and --until
    help="The configuration file.  [default: $GATEWAY_CONFIG, or config.yaml]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object per line.")
limit_option = click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="How many to list; 0 is all."
)
channel_option = click.option("--channel", default="", help="Only this provider, or this provider/name.")
needs_option = click.option("--needs-person", is_flag=True, help="Only what waits for an operator.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask for confirmation.")


def session(text: str) -> str:
    if text.count("|") != 2:
        raise ValueError("write provider|accountId|sessionKey, in quotes: a key without its last field")
    return text


session_option = click.option("--session", type=session, help="Only this session: provider|accountId|sessionKey.")


def since(text: str) -> int:
    return times.since(text, zone())


def until(text: str) -> int:
    return times.until(text, zone())


def with_local_times(reason: str) -> str:
    """A stored reason gives its times in UTC. This gives them in `timezone`, like the times that stand beside it."""

    def convert(found: re.Match[str]) -> str:
        try:
            return local(f"{found[1]}Z")
        except (ValueError, OverflowError):  # an error's text can hold anything
            return found[0]

    return re.sub(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC", convert, reason)


def confirm(question: str, yes: bool) -> None:
    try:
        agreed = yes or click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refused("nothing was changed; --yes goes ahead without asking")


async def change_all(
    operations: Operations, command: str, found: View, yes: bool, as_json: bool, *, replies: bool = False
) -> None:
    if ids := bulk.as_seen(found["ids"], found["seen"]):
        warning = f" {DISMISS_WARNING}" if command == "dismiss" and not replies else ""
        confirm(f"{command.title()} {counted(len(ids), replies=replies)}?{warning}", yes)
    view = await operations.change_all(command, ids, replies=replies)
    print_outcome(view, as_json, view["outcome"], *view["refused"])


def asynchronous(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        logs.configure("warning")
        asyncio.run(command(**options))

    return run


def with_operations(command: Callable[..., Awaitable[None]], *, is_list: bool = False) -> Callable[..., None]:
    """Give a command the `Operations` of the store that `-c` names, whether or not a server is up."""

    @config_option
    @asynchronous
    @wraps(command)
    async def run(path: Path, **options: Any) -> None:
        logs.configure("info")  # each change is logged
        settings, folder = load_store_settings(path), path.resolve().parent
        if (file := store_path(settings, folder)) and not file.exists():
            # Creating it here could leave the server a file that belongs to another user.
            absent = f"there is no store at {file} yet; `gateway serve` creates it"
            if not is_list or options["needs_person"]:
                raise StoreUnavailable(absent)
            click.echo(absent, err=True)
            return
        store = make_store(settings, folder, Rules(history=settings.history))
        try:
            await store.open(serve=False)
            await store.upgrade()
            await command(Operations(store, user()), **options)
        finally:
            await store.close()

    return run


# Before the first start there is no store, and a list is simply empty. `--needs-person` fails instead, so that a wrong
# path is not mistaken for "nothing needs a person".
with_operations_to_list = partial(with_operations, is_list=True)


def user() -> Operator:
    """The system user who runs the command. $USER is not trusted, since the caller can set it to any name."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container's user may have no name
        name = f"uid {os.getuid()}"
    return Operator(name, via="command line")
