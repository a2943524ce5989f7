"""`gateway erase`."""

import sys
from contextlib import AsyncExitStack
from pathlib import Path

import click

from ..admin.erasure import Person
from ..admin.operations import counted
from ..agents.base import Erasable
from ..app import Gateway
from ..model.address import plain_id
from ..support.errors import Refused
from . import common
from .output import inert

_NO_EXTRA = "the store has graph threads, which are unchanged; install the `langgraph` extra, and run this again"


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
        left = await _erase_everywhere(gateway, person)
        click.echo(f"Erased {found}.{audited}")
        notes = [*filter(None, [*left, await gateway.store.scrub()])]
    for note in notes:
        click.echo(note, err=True)
    sys.exit(int(bool(notes)))


async def _erase_everywhere(gateway: Gateway, person: Person) -> list[str]:
    """Erase the person from the store and from the agents' own history. Returns what is left to do by hand."""
    if not await gateway.store.has_checkpoints():
        return await _erase(gateway, person)
    try:
        from ..agents.graph.checkpoints import open_checkpoints
        from ..agents.graph.upkeep import ThreadIndex
    except ModuleNotFoundError:
        return [*await _erase(gateway, person), _NO_EXTRA]
    async with AsyncExitStack() as resources:
        # The default checkpointer may hold the threads of a graph that is no longer configured.
        default = await open_checkpoints(gateway.config.settings, gateway.config.folder, resources)
        assert default
        left = await _erase(gateway, person, ThreadIndex(gateway.store, default.saver, "", set(), default))
        return [*left, await default.scrub()]


async def _erase(gateway: Gateway, person: Person, *others: Erasable) -> list[str]:
    histories: list[Erasable] = [*gateway.agents.values(), *others]
    for history in histories:  # first, while a second run could still find all of the person's ids
        await history.erase(person.ids, person.provider, [*person.messages.values()])
    await person.erase(gateway.store, common.user())
    return [await history.erase_sends() for history in histories]  # last, so that no new turn copies them again
