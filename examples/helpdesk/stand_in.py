"""A script that stands in for a model, so that the helpdesk runs without one. It only matches words."""

import json
import re
import uuid

from aiohttp import web

LABEL = "*(Scripted stand-in, not a model)*"
RESULT = "A model would put this in its own words:\n\n"
HELP = "Write `orders`, `ticket` and your problem, `refund` and an order's number, or `forget it`."
REASON = "I am asking for a full refund, because you are not happy with the order."


def next_step(text: str, results: list[str]) -> str | tuple[str, dict]:
    """What to say, or the tool to call with its arguments. `results` are those of the calls for this text so far."""
    order = re.search(r"A-\d+", text.upper())
    if "refund" in text.lower() and order:
        if not results:
            return "list_orders", {}
        if len(results) > 1:
            return RESULT + results[-1]
        if price := re.search(rf"{order[0]}: .*?€(\d+)", results[0]):
            return "refund", {"order": order[0], "amount": int(price[1]), "reason": text}
        return f"{order[0]} is not among your orders:\n\n{results[0]}"
    if results:
        return RESULT + results[-1]
    if re.search("forget|withdraw", text.lower()):
        return "withdraw_request", {}
    if "ticket" in text.lower():
        return "open_ticket", {"problem": text}
    return ("list_orders", {}) if re.search("order|refund", text.lower()) else HELP


async def complete(request: web.Request) -> web.Response:
    body = await request.json()
    messages = body["messages"]
    latest = max(number for number, message in enumerate(messages) if message["role"] == "user")
    results = [message["content"] for message in messages[latest:] if message["role"] == "tool"]
    step = next_step(messages[latest]["content"], results)
    if isinstance(step, str):
        message, finish = {"content": f"{LABEL}\n\n{step}"}, "stop"
    else:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        message = {"tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}]}
        message["content"] = f"{LABEL} {REASON}" if step[0] == "refund" else None
        finish = "tool_calls"
    return web.json_response({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}]})


async def start() -> str:
    """Serve chat completions on a free port until the process ends, and return the base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
