"""The soak's platform. It shows whatever it is sent, however often, so it hides nothing that is sent twice."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from typing import NamedTuple

from aiohttp import web

from .. import load


class Shown(NamedTuple):
    id: str
    chat: str | int  # a group's name, or a person's session
    text: str
    buttons: list


def address(group):
    return f"whatsapp/main:chat:{group}"


class WhatsApp:
    def __init__(self, cluster):
        self._cluster, self._tasks = cluster, set()
        self.written, self.counts = 0, Counter()  # `written` leaves out the numbered messages

    @property
    def is_busy(self):
        return bool(self._tasks)

    @asynccontextmanager
    async def serving(self, show):
        """Yields the settings of its account."""

        async def take(request):
            reply = await request.json()
            id, to = f"wamid.{reply['biz_opaque_callback_data']}", reply["to"]
            chat = to if reply["recipient_type"] == "group" else int(to.removeprefix("+1555"))
            if question := reply.get("interactive"):
                show(Shown(id, chat, question["body"]["text"], [one["reply"] for one in question["action"]["buttons"]]))
            else:
                show(Shown(id, chat, reply["text"]["body"], []))
            return web.json_response({"messages": [{"id": id}]})

        app = web.Application()
        app.router.add_post("/{path:.*}", take)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        secrets = {"app_secret": load.SECRET, "verify_token": "v", "access_token": "t", "phone_number_id": load.NUMBER}
        try:
            api_base = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield {**secrets, "allow_from": ["*"], "typing": False, "api_base": api_base}
        finally:
            await runner.cleanup()

    def meanwhile(self, work):
        """Let someone act beside the load. The soak does not end before they have finished."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def write(self, sender, text="", quoting="", group="", **content):
        """Deliver one person's message, and then deliver it again."""
        content = content or {"type": "text", "text": {"body": text}}
        content |= ({"context": {"id": quoting}} if quoting else {}) | ({"group_id": group} if group else {})
        self.written += 1
        await self.deliver(iter([load.webhook([sender], content=content)] * 2))

    async def deliver(self, requests):
        """Each until it is acknowledged, to whichever replica."""
        request = next(requests, None)
        while request:
            with suppress(OSError, EOFError):
                reader, writer = await asyncio.open_connection("127.0.0.1", self._cluster.any_port())
                with closing(writer):
                    for _ in range(200):
                        writer.write(request)
                        head = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 2)).lower()
                        if not head.startswith(b"http/1.1 200"):
                            break
                        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                        if not (request := next(requests, None)):
                            return
                    else:
                        continue
            self.counts["attempts that were not acknowledged"] += 1
            await asyncio.sleep(0.05)
