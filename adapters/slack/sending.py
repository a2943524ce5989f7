"""Texts, files, buttons and previews."""

import json
from typing import Any

from gateway import Choice, File, Never, Reply, Retry

from .api import Api
from .format import inert_label, to_mrkdwn
from .ids import USER_ID, channel_and_ts, message_id
from .quota import EditQuota

MAX_LABEL = 75
MAX_DECISION = 2000
RECENT_MESSAGES = 200  # among which a preview is looked for
_NO_PARSING = {"parse": "none", "link_names": False}  # or Slack would make mentions of bare names
_NO_UNFURLING = {"unfurl_links": False, "unfurl_media": False}  # a fetch would tell the link's host its URL


class Sending:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._quota = EditQuota()

    async def _post(self, reply: Reply, text: str, blocks: list[dict[str, Any]] | None = None) -> str:
        """With blocks, `text` shows only in notifications. The answer names the channel even if the route is a user."""
        body = {**reply.route, "text": text, **({"blocks": blocks} if blocks else {}), **_NO_PARSING, **_NO_UNFURLING}
        posted = await self._api.call_with_json("chat.postMessage", body)
        return message_id(posted.get("channel") or reply.route["channel"], posted["ts"])

    async def _update(self, id: str, text: str, blocks: list[dict[str, Any]]) -> None:
        channel, ts = channel_and_ts(id)
        body = {"channel": channel, "ts": ts, "text": text, "blocks": blocks, **_NO_PARSING}
        self._quota.spend()
        try:
            await self._api.call_with_json("chat.update", body)
        except Retry as error:
            self._quota.throttled(error.after)
            raise

    async def text(self, reply: Reply) -> str:
        return await self._post(reply, await to_mrkdwn(reply.text, reply.mentions))

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        """The handle holds the channel too, since a file cannot be shared with a user id."""
        channel = route["channel"]
        if USER_ID.fullmatch(channel):
            channel = (await self._api.call("conversations.open", users=channel))["channel"]["id"]
        return f"{channel} {await self._api.upload(file, inert_label(file.name))}"

    async def file(self, reply: Reply) -> None:
        assert reply.file
        channel, id = reply.handle.split()
        files = json.dumps([{"id": id, "title": inert_label(reply.file.name)}])
        thread = {"thread_ts": reply.route["thread_ts"]} if "thread_ts" in reply.route else {}
        await self._api.call("files.completeUploadExternal", files=files, channel_id=channel, **thread)

    async def buttons(self, reply: Reply) -> str:
        buttons = [*map(_button, reply.choices)]
        buttons[0]["style"] = "primary"
        text = await to_mrkdwn(reply.text, reply.mentions)
        return await self._post(reply, text, [_section(text), {"type": "actions", "elements": buttons}])

    async def decision(self, reply: Reply) -> None:
        """Replace the buttons with the decision. Who decided is shown by a mention, since only their id is known."""
        elements = [_label(reply.decision[:MAX_DECISION])]
        if USER_ID.fullmatch(reply.decided_by):
            elements.append(_mrkdwn(f"<@{reply.decided_by}>"))
        text = await to_mrkdwn(reply.text, [])
        await self._update(reply.platform_id, text, [_section(text), {"type": "context", "elements": elements}])

    async def open_preview(self, reply: Reply) -> str:
        return await self._post(reply, "…", [{**_section("…"), "block_id": reply.handle}])

    async def update_preview(self, reply: Reply) -> None:
        """An edit can be skipped, since the next holds the whole text."""
        text = await to_mrkdwn(reply.text, [])
        id = reply.platform_id or await self._find_preview(reply)
        if self._quota.has_room_for_preview():
            await self._update(id, text, [])

    async def finish_preview(self, reply: Reply) -> None:
        id = reply.platform_id or await self._find_preview(reply)
        await self._update(id, await to_mrkdwn(reply.text, []), [])

    async def _find_preview(self, reply: Reply) -> str:
        """If Slack's answer to `open_preview` was lost, the message is known only by the id of its block."""
        channel, thread = reply.route["channel"], reply.route.get("thread_ts")
        method, where = ("conversations.replies", {"ts": thread}) if thread else ("conversations.history", {})
        for item in (await self._api.call(method, channel=channel, limit=RECENT_MESSAGES, **where))["messages"]:
            if any(block.get("block_id") == reply.handle for block in item.get("blocks") or ()):
                return message_id(channel, item["ts"])
        raise Never("the preview is not in the chat")


def _mrkdwn(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # a block makes mentions of bare names unless verbatim


def _label(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": inert_label(text), "emoji": False}


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _mrkdwn(text), "expand": True}  # or a long question folds above its buttons


def _button(choice: Choice) -> dict[str, Any]:
    label = _label(choice.label)
    if len(label["text"]) > MAX_LABEL:  # nobody should tap a choice that is cut short
        raise Never(f"a choice is longer than the {MAX_LABEL} characters of a button")
    return {"type": "button", "text": label, "action_id": choice.id, "value": choice.id}
