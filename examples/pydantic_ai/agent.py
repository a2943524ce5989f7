"""A pydantic-ai agent whose refunds need a yes.

The handler is entered again after each answer. A model that was asked again would word its call otherwise, and the yes
would not cover it. So each of its turns is inside `run.once`, and the tool runs here, between them.
"""

import os
from functools import partial
from itertools import count

import aiohttp
from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelMessagesTypeAdapter

from gateway import Message, Run, action_token

agent = Agent(os.environ.get("MODEL", "openai:gpt-5"), output_type=[str, DeferredToolRequests], defer_model_check=True)


@agent.tool_plain
def refund(order: str, reason: str) -> str:
    """Refund an order."""
    raise CallDeferred


async def handle(message: Message, run: Run) -> str:
    history, results = [], None
    for number in count():
        prompt = None if history else message.text
        think = partial(model_turn, prompt, history, results)
        turn = await run.once("model", think, key=number, scope="message", idempotent=True)
        if not turn["calls"]:
            break
        history, results = turn["history"], {}
        for id, call in turn["calls"].items():
            results[id] = "The user said no."
            if await run.approve(f"Refund order {call['order']}? Reason: {call['reason']}"):
                results[id] = await run.once("refund", partial(pay_back, call), key=call["order"], scope="global")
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


async def pay_back(call: dict) -> str:
    headers = {"Idempotency-Key": action_token()}
    async with aiohttp.request("POST", os.environ["PAYMENTS_URL"], json=call, headers=headers) as response:
        response.raise_for_status()
        return f"Refunded: {(await response.json())['id']}"
