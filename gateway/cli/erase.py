"""`gateway erase`."""

import sys
from contextlib import AsyncExitStack
from pathlib import Path

import click

from ..admin.erasure import Person
from ..admin.operations import counted
from ..app import Gateway
from ..model.address import plain_id
from ..support.errors import Refused
from . import common
from .output import inert


@click.command()
@common.config_option
@click.option("--sender", required=True, metavar="ID", help="Any of the person's ids, or their phone number.")
@click.option("--provider", default="", help="The person's platform, if the id exists on several.")
@common.yes_option
@common.asynchronous
async def erase(path: Path, sender: str, provider: str, yes: bool) -> None:
    """Erase what one person wrote and was told.

    Their dedupe keys and business keys are kept, so nothing runs twice.
    """
    if not plain_id(sender.strip()):
        raise click.BadParameter("is empty", param_hint="--sender")
    gateway = Gateway.from_file(path)
    async with gateway.opened(serve=False):
        await gateway.store.upgrade()
        if await gateway.store.is_backup():
            raise Refused("this store is a backup that has not been served; start the gateway first")
        person = await Person.find(gateway.store, sender.strip(), provider)
        messages, sent = counted(len(person.messages), replies=False), counted(len(person.sent_to_them), replies=True)
        found = f"{messages} with their replies, and {sent} from elsewhere"
        names = sorted(person.ids | {message.sender_name for message in person.messages.values()} - {""})
        audited = f" They are also taken out of {len(person.audit_entries)} audit entries." * bool(person.audit_entries)
        common.confirm(f"Erase for good {found}, sent or not, of {inert(', '.join(names))}?{audited}", yes)
        await person.stop_runs(gateway.store, common.user())
        left = await _erase_threads(gateway, person)
        await person.erase(gateway.store, common.user())
        click.echo(f"Erased {found}.{audited}")
        notes = [*filter(None, [left, await gateway.store.scrub()])]
    for note in notes:
        click.echo(note, err=True)
    sys.exit(int(bool(notes)))


async def _erase_threads(gateway: Gateway, person: Person) -> str:
    """Erase the person from the agents' own history. Returns what is left to do by hand, if anything."""
    who = person.ids, person.provider, [*person.messages.values()]
    for agent in gateway.agents.values():
        await agent.erase(*who)
    if not await gateway.store.has_checkpoints():
        return ""
    try:
        from ..agents.graph.checkpoints import open_checkpoints
        from ..agents.graph.upkeep import erase_default_threads
    except ModuleNotFoundError:
        return "the store has graph threads, which are unchanged; install the `langgraph` extra, and run this again"
    async with AsyncExitStack() as resources:
        checkpoints = await open_checkpoints(gateway.config.settings, gateway.config.folder, resources)
        return await erase_default_threads(gateway.store, checkpoints, *who) if checkpoints else ""
