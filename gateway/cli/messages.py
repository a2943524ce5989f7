from collections.abc import Callable
from typing import Any, get_args

import click

from ..admin import strangers
from ..admin.operations import FORGET_WARNING, Operations
from ..admin.retries import ON_REQUEST
from ..admin.search import Query
from ..admin.views import View
from ..model.queries import Filter
from ..model.states import State
from . import common
from .output import brief, local, nothing_matches, print_json, print_list, print_outcome, print_table, print_turned_away

_SHOWN = "key id state reason owner sender sender_name text attachments raw duplicates key_expires".split()  # noqa: SIM905


@click.group()
def messages() -> None:
    """List, inspect, retry and cancel messages.

    NAME is a key, a platform's message id, or a record id.
    """


def _filters(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--until", "before", type=common.until, metavar="TIME", help="Only up to this time or date."),
        click.option(
            "--since", type=common.since, metavar="TIME", help="Such as 2h (ago), 2026-12-31 or 2026-12-31T09:00."
        ),
        click.option("--dismissed", is_flag=True, help="Only what has been dismissed."),
        common.needs_option,
        common.session_option,
        common.channel_option,
        click.option("--state", type=click.Choice(get_args(State)), help="Only messages in this state."),
        click.option(
            "--text",
            default="",
            metavar="WORDS",
            help="Search for words, a name, an id, a phone number, a reason or a result.",
        ),
        click.option("--sender", default="", metavar="ID", help="Only messages from this sender."),
    ):
        command = option(command)
    return command


def _query(text: str, sender: str, **filters: Any) -> Query:
    return Query(Filter(**{name: value for name, value in filters.items() if value}), text, sender)


def _state(view: View) -> str:
    state = view["state"] + " again" * view["failed_again"]
    return ", ".join(filter(None, [state, view["undelivered"], "dismissed" * view["dismissed"]]))


def _row(view: View) -> tuple[object, ...]:
    who = brief(view["sender_name"] or view["sender"])
    return (
        local(view["received"]),
        _state(view),
        view["duplicates"],
        who,
        view["key"],
        brief(common.with_local_times(view["reason"]) or view["text"]),
    )


def _tell_progress(time: str) -> None:
    click.echo(f"Searched back to {local(time)}…", err=True)


@messages.command("list")
@common.with_operations_to_list
@_filters
@common.limit_option
@common.json_option
async def list_(operations: Operations, limit: int, as_json: bool, **filters: Any) -> None:
    """List messages, newest first. A search also lists the matching senders who were turned away."""
    headers = ("RECEIVED", "STATE", "DUPES", "FROM", "KEY", "REASON OR TEXT")
    query = _query(**filters)
    denied = await strangers.turned_away(operations.store, query) if query.text or query.sender else []
    nothing = "No message matches." if denied else await nothing_matches(operations.store, query.where)
    await print_list(operations.messages(query, limit, _tell_progress), as_json, limit, headers, _row, nothing)
    print_turned_away(denied, err=as_json)  # each line of JSON is a message
    if not as_json and (count := (await operations.store.summary()).actions_needing_person):
        click.echo(
            f"Replies and actions that need a person: {count}. See `gateway actions list --needs-person`.", err=True
        )


@messages.command()
@common.with_operations
@click.argument("name")
@common.json_option
async def show(operations: Operations, name: str, as_json: bool) -> None:
    """Show one message and all that happened to it."""
    view = await operations.show(name)
    if as_json:
        print_json(view)
        return
    view |= {"key_expires": view["key_expires"] and local(view["key_expires"]), "state": _state(view)}
    view["reason"] = common.with_local_times(view["reason"]) or "the handler sent no reply" * view["silent"]
    print_table(("", ""), [(name.replace("_", " "), view[name]) for name in _SHOWN if view[name]])
    click.echo()
    print_table(
        ("TIME", "SUBJECT", "EVENT", "DETAIL"),
        [
            (local(step["time"]), step["subject"], step["event"], common.with_local_times(step["detail"]))
            for step in view["timeline"]
        ],
    )
    if view["actions"]:
        click.echo()
        print_table(
            ("ACTION", "STATE", "NAME", "TEXT OR RESULT"),
            [row for action in view["actions"] for row in _action_rows(action)],
        )


def _action_rows(action: View) -> list[tuple[str, ...]]:
    """The table rows for an action or a reply. Each line of a reply gets a row, so that all of it can be read."""
    result = action["result_json"] if action["state"] == "done" else ""
    first, *rest = (action["text"] or result or "").split("\n")
    return [(action["id"], action["state"], action["name"], first), *(("", "", "", line) for line in rest)]


async def _change_one(operations: Operations, command: str, name: str, as_json: bool) -> None:
    view = await operations.change_message(command, name)
    print_outcome(view, as_json, f"{view['key']}: {view['outcome']}")


def _add_command_for_one(command: str, help: str) -> None:
    @messages.command(command, help=help)
    @common.with_operations
    @click.argument("name")
    @common.json_option
    async def change(operations: Operations, name: str, as_json: bool) -> None:
        await _change_one(operations, command, name, as_json)


def _tell_what_is_left(left: list[View]) -> None:
    for group in left:
        how = f" Add --include {group['kind']} to retry these too." * group["on_request"]
        click.echo(f"Left out: {len(group['ids'])} {group['why']}.{how}", err=True)


_include_option = click.Option(
    ["--include"],
    type=click.Choice([*ON_REQUEST]),
    multiple=True,
    help="With --all: also retry this kind, which the gateway held back on purpose. It can be repeated.",
)


def _add_bulk(command: str, help: str, *more_options: click.Option) -> None:
    help += " Give NAME for one message, or --all with filters for many. The oldest goes first."

    @messages.command(command, help=help, params=[*more_options])
    @common.with_operations
    @click.argument("name", required=False)
    @click.option("--all", "everything", is_flag=True, help="Apply to every message that matches the filters.")
    @_filters
    @common.yes_option
    @common.json_option
    async def change(
        operations: Operations, name: str | None, everything: bool, yes: bool, as_json: bool, **filters: Any
    ) -> None:
        if everything == bool(name) or (name and any(filters.values())):
            raise click.UsageError("give either NAME, or --all with any filters")
        if name:
            await _change_one(operations, command, name, as_json)
        else:
            include = filters.pop("include", ())
            found = await operations.eligible(command, _query(**filters), include)
            _tell_what_is_left(found["left"])
            await common.change_all(operations, command, found, yes, as_json)


_add_bulk(
    "retry",
    "Run a stopped message again. It must be failed, interrupted, stale or ignored. Finished actions do not repeat.",
    _include_option,
)
_add_bulk(
    "dismiss",
    "Stop listing a message as needing a person. Its key is kept. "
    "Its replies and unknown actions go with it, except under --all.",
)
_add_command_for_one("undismiss", "Undo a dismissal.")
_add_command_for_one("cancel", "Cancel an unfinished message, and tell its sender. A running action is left to finish.")
_add_command_for_one("forget", f"Clear a finished message's key. {FORGET_WARNING}")
