import asyncio
import base64
import hashlib
import json
import os
import re
import time

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .base import Delivery, Platform, Shown


class Feishu(Platform):
    name = "feishu"
    BOT = {"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Assistant"}

    def __init__(self):
        super().__init__()
        self.uuids, self.cards, self.bot_info_works = {}, {}, True
        self.stored, self.fetches = {}, asyncio.Event()
        self.fetches.set()
        self.names, self.topics = None, None  # by id; None while the app lacks the permission
        self.notified = []  # an edit is taken to notify nobody

    def settings(self):
        secrets = {"app_secret": "lark-s3cret", "verification_token": "token-s3cret", "encrypt_key": "key-s3cret"}
        return {"app_id": "cli_a1", **secrets, "api_base": self.origin}

    def event(self, text, id, chat, sender, at, group, sender_type="user", **extra):
        message = {
            "message_id": id,
            "chat_id": chat,
            "chat_type": "group" if group else "p2p",
            "create_time": str(int(at * 1000)),
            "message_type": "text",
            "content": json.dumps({"text": f"@_user_1 {text}" if group else text}),
            **({"mentions": [self.BOT]} if group else {}),
            **extra,
        }
        sender = {"sender_id": {"open_id": f"ou_{sender}", "union_id": f"on_{sender}"}, "sender_type": sender_type}
        return self.envelope("im.message.receive_v1", {"sender": sender, "message": message})

    def recall(self, id):
        body = {"message_id": id, "chat_id": "chat1", "recall_time": "1790000004000", "recall_type": "message_owner"}
        return self.sign(self.envelope("im.message.recalled_v1", body))

    def edit(self, id, text):
        event = self.event(text, id, "chat1", "ada", time.time(), False)
        return self.sign(self.envelope("im.message.updated_v1", event["event"]))

    def envelope(self, kind, body):
        header = {"event_id": os.urandom(8).hex(), "event_type": kind, "token": "token-s3cret", "app_id": "cli_a1"}
        return {"schema": "2.0", "header": header, "event": body}

    def encrypt(self, event):
        plain, iv = json.dumps(event).encode(), os.urandom(16)
        padding = 16 - len(plain) % 16
        encryptor = Cipher(algorithms.AES(hashlib.sha256(b"key-s3cret").digest()), modes.CBC(iv)).encryptor()
        data = iv + encryptor.update(plain + bytes([padding]) * padding) + encryptor.finalize()
        return json.dumps({"encrypt": base64.b64encode(data).decode()}).encode()

    def sign(self, event):
        body = event if isinstance(event, bytes) else self.encrypt(event)
        stamp, nonce = str(int(time.time())), os.urandom(4).hex()
        signature = hashlib.sha256(f"{stamp}{nonce}key-s3cret".encode() + body).hexdigest()
        headers = {"X-Lark-Request-Timestamp": stamp, "X-Lark-Request-Nonce": nonce, "X-Lark-Signature": signature}
        return Delivery(self.path, body, headers)

    def routes(self):
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self.token),
            web.route("*", "/open-apis/{call:.+}", self.api),
        ]

    async def token(self, request):
        if await request.json() != {"app_id": "cli_a1", "app_secret": "lark-s3cret"}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        return web.json_response({"code": 0, "tenant_access_token": await self.issue_token(), "expire": 7200})

    async def api(self, request):
        if not self.is_current(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return web.json_response({"code": 99991663, "msg": "invalid token"}, status=400)
        if request.path == "/open-apis/bot/v3/info":
            return (
                web.json_response({"code": 0, "bot": {"open_id": "ou_bot"}}, status=200)
                if self.bot_info_works
                else web.Response(status=502)
            )
        if "/resources/" in request.path:
            return web.Response(body=self.files[f"{request.query['type']} {request.path.rpartition('/')[2]}"])
        if "/reactions" in request.path:
            self.calls["typing"].append(f"{request.method} {request.path}")
            return web.json_response({"code": 0, "data": {"reaction_id": "r1"}})
        if request.path == "/open-apis/contact/v3/users/basic_batch":
            return self.users((await request.json())["user_ids"])
        if request.method == "GET" and request.path == "/open-apis/im/v1/messages":
            return self.topic(request.query)
        if request.method == "GET":
            await self.fetches.wait()
            items = self.stored.get(request.path.rpartition("/")[2])
            items = items and [self.as_fetched(item, request.query) for item in items]
            return web.json_response(
                {"code": 0, "data": {"items": items}} if items else {"code": 230050}, status=200 if items else 400
            )
        if request.path.endswith(("/images", "/files")):
            kind = request.path.rpartition("/")[2][:-1]
            key, form = await self.take_upload(request, kind)
            self.uploads[key].kind = {"opus": "audio", "mp4": "media"}.get(form.get("file_type"), kind)
            return web.json_response({"code": 0, "data": {f"{kind}_key": key}})
        body = await request.json()
        if "/cardkit/" in request.path:
            return self.cardkit(request.path.split("/")[5:], body)
        content = json.loads(body["content"])
        if request.method == "PATCH":
            text, decision = (element["content"] for element in content["body"]["elements"])
            self.redraw(request.path.rpartition("/")[2], text, buttons={}, decision=decision)
            return web.json_response({"code": 0})
        if len(await request.read()) > (150_000 if body["msg_type"] == "text" else 30_000) or len(body["uuid"]) > 50:
            return web.json_response({"code": 230025, "msg": "too long"}, status=400)
        new, id = body["uuid"] not in self.uuids, self.uuids.get(body["uuid"], f"om_out{len(self.sends)}")
        if not (self.script and isinstance(self.script[0], tuple)):
            self.uuids[body["uuid"]] = id
        shown, success = self.read(body["msg_type"], content, id), {"code": 0, "data": {"message_id": id}}
        if new and isinstance(shown, str):
            tag = r"<at id=([\w-]+)>" if body["msg_type"] == "interactive" else r'<at user_id="([\w-]+)">'
            self.notified += re.findall(tag, shown)
        return await self.respond(request, shown, success, show=new, id=id, to=body.get("receive_id", ""))

    def users(self, ids):
        self.calls["names"].append(ids)
        if self.names is None:
            return web.json_response({"code": 99991672, "msg": "Access denied"}, status=400)
        users = [{"user_id": id, "name": self.names[id]} for id in ids if id in self.names]
        return web.json_response({"code": 0, "data": {"users": users}})

    def topic(self, query):
        self.calls["topics"].append(query["container_id"])
        if self.topics is None:
            return web.json_response({"code": 230027, "msg": "Lack of necessary permissions"}, status=400)
        start, size = int(query.get("page_token", 0)), int(query.get("page_size", 20))
        if query["container_id_type"] != "thread" or size > 50 or query["container_id"] not in self.topics:
            return web.json_response({"code": 230001, "msg": "invalid parameter"}, status=400)
        items = self.topics[query["container_id"]][:: -1 if query.get("sort_type") == "ByCreateTimeDesc" else 1]
        page = [self.as_fetched(item, query) for item in items[start : start + size]]
        more = {"has_more": start + size < len(items), "page_token": str(start + size)}
        return web.json_response({"code": 0, "data": {"items": page, **more}})

    def as_fetched(self, item, query):
        if query.get("with_sender_name") != "true":
            item = item | {"sender": {"id": item.get("sender", {}).get("id")}}
        if item["msg_type"] == "interactive" and query.get("card_msg_content_type") != "user_card_content":
            notice = {"elements": [[{"tag": "text", "text": "请升级至最新版本客户端，以查看内容"}]]}
            item = item | {"body": {"content": json.dumps(notice)}}
        return item

    def read(self, kind, content, id):
        if kind in ("text", "post"):
            return content["text"] if kind == "text" else content["zh_cn"]["content"][0][0]["text"]
        if kind != "interactive":
            upload = self.uploads[content["image_key" if kind == "image" else "file_key"]]
            assert upload.kind == kind
            return upload
        if content.get("type") == "card":
            card = self.cards[content["data"]["card_id"]]
            card["message"] = id
            return Shown(card["text"]).but(spinning=card["spinning"])
        text, *buttons = content["body"]["elements"]
        return Shown(text["content"]).but(buttons={b["text"]["content"]: b["behaviors"][0]["value"] for b in buttons})

    def cardkit(self, path, body):
        def state(card):
            return {"text": card["body"]["elements"][0]["content"], "spinning": card["config"]["streaming_mode"]}

        if not path:
            self.cards[id := str(7400 + len(self.cards))] = {"sequence": 0, **state(json.loads(body["data"]))}
            return web.json_response({"code": 0, "data": {"card_id": id}})
        card = self.cards[path[0]]
        if not card["sequence"] < body["sequence"] < 2**31:
            return web.json_response({"code": 300317, "msg": "sequence too low"}, status=400)
        if "content" in body and not card["spinning"]:
            return web.json_response({"code": 300309, "msg": "streaming is off"}, status=400)
        card["sequence"] = body["sequence"]
        if "content" in body:
            self.frames.append(body["content"])
            card["text"] = body["content"]
        elif "settings" in body:
            card["spinning"] = json.loads(body["settings"])["config"]["streaming_mode"]
        else:
            card |= state(json.loads(body["card"]["data"]))
        if card.get("message") in [shown.id for shown in self.shown]:
            self.redraw(card["message"], card["text"], spinning=card["spinning"])
        return web.json_response({"code": 0})

    def tap_event(self, shown, label, *, id=None, chat="chat1", sender="ada", group=False):
        body = {
            "operator": {"open_id": f"ou_{sender}", "union_id": f"on_{sender}"},
            "token": "c-s3cret",
            "action": {"tag": "button", "value": shown.buttons[label]},
            "context": {"open_message_id": shown.id, "open_chat_id": chat},
        }
        event = self.envelope("card.action.trigger", body)
        event["header"] |= {"create_time": str(int(time.time() * 1e6)), **({"event_id": id} if id else {})}
        return event

    def tap(self, shown, label, **fields):
        return self.sign(self.tap_event(shown, label, **fields))

    def address(self, chat="chat1"):
        return f"feishu/main:chat:{chat}"
