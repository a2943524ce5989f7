import hashlib
import hmac
import json
import re
import time
import uuid
from urllib.parse import urlencode

from aiohttp import web

from ..sockets import SocketServer
from .base import Delivery, Platform, Shown, ids

BOT, APP = "UBOT", "A1"


def ok(**fields):
    return web.json_response({"ok": True, **fields})


def error(code):
    return web.json_response({"ok": False, "error": code})


def notified_by(text, parses_names):
    bare = re.findall(r"(?<!\w)@(here|channel|everyone)\b", text) if parses_names else []
    return re.findall(r"<[@!]([^<>|]+)", text) + bare


class Slack(Platform):
    """A test's `chat`, `sender` and `id` become ids of Slack's own form: DCHAT1 or CCHAT1, UADA, and a `ts`."""

    name = "slack"

    def __init__(self):
        super().__init__()
        self.socket = SlackSocket(self)
        self.timestamps, self.notified = {}, []
        self.history, self.file_info = [], {}  # what the API can be asked for; `files` holds the bytes
        self.names, self.redirects = {}, {}  # by a user's id and a file's; `names` is None without the scope users:read
        self.page_size = 1000

    def settings(self):
        secrets = {"bot_token": "xoxb-s3cret", "signing_secret": "sign-s3cret", "app_token": "xapp-s3cret"}
        return {**secrets, "api_base": self.origin}

    def channel(self, chat="chat1", group=False):
        return f"{'C' if group else 'D'}{chat.upper()}"

    def address(self, chat="chat1"):
        return f"slack/main:chat:{self.channel(chat)}"

    def ts(self, id=None, at=None):
        """The same for each delivery of one id."""
        return self.timestamps.setdefault(id or next(ids), f"{at or time.time():.6f}")

    # What Slack delivers

    def event(self, text, id=None, chat="chat1", sender="ada", at=None, group=False, type="message", **extra):
        ts = self.ts(id, at)
        event = {"type": type, "user": f"U{sender.upper()}", "text": f"<@{BOT}> {text}" if group else text, "ts": ts}
        event |= {"channel": self.channel(chat, group), "event_ts": ts}
        if type == "message":
            event["channel_type"] = "channel" if group else "im"
            event |= {"subtype": "file_share"} if "files" in extra else {}
        return self.envelope(event | extra)

    def envelope(self, event):
        return {
            "type": "event_callback",
            "token": "legacy-s3cret",
            "team_id": "T1",
            "api_app_id": APP,
            "event_id": f"Ev{next(ids)}",
            "event_time": int(time.time()),
            "authorizations": [{"team_id": "T1", "user_id": BOT, "is_bot": True}],
            "event": event,
        }

    def change_event(self, before, subtype="message_changed", **changes):
        """`before` is the envelope of the message as it was."""
        where = {name: before["event"][name] for name in ("channel", "channel_type")}
        previous = {name: value for name, value in before["event"].items() if name not in (*where, "event_ts")}
        what = {"deleted_ts": previous["ts"]} if subtype == "message_deleted" else {"message": previous | changes}
        ts = self.ts()
        event = {"type": "message", "subtype": subtype, "hidden": True, "ts": ts, "event_ts": ts}
        return self.envelope({**event, **where, **what, "previous_message": previous})

    def edit_event(self, before, text):
        edited = {"user": before["event"]["user"], "ts": f"{int(time.time())}.000000"}
        return self.change_event(before, text=text, edited=edited)

    def tap_event(self, shown, label, *, id=None, sender="ada", **_):
        message = {"ts": shown.id, "user": BOT, "bot_id": "B1", **({"thread_ts": shown.thread} if shown.thread else {})}
        return {
            "type": "block_actions",
            "token": "legacy-s3cret",
            "response_url": "https://hooks.slack.com/actions/T1/1/s3cret",
            "api_app_id": APP,
            "team": {"id": "T1"},
            "user": {"id": f"U{sender.upper()}", "username": sender, "team_id": "T1"},
            "container": {"type": "message", "message_ts": shown.id, "channel_id": shown.to},
            "channel": {"id": shown.to},
            "message": message,
            "actions": [{**shown.buttons[label], "action_ts": self.ts(id)}],
        }

    def tap(self, shown, label, **fields):
        return self.sign_form(payload=json.dumps(self.tap_event(shown, label, **fields)))

    def command_event(self, command, text=""):
        secrets = {"token": "legacy-s3cret", "response_url": "https://hooks.slack.com/commands/T1/1/s3cret"}
        where = {"api_app_id": APP, "team_id": "T1", "channel_id": self.channel(), "user_id": "UADA"}
        return {**secrets, **where, "command": command, "text": text, "trigger_id": f"{next(ids)}.7.ab"}

    def sign_form(self, **fields):
        return self.sign(urlencode(fields).encode(), content_type="application/x-www-form-urlencoded")

    def sign(self, event, at=None, secret="sign-s3cret", content_type="application/json"):
        body, stamp = event if isinstance(event, bytes) else json.dumps(event).encode(), str(int(at or time.time()))
        digest = hmac.new(secret.encode(), b"v0:%b:%b" % (stamp.encode(), body), hashlib.sha256).hexdigest()
        headers = {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={digest}"}
        return Delivery(self.path, body, {**headers, "Content-Type": content_type})

    # What Slack is asked

    def routes(self):
        return [
            web.post("/api/apps.connections.open", self.socket.open),
            web.post("/api/{method}", self.api),
            web.post("/upload/v1/{id}", self.take_bytes),
            web.get("/files-pri/{id}", self.serve_file),
        ]

    async def api(self, request):
        if request.headers.get("Authorization") != "Bearer xoxb-s3cret":
            return error("invalid_auth")
        method, fields = request.match_info["method"], {**request.query, **await request.post()}
        if request.content_type == "application/json" and method.startswith("chat."):
            fields = await request.json()
        self.calls[method].append(fields)
        return await getattr(self, method.replace(".", "_"))(request, fields)

    async def auth_test(self, request, fields):
        return ok(user_id=BOT, bot_id="B1", team_id="T1")

    async def reactions_add(self, request, fields):
        return ok()

    reactions_remove = reactions_add

    async def conversations_open(self, request, fields):
        return ok(channel={"id": f"D{fields['users'][1:]}"})

    async def conversations_history(self, request, fields):
        return ok(messages=[item for item in self.history[::-1] if not item.get("thread_ts")])

    async def conversations_replies(self, request, fields):
        thread = [item for item in self.history if fields["ts"] in (item["ts"], item.get("thread_ts"))]
        if not thread:
            return error("thread_not_found")
        start = int(fields.get("cursor") or 0)
        end = start + min(int(fields.get("limit", 1000)), self.page_size)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(thread) else {}
        return ok(messages=thread[start:end], has_more=bool(more), **more)

    async def users_info(self, request, fields):
        if self.names is None:
            return web.json_response({"ok": False, "error": "missing_scope", "needed": "users:read"})
        if (name := self.names.get(fields["user"])) is None:
            return error("user_not_found")
        return ok(user={"id": fields["user"], "profile": {"display_name": "", "real_name": name}})

    def read(self, body):
        """What a message shows and whom it notifies, or None if Slack would refuse its blocks."""
        text, buttons, decision = body["text"], {}, ""
        people = notified_by(text, body.get("link_names") or body.get("parse") == "full")
        for block in body.get("blocks", ()):
            if block["type"] == "section":
                text = block["text"]["text"]
                people += notified_by(text, not block["text"].get("verbatim"))
            elif block["type"] == "actions":
                buttons = {button["text"]["text"]: button for button in block["elements"]}
            else:
                decision = " ".join(element["text"] for element in block["elements"])
        if body.get("blocks") and (not 0 < len(text) <= 3000 or any(len(label) > 75 for label in buttons)):
            return None
        return Shown(text).but(buttons=buttons, decision=decision, people=[*dict.fromkeys(people)])

    async def chat_postMessage(self, request, body):
        if (shown := self.read(body)) is None:
            return error("invalid_blocks")
        channel, ts = re.sub("^[UW]", "D", body["channel"]), self.ts()
        self.notified += shown.people
        self.history.append({**body, "ts": ts, "user": BOT, "bot_id": "B1"})
        success = {"ok": True, "channel": channel, "ts": ts}
        return await self.respond(request, shown, success, id=ts, to=channel, thread=body.get("thread_ts", ""))

    async def chat_update(self, request, body):
        if (body["channel"], body["ts"]) not in [(shown.to, shown.id) for shown in self.shown]:
            return error("message_not_found")
        if (shown := self.read(body)) is None or len(body["text"].encode()) > 4000:
            return error("msg_too_long")
        self.notified += shown.people
        self.frames.append(shown)
        self.redraw(body["ts"], shown, buttons=shown.buttons, decision=shown.decision)
        return ok()

    async def files_getUploadURLExternal(self, request, fields):
        self.uploads[id := f"F{next(ids)}"] = Shown(f"[{fields['filename']}]").but(size=int(fields["length"]))
        return ok(file_id=id, upload_url=f"{self.origin}/upload/v1/{id}")

    async def take_bytes(self, request):
        self.uploads[request.match_info["id"]].data = await request.read()
        return web.Response(text="OK")

    async def files_completeUploadExternal(self, request, fields):
        (file,) = json.loads(fields["files"])
        upload = self.uploads.pop(file["id"], None)  # an upload can be completed once
        if upload is None or len(upload.data or b"") != upload.size:
            return error("file_not_found")
        if fields["channel_id"][0] not in "CDG":
            return error("invalid_arguments")
        self.notified += notified_by(f"{upload} {file['title']}", True)
        self.shown.append(upload.but(id=self.ts(), to=fields["channel_id"], thread=fields.get("thread_ts", "")))
        return ok(files=[file])

    async def files_info(self, request, fields):
        return ok(file=self.file_info[fields["file"]]) if fields["file"] in self.file_info else error("file_not_found")

    async def serve_file(self, request):
        if location := self.redirects.get(request.match_info["id"]):
            return web.Response(status=302, headers={"Location": location})
        data = self.files.get(request.match_info["id"])
        if data is None or request.headers.get("Authorization") != "Bearer xoxb-s3cret":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=data)


class SlackSocket(SocketServer):
    def routes(self):
        return [web.get("/link/", self.connect)]

    async def open(self, request):
        if request.headers.get("Authorization") != "Bearer xapp-s3cret":
            return error("invalid_auth")
        return ok(url=f"ws{self.platform.origin[4:]}/link/?{urlencode({'ticket': self.ticket()})}")

    async def connect(self, request):
        return await self.accept(request, request.query["ticket"])

    async def greet(self, socket):
        await socket.send_json({"type": "hello", "num_connections": 1})

    async def heard(self, socket, data):
        self.acks.put_nowait(json.loads(data))

    async def push(self, payload, kind="events_api", socket=-1):
        envelope = {"envelope_id": (id := str(uuid.uuid4())), "type": kind, "payload": payload, "retry_attempt": 0}
        await self.sockets[socket].send_json(envelope)
        return id

    async def deliver(self, payload, kind="events_api", socket=-1):
        id = await self.push(payload, kind, socket)
        assert await self.ack() == {"envelope_id": id}
