"""Turns a request into a message. Bad input gets a 400 and is not stored, since the caller can fix it."""

from typing import Any

from gateway import Attachment, Delivery, File, FileRef, Host, Key, Message, Rejected, printable_name

MAX_API_FILES = 10


def event(delivery: Delivery, session: str | None = None, *, has_files: bool = False) -> dict[str, Any]:
    """Validate a posted message. For the chat page, the server supplies `session` and the body cannot change it."""
    id, body = delivery.idempotency_key(), delivery.json()
    attached = [] if session else _decoded(body.get("files") or [])
    if not (isinstance(body.get("text"), str) and (has_files or attached or body["text"].strip())):
        raise Rejected("text is required: a string, which may be empty only beside files", 400)
    if session:
        if "choice" in body:
            printable_name(body["choice"], "choice")
        seen = body.get("seen")
        if not (seen is None or (type(seen) is int and 0 <= seen < 2**63)):
            raise Rejected("seen must be the id of a reply's event, or 0", 400)
        seen_for = body.get("seen_for")
        if not (seen_for is None or (type(seen_for) in (int, float) and 0 <= seen_for < 2**53)):
            raise Rejected("seen_for must be a number of seconds", 400)
        said = {field: body[field] for field in ("text", "choice") if field in body}
        return {"id": id, "session": session, "sender": None, "seen": seen or 0, "seen_for": seen_for, "body": said}
    sender = None if body.get("sender") is None else printable_name(body["sender"], "sender")
    session = printable_name(body.get("session"), "session")
    body |= {"files": digests(attached)} if attached else {}
    return {"id": id, "session": session, "sender": sender, "body": body, "attached": attached}


def _decoded(files: object) -> list[File]:
    return [_measured(file) for file in Host.decode_files(files, MAX_API_FILES)]


def checked_file(name: str, content: bytes) -> File:
    try:
        file = File(name, content)
    except ValueError as error:
        raise Rejected(str(error), 400) from None
    return _measured(file)


def _measured(file: File) -> File:
    _ = file.digest, file.dimensions  # worked out here, off the event loop
    return file


def digests(files: list[File]) -> list[dict[str, str]]:
    """What stands for the files in `Message.raw`. So other files under the same key get a 422."""
    return [{"name": file.name, "sha256": file.digest} for file in files]


def message(host: Host, event: dict[str, Any]) -> Message:
    return Message(
        provider=host.provider,
        account_id=host.name,
        session_key=event["session"],
        id=event["id"],
        sender=event["sender"] or event["session"],
        sender_name=event.get("sender_name", ""),
        group=event["sender"] is not None,
        text=event["body"]["text"],
        attachments=[_attachment(file) for file in event.get("files", ())],
        stored_files=event.get("files", []),
        choice=choice if (choice := str(event["body"].get("choice"))).startswith("once:") else "",
        seen=event.get("seen"),
        seen_for=event.get("seen_for"),
        from_program="seen" not in event,
        raw=event["body"],
    )


def _attachment(file: FileRef) -> Attachment:
    family = file.mime_type.partition("/")[0]
    kind = family if file.is_picture or family in ("audio", "video") else "file"
    return Attachment(kind, file.id, file.name, file.mime_type)


def session(host: Host, session_key: str) -> str:
    return Key(host.provider, host.name, session_key, "").session
