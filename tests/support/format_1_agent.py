"""Run by the release that stored format 1, and then by this one."""

import time

from agent import effect, gate, note, path
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


async def handle(message, run):
    note("runs", message.text)
    word, _, rest = message.text.partition(" ")
    if word == "charge":
        return await run.once("charge", effect(f"charge {rest}", f"ch_{rest}"), key=rest, scope="global")
    if word == "ask":
        await run.reply(f"checking at {time.time()}")
        await run.once("before", effect(f"before {rest}"))
        if await run.approve(f"Go {rest}?"):
            await run.once("go", effect(f"went {rest}"))
            return f"{rest} is {await run.ask('Name?')}"
    if word == "bill":
        await run.reply(f"it costs {900 if path('gate').exists() else 10}")
        return str(await run.approve("Pay it?"))
    if word == "hang":
        await run.reply(f"working since {time.time_ns()}")
        note("effects", run.id)
        await run.once("hang", gate)
    return f"re: {message.text}"


async def node(state):
    heard = [message.text for message in state["messages"] if message.type == "human"]
    answers = [interrupt("Name?"), interrupt("Town?")] if heard[-1] == "ask" else []
    return {"messages": [("assistant", "+".join(heard + answers))]}


graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
