"""A payload in, messages out.

A key holds the app's id and no workspace's. In Slack Connect and on Enterprise Grid, the events and taps of one
channel can name different workspaces.
"""

import re
import zlib
from typing import Any

from gateway import Message

from . import content, mrkdwn
from .ids import message_id
from .names import name_in, plain_name

_WRITTEN_BY_PEOPLE = (None, "file_share", "thread_broadcast", "me_message")  # other subtypes are notices


def bot_id(payload: dict[str, Any]) -> str:
    """The bot's own user id, if the payload has it."""
    return next((one.get("user_id", "") for one in payload.get("authorizations") or () if one.get("is_bot")), "")


def channel_of(payload: dict[str, Any]) -> object:
    """The channel of an event, a tap or a slash command."""
    if "event" in payload:
        return payload["event"]["channel"]
    return payload.get("container", payload).get("channel_id") or payload["channel"]["id"]


def needs_bot_id(event: dict[str, Any]) -> bool:
    """Whether an event can be judged only with the bot's id.

    A direct message and an `app_mention` are for the bot anyway. But a file that the bot itself has shared may be
    marked by nothing except its user id, and answering that could start a loop.
    """
    item = event.get("message") or event
    is_for_the_bot = event["type"] == "app_mention" or not _is_group(event["channel"], event.get("channel_type"))
    return not is_for_the_bot or (event["type"] == "message" and "files" in item and not item.get("bot_id"))


def only_mentioned(event: dict[str, Any]) -> str:
    """If an `app_mention` mentions a single user, that user is the bot."""
    users = {*re.findall(r"<@(\w+)", event.get("text") or "")}
    return str(users.pop()) if event["type"] == "app_mention" and len(users) == 1 else ""


def _is_group(channel: str, channel_type: str | None = None) -> bool:
    """Only `message` events give the channel's type. In the others, a direct chat is known by its id."""
    return not (channel_type == "im" or channel.startswith("D"))


def _place(channel: str, item: dict[str, Any]) -> dict[str, Any]:
    """The fields that say where a message is, and where to answer it."""
    root = item.get("thread_ts")
    if not root or root == item.get("ts"):  # a message that has replies names itself, but is not in the thread
        return {"session_key": channel, "route": {"channel": channel}}
    route = {"channel": channel, "thread_ts": root}
    return {"session_key": channel, "route": route, "thread": root, "thread_root": message_id(channel, root)}


def _is_rewritten(item: dict[str, Any], before: dict[str, Any]) -> bool:
    """A table's cells are not in `text`, so a change to them shows only in the whole content."""
    if item.get("text") != before.get("text"):
        return True
    return item.get("edited") != before.get("edited") and content.written(item) != content.written(before)


class MessageEvent:
    """A `message` or an `app_mention`. Both can carry the same message, and they are read alike."""

    def __init__(self, provider: str, payload: dict[str, Any], bot: str, needs_mention: bool) -> None:
        self._provider = provider
        self._app = payload["api_app_id"]
        self._event = event = payload["event"]
        self._bot = bot
        self._channel = event["channel"]
        self._group = _is_group(self._channel, event.get("channel_type"))
        self._needs_mention = needs_mention and self._group and event["type"] != "app_mention"

    def messages(self) -> list[Message]:
        event, subtype = self._event, self._event.get("subtype")
        before = event.get("previous_message") or {}
        if subtype == "message_deleted":
            return self._deleted(event["deleted_ts"], before)
        if subtype == "message_changed" and event["message"].get("subtype") == "tombstone":  # it had replies
            return self._deleted(event["message"]["ts"], before)
        if subtype == "message_changed":
            return self._changed(event["message"], before)
        if "edited" in event:  # Slack sends `app_mention` again after an edit, and an edit must never pass for a yes
            return self._changed(event, {})
        return [self._message(event)] if self._is_for_us(event) else []

    def _is_by_person(self, item: dict[str, Any]) -> bool:
        is_bot = item.get("bot_id") or item.get("bot_profile") or item.get("user") in (self._bot, "USLACKBOT")
        return item.get("subtype") in _WRITTEN_BY_PEOPLE and not is_bot

    def _is_for_us(self, item: dict[str, Any]) -> bool:
        return self._is_by_person(item) and (not self._needs_mention or content.mentions(item, self._bot))

    def _was_for_us(self, before: dict[str, Any]) -> bool:
        """Whether a message may have been stored. If it was edited before, that edit may have removed the mention."""
        return self._is_for_us(before) or ("edited" in before and self._is_by_person(before))

    def _message(self, item: dict[str, Any], suffix: str = "", **fields: Any) -> Message:
        shared = content.shared_messages(item)
        quoted_files = [file for one in shared for file in content.files(one)]
        for file in quoted_files:
            file.is_quoted = True
        message = Message(
            provider=self._provider,
            account_id=self._app,
            id=message_id(self._channel, item["ts"]) + suffix,
            sender=item["user"],
            sender_name=name_in(item),
            group=self._group,
            text=content.text(item, self._bot),
            attachments=content.files(item) + quoted_files,
            quoted="\n\n".join(map(content.shared_as_quote, shared)),
            quotes_other=any(one.get("author_id") != self._bot for one in shared),
            sent_at=float(item["ts"]),
            raw=self._event,
            **_place(self._channel, item),
            **fields,
        )
        if len(shared) == 1 and shared[0].get("channel_id") and shared[0].get("ts"):
            message.quoted_id = message_id(shared[0]["channel_id"], shared[0]["ts"])
        return message

    def _changed(self, item: dict[str, Any], before: dict[str, Any]) -> list[Message]:
        """Slack also reports a change when it previews a link or counts a reply. Only new content is an edit."""
        is_edit = _is_rewritten(item, before) if before else "edited" in item
        if not (is_edit and (self._is_for_us(item) or (before and self._was_for_us(before)))):
            return []
        edited_at = (item.get("edited") or self._event)["ts"]  # to the second, so the text tells two edits apart
        digest = zlib.crc32(f"{item.get('text')}{content.written(item)}".encode(errors="replace"))
        edit = self._message(item, f"#edit-{edited_at}-{digest}", edits=message_id(self._channel, item["ts"]))
        edit.sent_at = max(float(edited_at), float(self._event["ts"]))
        return [edit]

    def _deleted(self, ts: str, before: dict[str, Any]) -> list[Message]:
        if before and not self._was_for_us(before):
            return []
        id = message_id(self._channel, ts)
        recall = Message(
            provider=self._provider,
            account_id=self._app,
            id=f"{id}#recall",
            recalls=id,
            sender=before.get("user") or "",
            group=self._group,
            raw={name: value for name, value in self._event.items() if name != "previous_message"},
            **_place(self._channel, before),
        )
        return [recall]


def taps(provider: str, payload: dict[str, Any]) -> list[Message]:
    """A tap has no id of its own, so it is known by its message, its user and its time."""
    container, user = payload["container"], payload["user"]
    if "message_ts" not in container:  # in a dialog or on the app's home tab
        return []
    channel, ts = container.get("channel_id") or payload["channel"]["id"], container["message_ts"]
    thread_ts = container.get("thread_ts") or (payload.get("message") or {}).get("thread_ts")
    return [
        Message(
            provider=provider,
            account_id=payload["api_app_id"],
            id=f"{message_id(channel, ts)}#tap-{user['id']}-{action['action_ts']}",
            sender=user["id"],
            sender_name=plain_name(user.get("name"), user.get("username")),
            group=_is_group(channel),
            text=f"[button] {action.get('value') or action['action_id']}",
            choice=action.get("value") or action["action_id"],
            sent_at=float(action["action_ts"]),
            raw=payload,
            **_place(channel, {"ts": ts, "thread_ts": thread_ts}),
        )
        for action in payload["actions"]
    ]


def command(provider: str, payload: dict[str, Any]) -> Message:
    """A slash command, as the text that was typed. Slack gives it no date, and offers none in a thread."""
    return Message(
        provider=provider,
        account_id=payload["api_app_id"],
        id=f"command-{payload['trigger_id']}",
        sender=payload["user_id"],
        sender_name=plain_name(payload.get("user_name")),
        group=_is_group(payload["channel_id"]),
        text=f"{payload['command']} {mrkdwn.decoded(payload.get('text') or '').strip()}".strip(),
        raw=payload,
        **_place(payload["channel_id"], {}),
    )
