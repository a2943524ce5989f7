"""Records and actions as an operator sees them. Routes are left out: a reply URL is a credential."""

import json
from datetime import UTC, datetime
from typing import Any

from ..ledger.operator.accounts import NO_ACCOUNT
from ..model.documents import Action, Body, Event, Question, Record, StoredDecision, StoredReply
from ..model.message import Attachment, Reading
from ..model.states import TROUBLED, UNFINISHED
from ..support.jsonio import readable

View = dict[str, Any]
PREVIEW = 200
_REPLY_NAMES = {"send": "reply", "repeat": "question", "apology": "notice"}  # simpler names for operators


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def readable_json(text: str) -> str:
    """Stored JSON with its escapes decoded, so that a person can read text such as 收."""
    return readable(json.loads(text))


def _undelivered(replies: list[StoredReply]) -> tuple[str, str]:
    """The worst delivery state among a message's replies, and its reason. Both are empty if all is well."""
    for state, words in (("failed", "reply failed"), ("unknown", "reply unknown"), ("queued", "reply waiting")):
        for reply in replies:
            is_lost = reply.kind in ("reply", "send") or reply.needs_person
            if reply.state == state and not reply.erased and (is_lost or state == "queued") and reply.kind != "edit":
                return words, reply.reason
    return "", ""


def sender_view(body: Body | None) -> View:
    message = body and body.inbound
    return {"sender": message.sender if message else "", "sender_name": message.sender_name if message else ""}


def name_of(effect: Action | StoredReply) -> str:
    return effect.name if isinstance(effect, Action) else _REPLY_NAMES.get(effect.kind, effect.kind)


def changes_of(record: Record) -> int:
    """Counts a message's changes, so that a command can be tied to what was shown. A duplicate changes nothing."""
    return sum(event.what != "duplicate" for event in record.timeline)


def _reason(record: Record) -> str:
    if record.substate == "dismissed":  # the advice has been followed
        return record.reason.removesuffix("; retry or dismiss the message")
    return NO_ACCOUNT if record.substate == "stranded" else record.reason


def _is_silent(record: Record, replies: list[StoredReply]) -> bool:
    """Whether the handler has run to its end without saying anything."""
    has_run = record.state == "done" and record.kind == "message" and record.attempts > 0
    return has_run and all(reply.kind in ("preview", "edit") for reply in replies)


def addressee(effect: Action | StoredReply, body: Body | None) -> str:
    """Whom a reply is for, unless that is simply its message's sender in the same chat."""
    if isinstance(effect, Action):
        return ""
    if effect.outbox:
        return effect.address or effect.to or effect.outbox
    is_for_another = effect.kind != "edit" and body and body.inbound and effect.to != body.inbound.sender
    return effect.to if is_for_another else ""


def record_view(record: Record, body: Body, replies: list[StoredReply]) -> View:
    undelivered, cause = _undelivered(replies)
    return {
        "key": record.key,
        "state": record.state,
        "id": str(record.id),
        "channel": record.channel,
        "session": record.session,
        **sender_view(body),
        "sender_aliases": body.inbound.sender_aliases if body.inbound else [],
        "to": body.send.to if body.send else "",
        "text": body.content.text[:PREVIEW],
        "files": [item.name or item.kind for item in body.inbound.attachments] if body.inbound else [],
        "undelivered": undelivered,
        "dismissed": record.substate == "dismissed",
        "received": iso(record.received),
        "duplicates": record.duplicates,
        "reason": _reason(record) or cause,
        "owner": record.owner,
        "needs_person": record.needs_person,
        "changed": iso(record.changed_at),
        "changes": changes_of(record),
        "attempts": record.attempts,
        "silent": _is_silent(record, replies),
        "forgotten": bool(record.forgotten_at),
        "failed_again": bool(record.retried_at) and record.state in TROUBLED,
        "blocked_on": record.blocked_on,
    }


def shown_key(action: Action | StoredReply) -> str:
    """The key to show for an action: its business key, or else the key of its message."""
    return (isinstance(action, Action) and action.key) or action.message_key


def action_view(action: Action | StoredReply, body: Body | None = None, record: Record | None = None) -> View:
    """Describe an action or a reply. `time` is its latest attempt, not when it was found to be unknown."""
    attempt = next((step for step in reversed(action.timeline) if step.what == "started"), action.timeline[-1])
    attempted = (action.doubt_since if isinstance(action, StoredReply) else None) or attempt.at
    return {
        **sender_view(body),
        "message_text": body.content.text[:PREVIEW] if body else "",
        "dismissed": action.substate == "dismissed",
        "key": shown_key(action),
        "state": action.state,
        "id": action.id,
        "seq": str(action.seq),
        "kind": "reply" if isinstance(action, StoredReply) else "action",
        "name": name_of(action),
        "scope": action.scope if isinstance(action, Action) else "message",
        "message_key": action.message_key,
        "record": str(action.record_id),
        "channel": action.channel,
        "text": action.summary[:PREVIEW] if isinstance(action, StoredReply) else "",
        "to": addressee(action, body),
        "to_id": action.to if isinstance(action, StoredReply) else "",
        "time": iso(attempted),
        "reason": NO_ACCOUNT if action.substate == "stranded" else action.reason,
        "needs_person": action.needs_person,
        "changed": iso(action.changed_at),
        "changes": action.changes,
        "attempts": action.attempts,
        "message_state": record.state if record else "",
        "message_changes": changes_of(record) if record else 0,
        "log": [{"time": iso(step.at), "status": step.what, "detail": step.detail} for step in action.timeline],
    }


def question_view(question: Question, texts: dict[str, str]) -> View:
    decision = question.decision or StoredDecision()
    return {
        "id": str(question.id),
        "code": question.code,
        "state": "answered" if question.state == "taken" else question.state,
        "approval": question.approval,
        "shown": [texts[id] for id in question.context + question.parts if id in texts],
        "answer": decision.text,
        "granted": question.granted,
        "refused": question.refused,
        "answered_by": decision.by,
        "answered_by_name": decision.by_name,
        "answer_key": decision.key,
        "text": question.text,
        "replies": question.context + question.parts,
        "may_answer": [] if question.own else question.by,
        "own": question.own,
        "deadline": iso(question.deadline),
        "closed": iso(question.timeline[1].at) if question.timeline[1:] else None,
    }


def _question_events(question: Question, view: View) -> list[Event]:
    verdict = ", which approved" if question.granted else ", which refused" if question.refused else ""
    shown = " / ".join(view["shown"])
    answered = f"by {view['answered_by']} with “{view['answer']}”{verdict}, having been shown “{shown}”"
    whom = "" if question.own or not question.by else f" (for {', '.join(question.by)} to answer)"
    details = {"asked": question.text + whom, "answered": f"{answered} ({view['answer_key']})"}
    return [Event(event.at, event.what, details.get(event.what, event.detail)) for event in question.timeline]


def _subject(effect: Action | StoredReply, body: Body) -> str:
    if isinstance(effect, Action):
        return f"action {effect.name} {effect.key}".rstrip()
    return f"{name_of(effect)} to {to}" if (to := addressee(effect, body)) else name_of(effect)


def _attachment_view(file: Attachment) -> View:
    reading = file.reading or Reading()
    return {"kind": file.kind, "name": file.name, "text": reading.text, "problem": reading.problem}


def detail_view(
    record: Record, body: Body, expiry: float, effects: list[Action | StoredReply], questions: list[Question]
) -> View:
    """A record with all that happened to it, in one timeline."""
    texts = {effect.id: effect.summary for effect in effects if isinstance(effect, StoredReply)}
    asked = [question_view(question, texts) for question in questions]
    events = [
        (event, "approval" if question.approval else "ask")
        for question, view in zip(questions, asked, strict=True)
        for event in _question_events(question, view)
    ]
    events += [(event, "message") for event in record.timeline]
    for effect in effects:
        events += [(event, _subject(effect, body)) for event in effect.timeline]
    events.sort(key=lambda pair: pair[0].at)
    message = body.inbound
    return record_view(record, body, [effect for effect in effects if isinstance(effect, StoredReply)]) | {
        "text": body.content.text,
        "attachments": [*map(_attachment_view, message.attachments)] if message else [],
        "raw": message.raw if message and (message.unreadable or message.ignored) else None,
        "key_expires": None if record.state in UNFINISHED else iso(expiry),
        "timeline": [
            {"time": iso(e.at), "subject": subject, "event": e.what, "detail": e.detail} for e, subject in events
        ],
        "questions": asked,
        "actions": [
            action_view(effect, body, record)
            | {
                "text": texts.get(effect.id, ""),
                "result": json.loads(effect.result or "null") if isinstance(effect, Action) else None,
                # A browser rounds long numbers, so the result is also given as text.
                "result_json": readable_json(effect.result) if isinstance(effect, Action) and effect.result else None,
            }
            for effect in effects
        ],
    }
