"""Keeps an account's long connection up."""

import asyncio
import random
import time

from .channel import Channel
from .errors import Never, PlatformError
from .logs import log, trace

MAX_BACKOFF = 60
REFUSED_BACKOFF = 300
STEADY_AFTER = 30


async def keep_connected(channel: Channel) -> None:
    failures, reported = 0, ""
    channel.set_connection("connecting")
    while True:
        began, refused = time.monotonic(), False
        try:
            await channel.adapter.listen()
            reason = "the platform closed the connection"
        except PlatformError as error:
            reason, refused = str(error), isinstance(error, Never)
        except Exception as error:  # its text may quote the socket's URL, which is a credential
            reason = type(error).__name__
            log.debug("stream_error", channel=channel.id, **trace(error))
        if channel.connection == "connected":
            reported = ""
            if time.monotonic() - began > STEADY_AFTER:
                failures = 0
        if reason != reported:
            (log.error if refused else log.warning)("stream_down", channel=channel.id, reason=reason)
        reported = reason
        channel.set_connection(f"{'refused' if refused else 'reconnecting'}: {reason}")
        ceiling = REFUSED_BACKOFF if refused else min(MAX_BACKOFF, 0.5 * 2 ** min(failures, 10))
        failures += 1
        await asyncio.sleep(random.uniform(ceiling / 2, ceiling))
