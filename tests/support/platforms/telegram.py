import asyncio
import itertools
import json
import re
import time
import zlib
from contextlib import suppress

from aiohttp import web

from .base import HANG_UP, Delivery, Platform, Shown, ids

TOKEN = "4242:tg-s3cret"
BOT = {"id": 4242, "is_bot": True, "first_name": "Once", "username": "once_bot"}
FILE_METHODS = ("sendPhoto", "sendDocument", "sendVideo", "sendAnimation", "sendAudio", "sendVoice")


def number(name):
    """Telegram's ids are numbers. A test may use names."""
    return name if isinstance(name, int) else int(name) if name.isdigit() else 1 + zlib.crc32(name.encode())


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, entity):
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def entities_in(text):
    """The mentions and commands that Telegram finds by itself."""
    return [
        {
            "type": "mention" if found[0][0] == "@" else "bot_command",
            "offset": units(text[: found.start()]),
            "length": units(found[0]),
        }
        for found in re.finditer(r"(?<!\w)@\w{4,32}|(?<![\w/])/\w+(@\w+)?", text, re.ASCII)
    ]


def notified(text, entities):
    """Whom a message mentions: by an entity, by a link, or by a username outside code."""
    code = [range(e["offset"], e["offset"] + e["length"]) for e in entities if e["type"] in ("code", "pre")]
    found = [e for e in entities_in(text) if e["type"] == "mention" and not any(e["offset"] in span for span in code)]
    links = [e["url"] for e in entities if e.get("url", "").lower().startswith("tg:")]
    return [*(e["user"]["id"] for e in entities if "user" in e), *links, *(covered(text, e) for e in found)]


def refusal(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description}
    return code, body | ({"parameters": parameters} if parameters else {})


class Refused(Exception):
    pass


class Telegram(Platform):
    """`pending` holds the updates that no offset has confirmed. In a direct chat, the sender is the chat."""

    name = "telegram"

    def __init__(self):
        super().__init__()
        self.pending, self.webhook, self.conflicts = [], "", 0
        self.update_ids, self._sent_ids = itertools.count(700_000), {}
        self._poll, self._channel_inboxes = None, set()

    def settings(self):
        return {"bot_token": TOKEN, "secret_token": "hook-s3cret", "allow_from": ["*"], "api_base": self.origin}

    def user(self, name):
        return {"id": number(name), "is_bot": False, "first_name": str(name).title(), "username": f"{name}_tg"}

    def item(self, text, id=1, chat="chat1", sender="ada", at=None, group=False, **extra):
        where = {"id": -number(chat), "type": "supergroup"} if group else {"id": number(chat), "type": "private"}
        item = {"message_id": number(id), "from": self.user(sender if group else chat), "chat": where}
        words, marks = ("caption", "caption_entities") if {"photo", "document"} & {*extra} else ("text", "entities")
        item |= {"date": int(at or time.time()), words: text or None, marks: entities_in(text) or None, **extra}
        return {name: value for name, value in item.items() if value is not None}

    def to_channel(self, text, sender, **extra):
        """A subscriber's direct message to a channel. All of them come in one chat."""
        self._channel_inboxes.add(-900)
        item = self.item(text, next(ids), sender=sender, group=True, **extra)
        item["chat"] = {"id": -900, "type": "supergroup", "is_direct_messages": True}
        item["direct_messages_topic"] = {"topic_id": number(sender), "user": self.user(sender)}
        return self.sign(self.update(message=item))

    def update(self, **content):
        return {"update_id": next(self.update_ids), **content}

    def event(self, text, id, chat, sender, at, group, **extra):
        return self.update(message=self.item(text, id, chat, sender, at, group, **extra))

    def sign(self, event):
        return Delivery(self.path, json.dumps(event).encode(), {"X-Telegram-Bot-Api-Secret-Token": "hook-s3cret"})

    def edit(self, id, text, **fields):
        return self.sign(self.update(edited_message=self.item(text, id, edit_date=int(time.time()), **fields)))

    def photo(self, name):
        return [
            {"file_id": id, "file_unique_id": id, "width": size, "height": size}
            for id, size in ((f"small-{name}", 90), (name, 800))
        ]

    def as_item(self, shown):
        """One of the bot's own messages, as a tap or a quote carries it."""
        chat = {"id": shown.to, "type": "private" if shown.to > 0 else "supergroup"}
        topic = {"message_thread_id": shown.topic, "is_topic_message": True} if getattr(shown, "topic", 0) else {}
        if getattr(shown, "subscriber", None):
            topic = {"direct_messages_topic": {"topic_id": shown.subscriber}}
        return {"message_id": shown.id[1], "from": BOT, "chat": chat, "date": int(time.time()), "text": shown, **topic}

    def tap(self, shown, label, *, id=None, sender="ada"):
        who = self.user(shown.to if shown.to > 0 else sender)
        query = {"id": id or str(next(ids)), "from": who, "chat_instance": "1", "data": shown.buttons[label]}
        return self.sign(self.update(callback_query={**query, "message": self.as_item(shown)}))

    def address(self, chat="chat1"):
        return f"telegram/main:user:{number(chat)}"

    def offer(self, delivery):
        """Queue its update for whoever polls."""
        self.pending.append(json.loads(delivery.body))
        self._end_poll(conflict=False)
        return delivery

    def _end_poll(self, conflict):
        if self._poll and not self._poll.done():
            self.conflicts += conflict
            self._poll.set_result(conflict)

    def routes(self):
        return [web.post("/bot{token}/{method}", self.call), web.get("/file/bot{token}/files/{id}", self.content)]

    async def call(self, request):
        method = request.match_info["method"]
        if method in FILE_METHODS:
            form = await request.post()
            body = {name: json.loads(value) if isinstance(value, str) else value for name, value in form.items()}
        else:
            body = await request.json()
        try:
            if request.match_info["token"] != TOKEN:
                raise Refused(*refusal(401, "Unauthorized"))
            self.calls[method].append(body)
            is_send = method == "sendMessage" or method in FILE_METHODS
            result = await (self.send(request, method, body) if is_send else getattr(self, method)(body))
        except Refused as refused:
            return web.json_response(refused.args[1], status=refused.args[0])
        return web.json_response({"ok": True, "result": result})

    def read(self, body):
        text, entities = body["text"], body.get("entities", [])
        rows = body.get("reply_markup", {}).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        for is_wrong, description in (
            (not text.strip(), "message text is empty"),
            (units(text) > 4096, "message is too long"),
            (any(e["offset"] + e["length"] > units(text) for e in entities), "entity ends after the end of the text"),
            (any(len(data.encode()) > 64 for data in buttons.values()), "BUTTON_DATA_INVALID"),
        ):
            if is_wrong:
                raise Refused(*refusal(400, f"Bad Request: {description}"))
        return Shown(text).but(buttons=buttons, entities=entities[:100], notified=notified(text, entities[:100]))

    async def send(self, request, method, body):
        if file := body.get(method.removeprefix("send").lower()):
            shown = Shown(f"[{file.filename}]").but(data=file.file.read())
        else:
            shown = self.read(body)
        self.sends.append({"method": method, **body})
        if isinstance(step := self.script.pop(0) if self.script else None, tuple):
            raise Refused(*step)
        chat, shown = body["chat_id"], shown.but(subscriber=body.get("direct_messages_topic_id"))
        if chat in self._channel_inboxes and not shown.subscriber:
            raise Refused(*refusal(400, "Bad Request: channel direct messages topic must be specified"))
        id = self._sent_ids[chat] = self._sent_ids.get(chat, 9000) + 1  # each chat counts for itself
        self.shown.append(shown := shown.but(id=(chat, id), to=chat, topic=body.get("message_thread_id")))
        if step == HANG_UP:
            request.transport.abort()
        return self.as_item(shown)

    async def editMessageText(self, body):
        id, new = (body["chat_id"], body["message_id"]), self.read(body)
        if any(shown.id == id and (shown, shown.buttons) == (new, new.buttons) for shown in self.shown):
            raise Refused(*refusal(400, "Bad Request: message is not modified: specified new message content and…"))
        self.redraw(id, new, **vars(new))
        return True

    async def getUpdates(self, body):
        if self.webhook:
            raise Refused(*refusal(409, "Conflict: can't use getUpdates method while webhook is active"))
        self._end_poll(conflict=True)
        self.pending[:] = [update for update in self.pending if update["update_id"] >= body.get("offset", 0)]
        if not self.pending and body.get("timeout"):
            self._poll = asyncio.get_running_loop().create_future()
            with suppress(TimeoutError):
                if await asyncio.wait_for(self._poll, body["timeout"]):
                    raise Refused(*refusal(409, "Conflict: terminated by other getUpdates request"))
        return self.pending[: body.get("limit", 100)]

    async def getMe(self, body):
        return {**BOT, "can_read_all_group_messages": True}

    async def getWebhookInfo(self, body):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": len(self.pending)}

    async def getChatMember(self, body):
        return {"status": "member", "user": {"id": body["user_id"], "is_bot": False, "first_name": "Bo @admin"}}

    async def getFile(self, body):
        if len(self.files[body["file_id"]]) > 20 * 2**20:
            raise Refused(*refusal(400, "Bad Request: file is too big"))
        return {"file_id": body["file_id"], "file_unique_id": "u", "file_path": f"files/{body['file_id']}"}

    async def answerCallbackQuery(self, body):
        return True

    async def sendChatAction(self, body):
        return True

    async def content(self, request):
        is_known = request.match_info["token"] == TOKEN
        return web.Response(body=self.files[request.match_info["id"]]) if is_known else web.Response(status=404)
