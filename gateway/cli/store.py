"""Commands on the store as a whole."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

import click

from ..admin import health
from ..admin.operations import Operations
from ..admin.search import Query
from ..admin.strangers import turned_away
from ..admin.try_now import try_now as hurry
from ..admin.views import View
from ..config.load import load_store_settings
from ..ledger.tx import origin_of
from ..model.queries import Filter
from ..store import rewind
from ..store.factory import marks_folder, store_path
from ..store.sqlite import backup as backups
from ..store.sqlite.store import SqliteStore
from ..support.errors import Refused, StoreUnavailable
from . import common
from .move import move
from .output import inert, local, print_json, print_outcome, print_table, print_turned_away


@click.group(commands=[move])
def store() -> None:
    """Back up, restore or move the store."""


def _on_the_file(path: Path, work: Callable[[Path], None]) -> None:
    if (file := store_path(load_store_settings(path), path.resolve().parent)) is None:
        raise Refused("this is for SQLite; back up a database server with its own tools")
    try:
        work(file)
    except (OSError, sqlite3.Error) as error:
        raise Refused(f"nothing was changed: {error}") from None


@store.command()
@common.config_option
@click.argument("file", type=Path)
def backup(path: Path, file: Path) -> None:
    """Back up a SQLite store to FILE.

    The backup includes graph checkpoints. The gateway may keep running.
    """

    def work(source: Path) -> None:
        if not source.exists():
            raise StoreUnavailable(f"there is no store at {source}")
        backups.write(source, file)

    _on_the_file(path, work)
    click.echo(f"Backed up to {inert(file)}")


@store.command()
@common.config_option
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(path: Path, file: Path) -> None:
    """Replace a SQLite store with the backup FILE.

    Stop the gateway first.
    """
    _on_the_file(path, lambda target: backups.restore(file, target, common.user().name))
    click.echo("Restored. When it is first served, all that was unfinished in it is held for a person.")


@store.command()
@common.with_operations
@common.yes_option
async def restored(operations: Operations, yes: bool) -> None:
    """Declare that PostgreSQL or Redis was restored.

    Run this after restoring with the database's own tools, and before any gateway starts. Unfinished work then waits
    for a person, because it may have been done since the backup.
    """
    if isinstance(operations.store, SqliteStore):
        raise Refused("this is for a database server; restore SQLite with `gateway store restore FILE`")
    unfinished = (await operations.store.summary()).backlog
    common.confirm(f"Hold its {unfinished} unfinished messages, and its unsent replies, for a person?", yes)
    if await operations.store.has_server():
        raise Refused("a gateway is serving this store; stop it first")
    await rewind.hold_unfinished(operations.store, await operations.store.view(origin_of), who=common.user())
    click.echo(f"{unfinished} messages, and any unsent replies, are held for a person.")


@click.command()
@common.with_operations
@click.option("--text", default="", metavar="WORDS", help="List only the turned-away senders with this name or id.")
@common.json_option
async def status(operations: Operations, text: str, as_json: bool) -> None:
    """Show account health and what needs a person.

    This also lists the senders that allow_from has turned away.
    """
    summary = await operations.store.summary()
    accounts = await health.accounts(operations.store)
    strangers = await turned_away(operations.store, Query(Filter(), text) if text else None)
    needs = {"messages": summary.messages_needing_person, "actions": summary.actions_needing_person}
    path = click.get_current_context().params["path"]
    marks = marks_folder(load_store_settings(path), path.resolve().parent)
    rewound = await rewind.pending_notice(operations.store, marks) or await health.rewound(operations.store)
    if as_json:
        found = {"backlog": summary.backlog, "needs_person": needs, "accounts": accounts, "denied": strangers}
        print_json(found | {"rewound": rewound})
        return
    if rewound:
        click.echo(f"{rewound}\n")
    stuck = sum(bool(account["since"]) for account in accounts)
    click.echo(
        f"Unfinished: {summary.backlog}. Needing a person: {needs['messages']} messages, "
        f"{needs['actions']} replies and actions, {stuck} accounts.\n"
    )
    rows = [(a["id"], _health(a), a["waiting_replies"], common.with_local_times(a["cause"])) for a in accounts]
    print_table(("ACCOUNT", "HEALTH", "WAITING REPLIES", "CAUSE"), rows)
    print_turned_away(strangers)


def _health(account: View) -> str:
    return f"stuck since {local(account['since'])}" if account["since"] else "ok" if account["healthy"] else "failing"


@click.command("try-now")
@common.with_operations
@click.argument("account")
@common.json_option
async def try_now(operations: Operations, account: str, as_json: bool) -> None:
    """Retry an account's waiting replies now.

    Use this after fixing what made them wait, such as an expired token. ACCOUNT is provider/name.
    """
    view = await hurry(operations.store, account, common.user())
    print_outcome(view, as_json, view["outcome"])
