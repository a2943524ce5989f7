"""Records and actions as an operator sees them. Routes are left out: a reply URL is a credential."""

import json
from datetime import UTC, datetime
from typing import Any

from ..model.documents import Action, Record

View = dict[str, Any]
PREVIEW = 200


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def record_view(record: Record) -> View:
    message = record.message
    return {
        "key": record.key,
        "state": record.state,
        "id": str(record.id),
        "channel": record.channel,
        "session": record.session,
        "sender": message.sender,
        "text": message.text[:PREVIEW],
        "received": iso(record.received),
        "duplicates": record.duplicates,
        "reason": record.reason,
        "owner": record.owner,
        "needs_person": record.needs_person,
    }


def shown_key(action: Action) -> str:
    """Its own key, or else its message's."""
    return (action.kind == "action" and action.key) or action.message_key


def action_view(action: Action) -> View:
    return {
        "key": shown_key(action),
        "state": action.state,
        "id": action.id,
        "seq": str(action.seq),
        "kind": action.kind,
        "name": action.name,
        "scope": action.scope,
        "message_key": action.message_key,
        "record": str(action.record_id),
        "channel": action.channel,
        "text": action.text[:PREVIEW],
        "time": iso(action.steps[-1].at),
        "reason": action.reason,
        "needs_person": action.needs_person,
        "log": [{"time": iso(step.at), "status": step.what, "detail": step.detail} for step in action.steps],
    }


def detail_view(record: Record, actions: list[Action]) -> View:
    """A record with all that happened to it, in one timeline."""
    steps = [(step, "message") for step in record.steps]
    for action in actions:
        subject = action.name if action.kind == "reply" else f"action {action.name} {action.key}".rstrip()
        steps += [(step, subject) for step in action.steps]
    steps.sort(key=lambda pair: pair[0].at)
    message = record.message
    return record_view(record) | {
        "text": message.text,
        "attachments": [{"kind": item.kind, "name": item.name} for item in message.attachments],
        "raw": message.raw if message.unreadable or message.ignored else None,
        "key_expires": iso(record.expires),
        "timeline": [
            {"time": iso(s.at), "subject": subject, "event": s.what, "detail": s.detail} for s, subject in steps
        ],
        "actions": [
            action_view(action) | {"text": action.text, "result": json.loads(action.result or "null")}
            for action in actions
        ],
    }
