"""A client of the `mcp` channel that speaks plain JSON-RPC, as the older revisions of MCP have it."""

import itertools

TOKEN = "mcp-s3cret"
_ids = itertools.count(1)


class Answer(dict):
    """A call's result."""

    @property
    def text(self):
        return "\n".join(part.get("text", "") for part in self["content"])

    @property
    def call(self):
        return self["_meta"]["once-gateway/call"]

    @property
    def state(self):
        return self.call["state"]


def with_account(server, upstream, **settings):
    """Give a configured gateway the account `mcp/coder`, in front of this server."""
    server.config["channels"]["mcp"] = {"coder": {"token": TOKEN, "servers": {"shop": upstream}, **settings}}
    return server


def post(server, body, sender=None, **headers):
    headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json, text/event-stream", **headers}
    headers |= {"Content-Type": "application/json"} | ({} if sender is None else {"X-Sender": sender})
    content = {"data": body} if isinstance(body, bytes) else {"json": {"jsonrpc": "2.0", **body}}
    return server.http.post(f"{server.url}/mcp/coder", headers=headers, **content)


async def ask(server, method, params, sender=None, id=None):
    async with post(server, {"id": id or next(_ids), "method": method, "params": params}, sender) as response:
        return await response.json()


async def call(server, tool, sender=None, id=None, **arguments):
    return Answer((await ask(server, "tools/call", {"name": tool, "arguments": arguments}, sender, id))["result"])
