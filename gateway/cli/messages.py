from pathlib import Path
from typing import Any, get_args

import click

from ..admin.operations import Operations
from ..model.documents import State
from ..model.queries import Filter
from . import common
from .output import brief, inert, local, print_json, print_list, print_table


@click.group()
def messages() -> None:
    """See and mend messages. NAME is a key, a platform's message id, or a record id."""


@messages.command("list")
@common.config_option
@click.option("--state", type=click.Choice(get_args(State)))
@common.channel_option
@common.session_option
@common.needs_option
@click.option("--since", type=common.moment, metavar="TIME", help="Such as 2h (ago) or 2026-12-31T09:00.")
@click.option("--until", "before", type=common.moment, metavar="TIME")
@common.limit_option
@common.json_option
def list_(path: Path, limit: int, as_json: bool, **filters: Any) -> None:
    """List messages, newest first."""
    where = Filter(**{name: value for name, value in filters.items() if value})

    async def work(operations: Operations) -> None:
        await print_list(
            operations.messages(where, limit),
            as_json,
            limit,
            ("RECEIVED", "STATE", "DUPES", "KEY", "REASON OR TEXT"),
            lambda v: (local(v["received"]), v["state"], v["duplicates"], v["key"], brief(v["reason"] or v["text"])),
        )
        if not as_json and (count := (await operations.store.summary()).actions_needing_person):
            click.echo(
                f"Replies and actions that need a person: {count}. See `gateway actions list --needs-person`.", err=True
            )

    common.with_operations(path, work, store_may_be_absent=not where.needs_person)


@messages.command()
@common.config_option
@click.argument("name")
@common.json_option
def show(path: Path, name: str, as_json: bool) -> None:
    """Show one message and all that happened to it."""

    async def work(operations: Operations) -> None:
        view = await operations.show(name)
        if as_json:
            print_json(view)
            return
        view["key_expires"] = local(view["key_expires"])
        names = (
            "key",
            "id",
            "state",
            "reason",
            "owner",
            "sender",
            "text",
            "attachments",
            "raw",
            "duplicates",
            "key_expires",
        )
        print_table(("", ""), [(name.replace("_", " "), view[name]) for name in names if view[name]])
        click.echo()
        print_table(
            ("TIME", "SUBJECT", "EVENT", "DETAIL"),
            [(local(step["time"]), step["subject"], step["event"], step["detail"]) for step in view["timeline"]],
        )
        if view["actions"]:
            click.echo()
            print_table(
                ("ACTION", "STATE", "NAME", "TEXT"),
                [(a["id"], a["state"], a["name"], brief(a["text"])) for a in view["actions"]],
            )

    common.with_operations(path, work)


def _add_mending(command: str, past: str, help: str) -> None:
    @messages.command(command, help=help)
    @common.config_option
    @click.argument("name")
    @common.json_option
    def mend(path: Path, name: str, as_json: bool) -> None:
        async def work(operations: Operations) -> None:
            for id in (await operations.find_message(name)).blocked_on if command == "retry" else ():
                click.echo(
                    f"It will stop again at an unknown action; settle that with `gateway actions resolve {id}`.",
                    err=True,
                )
            view = await operations.change_message(command, name)
            if as_json:
                print_json(view)
            else:
                click.echo(f"{past} {inert(view['key'])}")

        common.with_operations(path, work)


_add_mending("retry", "Queued", "Run a failed, interrupted, stale or ignored message. Finished actions do not repeat.")
_add_mending(
    "cancel", "Cancelled", "Call off an unfinished message, and tell its sender. An action under way still ends."
)
_add_mending("dismiss", "Dismissed", "Say that a message and its replies need nobody any more. The key stays.")
_add_mending("forget", "Forgot", "Clear a finished message's key, so that a new delivery of it runs.")
