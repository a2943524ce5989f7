"""The documents that a store keeps. Their fields are the stored format, whose number is `FORMAT`."""

from typing import Any, get_args

import msgspec

from ...support.errors import NewerFormat
from .accounts import (
    Contact,
    Listener,
    Outage,
    Pace,
    Profile,
    ScheduleCursor,
    Stranger,
    Strangers,
    Streak,
    UsedCredential,
)
from .audit import AuditEntry, EarlierDecision, Operator, Party
from .base import FORMAT, PURGE, TIMERS, WATCH, Event, Scope, run_lane, send_lane
from .conversations import (
    Conversation,
    Erasure,
    GraphThread,
    LastWord,
    Turn,
    conversation_id,
    erased_person_id,
    member_history_id,
    sender_digest,
)
from .desk import Desk, DeskWork, Handover, Passing, PassingKind
from .effects import Action, BackOff, ReplyKind, StoredReply, owner_digest
from .questions import AskQueue, Question, StoredDecision, audience
from .records import SHORT_NAMES, Body, Edit, Record, RecordKind, Remote, ScannedBody, Send
from .steps import LOOSE, WAITS, Step, StepKind, StepState, StoredError
from .storage import Chunk, StoredFile, StoreOrigin
from .tools import CallState, Claim, OpenCalls, Request, ToolCall, ToolKeys
from .usage import Usage

__all__ = [
    "FORMAT",
    "LOOSE",
    "NEW_IN_FORMAT_4",
    "PURGE",
    "SHORT_NAMES",
    "TIMERS",
    "WAITS",
    "WATCH",
    "Action",
    "AskQueue",
    "AuditEntry",
    "BackOff",
    "Body",
    "CallState",
    "Chunk",
    "Claim",
    "Contact",
    "Conversation",
    "Desk",
    "DeskWork",
    "Document",
    "EarlierDecision",
    "Edit",
    "Erasure",
    "Event",
    "Expiring",
    "GraphThread",
    "Handover",
    "LastWord",
    "Listener",
    "OpenCalls",
    "Operator",
    "Outage",
    "Pace",
    "Party",
    "Passing",
    "PassingKind",
    "Profile",
    "Question",
    "Record",
    "RecordKind",
    "Remote",
    "ReplyKind",
    "Request",
    "ScannedBody",
    "ScheduleCursor",
    "Scope",
    "Send",
    "Step",
    "StepKind",
    "StepState",
    "StoreOrigin",
    "StoredDecision",
    "StoredError",
    "StoredFile",
    "StoredReply",
    "Stranger",
    "Strangers",
    "Streak",
    "ToolCall",
    "ToolKeys",
    "Turn",
    "Usage",
    "UsedCredential",
    "audience",
    "conversation_id",
    "decode",
    "erased_person_id",
    "member_history_id",
    "noun",
    "owner_digest",
    "run_lane",
    "send_lane",
    "sender_digest",
]


Expiring = (
    Conversation
    | LastWord
    | Contact
    | Pace
    | Outage
    | StoredFile
    | Strangers
    | Streak
    | UsedCredential
    | Listener
    | Claim
    | Erasure
    | Handover
    | OpenCalls
    | ScheduleCursor
    | ToolKeys
    | Usage
)
NEW_IN_FORMAT_4 = (Claim, Erasure, Handover, OpenCalls, ScheduleCursor, ToolKeys, Usage)  # of those
Document = (
    Record
    | Body
    | Action
    | StoredReply
    | Question
    | Step
    | AskQueue
    | Profile
    | Chunk
    | GraphThread
    | StoreOrigin
    | AuditEntry
    | Expiring
)

_DECODERS: dict[type, msgspec.json.Decoder[Any]] = {
    kind: msgspec.json.Decoder(kind) for kind in (*get_args(Document), ScannedBody, dict)
}


def noun(kind: type) -> str:
    """What a kind of document is called in errors and in Redis's keys. Changing one changes the stored format."""
    shorter: dict[type, str] = {StoredReply: "reply", StoreOrigin: "origin", ScheduleCursor: "schedule"}
    return shorter.get(kind, kind.__name__.lower())


def decode(kind: type, data: bytes, decoder: msgspec.msgpack.Decoder[Any] | None = None) -> Any:
    try:
        return (decoder or _DECODERS[kind]).decode(data)
    except msgspec.ValidationError as error:
        raise NewerFormat(f"a {noun(kind)} is not of format {FORMAT} ({error})") from None
