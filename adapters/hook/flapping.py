"""Tells an alert that fires again from a retry of its first notification.

Alertmanager resolves an alert that Prometheus has not repeated in time, and fires it again with its first start. The
first notification and the third are then the same. It never retries a notification after it has sent a newer one, so a
copy is new if one of its alerts has had another status in between.
"""

import json
from typing import Any

import jmespath
from msgspec.structs import asdict

from gateway import Host, Message

LOOKBACK = 20  # events of the session
_AFTER = "-after-"
_GROUP = jmespath.compile("[receiver, groupKey, orgId]")
_ALERTS = jmespath.compile("alerts[*].[fingerprint || labels, startsAt, status]")


async def with_new_id_if_flapping(message: Message, host: Host) -> Message:
    """The message under the id of its latest copy, or under a new id if a status has changed since that copy."""
    since_copy: list[int] = []
    for seq, key in reversed(await host.sessions.recent_keys(message.session, LOOKBACK)):
        if key == message.key or key.startswith(message.key + _AFTER):
            changed_at = await _latest_change(message, since_copy, host) if since_copy else 0
            suffix = f"{_AFTER}{changed_at}" if changed_at else key.removeprefix(message.key)
            return Message(**{**asdict(message), "id": message.id + suffix, "key": ""})
        since_copy.append(seq)
    return message


async def _latest_change(message: Message, events: list[int], host: Host) -> int:
    """The first of these events that gives one of the message's alerts another status, or 0.

    They are read one at a time, since each can hold megabytes.
    """
    statuses = await host.walk(message.raw, _statuses, message.raw)
    for seq in events:
        for earlier in await host.sessions.recent(message.session, 1, since=seq, before=seq + 1):
            if await host.walk(earlier.message.raw, _contradicts, earlier.message.raw, statuses):
                return seq
    return 0


def _contradicts(body: Any, statuses: dict[str, Any]) -> bool:
    return any(statuses.get(alert, status) != status for alert, status in _statuses(body).items())


def _statuses(body: Any) -> dict[str, Any]:
    """The status that a notification gives to each of its alerts."""
    group = hash(json.dumps(_GROUP.search(body), sort_keys=True))  # it can be long, and every alert repeats it
    return {json.dumps([group, *alert], sort_keys=True): status for *alert, status in _ALERTS.search(body) or ()}
