"""What the gateway knows of each system: how it signs an event, names it and retries it, and how to summarise it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway import Delivery

from . import alerts, summaries, verify
from .event import Event
from .expressions import evaluate

MINUTE, HOUR, DAY = 60, 3600, 86400

Reader = Callable[[Event], Any]


@dataclass(frozen=True, kw_only=True)
class Source:
    verify: Callable[[Delivery, verify.Signing], None]
    id: Reader
    text: Callable[[Event], str]
    ttl: float
    retry_window: float = 0
    session: Reader = lambda event: None
    sent_at: Reader = lambda event: None
    is_ping: Callable[[Event], bool] = lambda event: False
    is_test: Reader = lambda event: False
    sends_alerts: bool = False  # then the same event comes again on purpose: as a reminder, or when an alert flaps


def _path(expression: str) -> Reader:
    return lambda event: evaluate(expression, event)


def _says_test(event: Event) -> bool:
    """Only a flag counts. An event whose type is `test` or `ping` may be a real report from CI or from a monitor."""
    flags = (
        "[body.test, body.is_test, body.test_mode, body.sandbox, body.livemode == `false`, body.live_mode == `false`]"
    )
    return any(flag is True for flag in evaluate(flags, event)) or event.headers.get("x-shopify-test") == "true"


def _notification_id(event: Event) -> str | None:
    """A hash of the group and its alerts, since no header names a notification.

    Annotations are left out, because they can change between two attempts to deliver one notification.
    """
    listed = evaluate("body.alerts[*].[fingerprint || labels, startsAt, status]", event)
    if not listed or not all(identity for identity, _, _ in listed):
        return None
    group = evaluate("body.[receiver, groupKey, orgId, truncatedAlerts || `0`]", event)
    fields = [group, sorted(json.dumps(alert, sort_keys=True) for alert in listed)]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:32]


def _alerting(check: Callable[[Delivery, verify.Signing], None]) -> Source:
    return Source(
        verify=check,
        id=_notification_id,
        session=_path("body.groupKey"),
        text=alerts.summary,
        is_test=alerts.is_test,
        ttl=15 * MINUTE,  # three times the default `group_interval`, and well below a usual `repeat_interval`
        sends_alerts=True,
    )


SOURCES = {
    "alertmanager": _alerting(verify.token),
    "grafana": _alerting(verify.grafana),
    "github": Source(
        verify=verify.github,
        id=_path('headers."x-github-delivery"'),
        session=_path("body.repository.full_name || body.organization.login"),
        text=summaries.github,
        is_ping=lambda event: event.headers.get("x-github-event") == "ping",
        retry_window=3 * DAY,  # by hand only
        ttl=4 * DAY,
    ),
    "gitlab": Source(
        verify=verify.gitlab,
        id=_path('headers."webhook-id" || headers."idempotency-key"'),  # the first is signed, if anything is
        session=_path("body.project.path_with_namespace"),
        text=summaries.gitlab,
        ttl=8 * DAY,
    ),
    "stripe": Source(
        verify=verify.stripe,
        id=_path("body.id"),
        session=_path("body.data.object.id || body.related_object.id"),
        text=summaries.stripe,
        is_test=_path("body.livemode == `false` || body.type == 'v2.core.event_destination.ping'"),
        sent_at=_path("body.created"),
        retry_window=3 * DAY,
        ttl=31 * DAY,  # an event can be sent again by hand for 30 days
    ),
    "standard": Source(
        verify=verify.standard,
        id=_path('headers."webhook-id"'),
        text=summaries.any_event,
        is_test=_says_test,
        retry_window=76 * HOUR,
        ttl=4 * DAY,
    ),
    "custom": Source(
        verify=verify.custom,
        id=_path('headers."idempotency-key"'),
        text=summaries.any_event,
        is_test=_says_test,
        ttl=4 * DAY,
    ),
}
