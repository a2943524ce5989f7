"""Lets one replica hold an account's long connection, while the others stand by to take it over.

Two may overlap for a moment, as after a pause. That doubles nothing, since both store under the same keys.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from ..ledger.inbox import listeners
from ..store.base import Store
from ..support.errors import StoreUnavailable
from .intake import Intake
from .stream import keep_connected

RELEASE_TIMEOUT = 1  # the lease also runs out by itself


async def listen_or_stand_by(intake: Intake, store: Store) -> None:
    if not (intake.adapter.one_listener and store.has_replicas):
        return await keep_connected(intake, store)
    # By identity and not by name, since replicas disagree on the name while an account is being renamed.
    identity, holder = store.rules.accounts[intake.channel.id].identity, secrets.token_hex(16)
    claim = partial(store.transact_with_retry, partial(listeners.claim, identity=identity, holder=holder))
    intake.set_connection("connecting")
    try:
        while True:
            if await claim():
                await _listen_while_leased(intake, store, claim)
                intake.set_connection(
                    "reconnecting: this replica could not renew its claim on the connection in the store"
                )
            else:
                intake.set_connection("standby")
                await asyncio.sleep(store.lease / 4)
    finally:
        with suppress(StoreUnavailable, TimeoutError):
            await asyncio.wait_for(store.write(listeners.release, identity, holder), RELEASE_TIMEOUT)


async def _listen_while_leased(intake: Intake, store: Store, renew: Callable[[], Awaitable[bool]]) -> None:
    """Keep the connection up while the lease can be renewed.

    A replica that loses the store stops before its lease ends.
    """
    listening = asyncio.create_task(keep_connected(intake, store))
    try:
        with suppress(TimeoutError):
            while await asyncio.wait_for(renew(), store.lease / 2):
                await asyncio.sleep(store.lease / 4)
    finally:
        listening.cancel()
        await asyncio.wait([listening])
