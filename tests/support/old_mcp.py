"""An MCP server by hand, which can answer what no SDK would."""

import json

from aiohttp import web

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "amount": {"default": 1}, "customer": {}}}


class OldServer:
    """Speaks MCP 2025-11-25, with a session and resumable streams. `trouble` is what its next calls meet."""

    def __init__(self):
        self.calls, self.trouble, self.resumes = [], [], True
        self.listings, self.result = 0, {"content": [{"type": "text", "text": "receipt 77"}]}
        self.pages = {None: {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("refund", "cancel")]}}

    async def handle(self, request):
        if request.method != "POST":
            if "Last-Event-ID" not in request.headers:
                return web.Response(status=405)
            return self.stream(f"id: 2\ndata: {json.dumps(self.answer)}") if self.resumes else web.Response(status=401)
        asked = await request.json()
        if "id" not in asked:
            return web.Response(status=202)
        self.listings += asked["method"] == "tools/list"
        result = {
            "ping": {},
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "old", "version": "1"},
            },
            "tools/list": self.pages.get(asked.get("params", {}).get("cursor"), self.pages[None]),
            "tools/call": {**self.result},
        }.get(asked["method"])
        if result is None:
            return web.Response(status=400)
        self.answer = {"jsonrpc": "2.0", "id": asked["id"], "result": result}
        if asked["method"] == "tools/call":
            trouble = self.trouble.pop(0) if self.trouble else None
            if trouble not in (401, 403):
                self.calls.append(asked["params"]["arguments"])
            if trouble == "error":
                result["isError"], trouble = True, None
            if trouble == "changed":
                changed = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
                return self.stream(f"data: {changed}\n\ndata: {json.dumps(self.answer)}")
            if trouble == "cut":
                return self.stream("id: 1\nretry: 1\ndata: ")
            if trouble:
                return web.Response(status=trouble, headers={"Location": "/mcp"})
        return web.json_response(self.answer, headers={"Mcp-Session-Id": "s"})

    def stream(self, event):
        return web.Response(text=f"{event}\n\n", content_type="text/event-stream")
