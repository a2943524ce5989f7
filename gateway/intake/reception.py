"""Notes in the store that a long connection gets nothing but errors, for `status`, the console and alerts to show.

A replica whose connection fails renews the note, and one whose connection works deletes it. So the note grows old only
while no replica receives anything.
"""

import asyncio
import time
from contextlib import suppress

from ..ledger.inbox import listeners
from ..store.base import Store
from ..support.errors import StoreUnavailable
from .intake import Intake

LOOK_EVERY = 5
STEADY_AFTER = 30  # a quiet connection has proved itself after this long; some open well and then fail every time
NEEDS_PERSON_AFTER = 60


async def report(intake: Intake, store: Store) -> None:
    channel, failed_at = intake.channel.id, time.monotonic()
    while True:
        await asyncio.sleep(LOOK_EVERY)
        failure = intake.refusal if intake.connection == "connected" else intake.connection
        works = intake.has_received or (not failure and time.monotonic() - failed_at > STEADY_AFTER)
        intake.has_received, intake.refusal = False, ""
        with suppress(StoreUnavailable):
            if failure and not works:
                failed_at = time.monotonic()
                await store.write(listeners.note_failure, channel, failure, NEEDS_PERSON_AFTER)
            elif works and await store.view(lambda tx: listeners.failure_of(tx, channel)) is not None:
                await store.write(listeners.end_failure, channel)
