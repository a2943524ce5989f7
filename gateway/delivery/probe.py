"""A probe is a call to the platform that shows nothing to anyone. It tells whether sending is worth trying again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from ..channel.client import watch_answers
from ..support.errors import Retry, Unknown

TIMEOUT = 10

Probe = Callable[[], Awaitable[object]]


class Finding(NamedTuple):
    works: bool  # the platform has accepted the call
    is_up: bool  # it has answered, if only with a refusal, such as a 404 or one for a bad token
    after: float = 0  # seconds that it has asked us to wait


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
        return True
    return False


async def find_out(probe: Probe) -> Finding:
    with watch_answers() as last:
        try:
            await asyncio.wait_for(probe(), TIMEOUT)
        except TimeoutError:
            return Finding(works=False, is_up=False)
        except (Retry, Unknown) as error:
            is_fault = isinstance(error, Unknown) and last.status == 200  # as in Slack's `internal_error`
            is_up = 0 < last.status < 500 and last.status != 429 and not is_fault
            return Finding(False, is_up, error.after if isinstance(error, Retry) else 0)
        except Exception:
            return Finding(works=False, is_up=True)
    return Finding(works=True, is_up=True)
