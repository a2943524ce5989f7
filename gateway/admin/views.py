"""Records and actions as an operator sees them. Routes are left out: a reply URL is a credential."""

import json
from datetime import UTC, datetime
from typing import Any

from ..ledger.accounts import NO_ACCOUNT
from ..model.documents import UNFINISHED, Action, Event, Question, Record, Reply
from ..model.message import Message

View = dict[str, Any]
PREVIEW = 200


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _undelivered(replies: list[Reply]) -> tuple[str, str]:
    """The worst of what has become of a message's replies, and why."""
    for state, words in (("failed", "reply failed"), ("unknown", "reply unknown"), ("queued", "reply waiting")):
        for reply in replies:
            is_lost = reply.name == "reply" or reply.needs_person
            if reply.state == state and not reply.erased and (is_lost or state == "queued") and reply.name != "edit":
                return words, reply.reason
    return "", ""


def record_view(record: Record, message: Message, replies: list[Reply]) -> View:
    undelivered, cause = _undelivered(replies)
    return {
        "key": record.key,
        "state": record.state,
        "id": str(record.id),
        "channel": record.channel,
        "session": record.session,
        "sender": message.sender,
        "sender_name": message.sender_name,
        "sender_aliases": message.sender_aliases,
        "to": message.sent_to,
        "text": message.text[:PREVIEW],
        "undelivered": undelivered,
        "dismissed": record.dismissed,
        "received": iso(record.received),
        "duplicates": record.duplicates,
        "reason": NO_ACCOUNT if record.stranded else record.reason or cause,
        "owner": record.owner,
        "needs_person": record.needs_person,
    }


def shown_key(action: Action | Reply) -> str:
    """Its own key, or else its message's."""
    return (isinstance(action, Action) and action.key) or action.message_key


def action_view(action: Action | Reply, message: Message | None = None) -> View:
    """Its time is that of its latest attempt. That it is unknown may have been found much later."""
    attempt = next((step for step in reversed(action.timeline) if step.what == "started"), action.timeline[-1])
    attempted = (action.doubt_since if isinstance(action, Reply) else None) or attempt.at
    return {
        "sender": message.sender if message else "",
        "sender_name": message.sender_name if message else "",
        "message_text": message.text[:PREVIEW] if message else "",
        "dismissed": action.dismissed,
        "key": shown_key(action),
        "state": action.state,
        "id": action.id,
        "seq": str(action.seq),
        "kind": "reply" if isinstance(action, Reply) else "action",
        "name": action.name,
        "scope": action.scope if isinstance(action, Action) else "message",
        "message_key": action.message_key,
        "record": str(action.record_id),
        "channel": action.channel,
        "text": action.summary[:PREVIEW] if isinstance(action, Reply) else "",
        "to": action.address if isinstance(action, Reply) and action.outbox else "",
        "time": iso(attempted),
        "reason": NO_ACCOUNT if isinstance(action, Reply) and action.stranded else action.reason,
        "needs_person": action.needs_person,
        "log": [{"time": iso(step.at), "status": step.what, "detail": step.detail} for step in action.timeline],
    }


def _question_view(question: Question, texts: dict[str, str]) -> View:
    return {
        "id": str(question.id),
        "state": question.state,
        "approval": question.approval,
        "shown": [texts[id] for id in question.context + question.parts if id in texts],
        "answer": question.answer,
        "granted": question.granted,
        "answered_by": question.answered_by,
        "answer_key": question.answer_key,
    }


def _question_events(question: Question, view: View) -> list[Event]:
    verdict = (", which approved" if question.granted else ", which refused") if question.approval else ""
    shown = " / ".join(view["shown"])
    answered = f"by {question.answered_by} with “{question.answer}”{verdict}, having been shown “{shown}”"
    details = {"asked": question.text, "answered": f"{answered} ({question.answer_key})"}
    return [Event(event.at, event.what, details.get(event.what, event.detail)) for event in question.timeline]


def _subject(effect: Action | Reply) -> str:
    if isinstance(effect, Action):
        return f"action {effect.name} {effect.key}".rstrip()
    return f"{effect.name} to {effect.address}" if effect.outbox and effect.address else effect.name


def detail_view(
    record: Record, message: Message, expiry: float, effects: list[Action | Reply], questions: list[Question]
) -> View:
    """A record with all that happened to it, in one timeline."""
    texts = {effect.id: effect.summary for effect in effects if isinstance(effect, Reply)}
    asked = [_question_view(question, texts) for question in questions]
    events = [
        (event, "approval" if question.approval else "ask")
        for question, view in zip(questions, asked, strict=True)
        for event in _question_events(question, view)
    ]
    events += [(event, "message") for event in record.timeline]
    for effect in effects:
        events += [(event, _subject(effect)) for event in effect.timeline]
    events.sort(key=lambda pair: pair[0].at)
    return record_view(record, message, [effect for effect in effects if isinstance(effect, Reply)]) | {
        "text": message.text,
        "attachments": [{"kind": item.kind, "name": item.name} for item in message.attachments],
        "raw": message.raw if message.unreadable or message.ignored else None,
        "key_expires": None if record.state in UNFINISHED else iso(expiry),
        "timeline": [
            {"time": iso(e.at), "subject": subject, "event": e.what, "detail": e.detail} for e, subject in events
        ],
        "questions": asked,
        "actions": [
            action_view(effect, message)
            | {
                "text": texts.get(effect.id, ""),
                "result": json.loads(effect.result or "null") if isinstance(effect, Action) else None,
                "result_json": effect.result if isinstance(effect, Action) else None,  # a browser rounds long numbers
            }
            for effect in effects
        ],
    }
