"""Keeps an account's long connection up."""

import asyncio
import random
import time
from functools import partial

from ..store.base import Store
from ..store.workers import forever
from ..support.errors import Never, PlatformError
from ..support.logs import log, trace
from . import reception
from .intake import Intake

MAX_BACKOFF = 60
REFUSED_BACKOFF = 300


async def keep_connected(intake: Intake, store: Store) -> None:
    reporting = asyncio.create_task(forever("report", partial(reception.report, intake, store)))
    try:
        await _listen(intake)
    finally:
        reporting.cancel()
        await intake.dispatcher.cancel()
        await asyncio.wait([reporting])


async def _listen(intake: Intake) -> None:
    """Listen for ever, and reconnect with a growing pause after each failure."""
    failures, reported = 0, ""
    intake.set_connection("connecting")
    while True:
        began, refused = time.monotonic(), False
        try:
            await intake.adapter.listen()
            reason = "the platform closed the connection"
        except PlatformError as error:
            reason, refused = str(error), isinstance(error, Never)
        except Exception as error:  # its text may quote the socket's URL, which is a credential
            reason = type(error).__name__
            log.debug("stream_error", channel=intake.channel.id, **trace(error))
        if intake.connection == "connected":
            reported = ""
            if time.monotonic() - began > reception.STEADY_AFTER:
                failures = 0
        if reason != reported:
            (log.error if refused else log.warning)("stream_down", channel=intake.channel.id, reason=reason)
        reported = reason
        intake.set_connection(f"{'refused' if refused else 'reconnecting'}: {reason}")
        ceiling = REFUSED_BACKOFF if refused else min(MAX_BACKOFF, 0.5 * 2 ** min(failures, 10))
        failures += 1
        await asyncio.sleep(random.uniform(ceiling / 2, ceiling))
