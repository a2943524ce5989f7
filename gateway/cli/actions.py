from typing import Any, get_args

import click

from ..admin.operations import Operations
from ..admin.views import View
from ..model.queries import Filter
from ..model.states import EffectState
from ..runtime.once import encode_result
from ..support.errors import ResultError
from ..support.jsonio import read_json
from . import common
from .output import brief, local, nothing_matches, print_list, print_outcome


@click.group()
def actions() -> None:
    """List and resolve actions and replies.

    ID_OR_KEY is an action's id, or its key if no other action has that key.
    """


def _row(view: View) -> tuple[object, ...]:
    who = brief(view["to"] or view["sender_name"] or view["sender"])
    return local(view["time"]), view["id"], view["state"], view["name"], who, view["key"], brief(view["reason"])


@actions.command("list")
@common.with_operations_to_list
@click.option("--state", type=click.Choice(get_args(EffectState)), help="Only those in this state.")
@common.channel_option
@common.session_option
@common.needs_option
@click.option("--dismissed", is_flag=True, help="Only what an operator has dismissed.")
@common.limit_option
@common.json_option
async def list_(operations: Operations, limit: int, as_json: bool, **filters: Any) -> None:
    """List actions and replies, newest first."""
    where = Filter(**{name: value for name, value in filters.items() if value})
    headers = ("TIME", "ID", "STATE", "NAME", "FOR", "KEY", "REASON")
    nothing = await nothing_matches(operations.store, where)
    await print_list(operations.actions(where, limit), as_json, limit, headers, _row, nothing)


@actions.command()
@common.with_operations
@click.argument("name", metavar="ID_OR_KEY")
@click.option("--done", is_flag=True, help="The action happened, or the reply arrived. It is not repeated.")
@click.option("--not-done", is_flag=True, help="It did not happen. An action may run again; a reply is resent.")
@click.option("--result", metavar="JSON", help="With --done: the value for run.once to return, or a correction.")
@common.json_option
async def resolve(
    operations: Operations, name: str, done: bool, not_done: bool, result: str | None, as_json: bool
) -> None:
    """Record whether an unknown action happened, or a reply arrived.

    Messages that stopped at the action then carry on. After a restore from a backup they need a retry as well.
    """
    if done == not_done or (result and not_done):
        raise click.UsageError("give either --done (with --result, if you like) or --not-done")
    try:
        result = encode_result(read_json(result)) if result else None
    except (ValueError, ResultError) as error:
        raise click.BadParameter(f"""{error}; write JSON, such as '"ch_1"'""", param_hint="--result") from None
    await _change_one(operations, "done" if done else "not-done", name, as_json, result)


def _add_command_for_one(command: str, help: str) -> None:
    @actions.command(command, help=help)
    @common.with_operations
    @click.argument("name", metavar="ID_OR_KEY")
    @common.json_option
    async def change(operations: Operations, name: str, as_json: bool) -> None:
        await _change_one(operations, command, name, as_json)


def _add_for_all_replies(command: str, help: str) -> None:
    @actions.command(f"{command}-replies", help=help)
    @common.with_operations
    @common.channel_option
    @common.session_option
    @common.yes_option
    @common.json_option
    async def change(operations: Operations, channel: str, session: str | None, yes: bool, as_json: bool) -> None:
        found = await operations.eligible_replies(command, Filter(channel=channel, session=session or ""))
        await common.change_all(operations, command, found, yes, as_json, replies=True)


_add_command_for_one(
    "dismiss", "Stop listing an action or reply as needing a person. It keeps its state, and is not repeated."
)
_add_command_for_one("undismiss", "Undo a dismissal.")
_add_command_for_one("remove", "Remove a business key, so that its action can happen again.")
_add_for_all_replies("resend", "Resend every failed reply, oldest first. Replies that may have arrived are skipped.")
_add_for_all_replies("dismiss", "Dismiss every reply that needs a person.")


async def _change_one(
    operations: Operations, command: str, name: str, as_json: bool, result: str | None = None
) -> None:
    view = await operations.change_action(command, name, result)
    print_outcome(view, as_json, f"{view['name']} {view['id']}: {view['outcome']}")
    if command == "done" and result is None and view["kind"] == "action":
        click.echo("If the handler uses its result, run this again with --result, and retry the message.", err=True)
