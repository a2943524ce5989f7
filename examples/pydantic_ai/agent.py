"""A pydantic-ai agent whose refunds need a yes.

The handler is entered again after each answer. A model that was asked again would word its call otherwise, and the yes
would not cover it. So each of its turns is stored by `run.read_named`, and the tool runs here, between them.
"""

import os
from functools import partial
from itertools import count

import aiohttp
from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelMessagesTypeAdapter

from gateway import AlreadyDone, Message, NotDone, Run, action_token

# The statuses with which the payment service says that it did nothing. After any other error it may have paid.
REFUSED = {400, 401, 402, 403, 404, 422, 429}

agent = Agent(os.environ.get("MODEL", "openai:gpt-5"), output_type=[str, DeferredToolRequests], defer_model_check=True)


@agent.tool_plain
def refund(order: str, reason: str) -> str:
    """Refund an order."""
    raise CallDeferred


async def handle(message: Message, run: Run) -> str:
    history, results = [], None
    for number in count():
        prompt = None if history else message.text
        turn = await run.read_named(f"model {number}", partial(model_turn, prompt, history, results))
        if not turn["calls"]:
            break
        history, results = turn["history"], {id: await try_refund(run, call) for id, call in turn["calls"].items()}
    return turn["text"]


async def model_turn(prompt: str | None, history: list, results: dict | None) -> dict:
    result = await agent.run(
        prompt,
        message_history=ModelMessagesTypeAdapter.validate_python(history),
        deferred_tool_results=DeferredToolResults(calls=results) if results else None,
    )
    if isinstance(result.output, str):
        return {"text": result.output, "calls": {}}
    calls = {call.tool_call_id: call.args_as_dict() for call in result.output.calls}
    return {"history": ModelMessagesTypeAdapter.dump_python(result.all_messages(), mode="json"), "calls": calls}


async def try_refund(run: Run, call: dict) -> str:
    decision = await run.decide(f"Refund order {call['order']}? Reason: {call['reason']}")
    if not decision.approved:
        return "The user said no." if decision.refused else "The user said neither yes nor no."
    try:
        return await run.once("refund", partial(pay_back, call), key=call["order"], scope="global")
    except NotDone as error:
        return f"Not refunded: {error}."
    except AlreadyDone:
        return "This order was already refunded, at someone else's request."


async def pay_back(call: dict) -> str:
    url, headers = os.environ["PAYMENTS_URL"], {"Idempotency-Key": action_token()}
    try:
        async with aiohttp.request("POST", url, json=call, headers=headers, allow_redirects=False) as response:
            if response.status in REFUSED:
                raise NotDone(f"the payment service refused it ({response.status})")
            response.raise_for_status()
            return f"Refunded: {(await response.json())['id']}"
    except aiohttp.ClientConnectorError as error:
        raise NotDone("the payment service cannot be reached") from error
