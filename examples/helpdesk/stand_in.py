"""A script that stands in for a model, so that the helpdesk runs without one. It only matches words."""

import json
import re
import uuid

from aiohttp import web

LABEL = "*(Scripted stand-in, not a model)*"
HELP = "I can show your `orders`, `refund` an order if you give its number, open a `ticket`, or call a `person`."
REASON = "I am asking for a full refund, because you are not happy with the order."

# The gateway's results are written for a model. Each pattern here has the customer's words for one.
WORDS = {
    r"Not done: the approver said no.*Their reason: \"(.*)\"": r"I am sorry, our manager has declined the refund: \1",
    r"Not done: the approver said no": "I am sorry, our manager has declined the refund.",
    r"Not done: the request for approval expired": "I am sorry, our manager did not answer in time. Please ask again.",
    r"Not called: this was already done.*result was:\n(.*)": r"That order has been refunded already. \1",
    r"Not called: the same call.*waiting for approval": "Our manager is still looking at that refund.",
    r"Withdrawn": "I have withdrawn your request.",
    r"Nothing was withdrawn": "I could not withdraw that. Write `person`, and a colleague will help.",
    r"(- A-.*)": r"Here are your orders:\n\n\1",
    r"(Refund R-.*)": r"Your money is on its way. \1",
    r"(Ticket T-.*)": r"\1 We will be in touch.",
}
SORRY = "I am sorry, I could not do that. Write `person`, and a colleague will help."


def for_customer(result: str) -> str:
    for pattern, words in WORDS.items():
        if found := re.match(pattern, result, re.DOTALL):
            return found.expand(words)
    return SORRY


def next_step(text: str, results: list[str]) -> str | tuple[str, dict]:
    """What to say, or the tool to call with its arguments. `results` are those of the calls for this text so far."""
    order = re.search(r"A-\d+", text.upper())
    if "refund" in text.lower() and order:
        if not results:
            return "list_orders", {}
        if len(results) > 1:
            return for_customer(results[-1])
        if price := re.search(rf"{order[0]}: .*?€(\d+)", results[0]):
            return "refund", {"order": order[0], "amount": int(price[1]), "reason": text}
        return f"{order[0]} is not among your orders. {for_customer(results[0])}"
    if results:
        return for_customer(results[-1])
    if re.search("forget|withdraw", text.lower()):
        return "withdraw_request", {}
    if re.search("person|human", text.lower()):
        return "call_person", {"reason": f"The customer wrote: {text}"}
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
