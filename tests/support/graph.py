"""The tests' graph: first → middle → last. The message's text picks what `middle` does."""

import asyncio
import os
import signal
import time

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy, interrupt

from gateway import NotDone, current_run
from tests.support.agent import effect, gate, note, path


def journal(name):
    """What the graph has written down in this process: its `runs`, or its `effects`."""
    return path(name).read_text().splitlines() if path(name).exists() else []


def open_gate():
    path("gate").touch()


def text(state):
    return [message for message in state["messages"] if message.type == "human"][-1].text


async def first(state):
    note("runs", f"first {text(state)}")
    if text(state) == "chatty":
        await current_run().reply("from first")
    if text(state) == "reuse":
        await current_run().once("mail", effect("mail"))


def declined_once():
    note("effects", "try")
    if len(journal("effects")) == 1:
        raise NotDone("declined")


async def middle(state):
    match text(state):
        case "block":
            await current_run().once("mail", effect("mail"))
            await gate()
        case "pause":
            os.kill(os.getpid(), signal.SIGSTOP)
        case "raise" if not path("gate").exists():
            raise RuntimeError("not yet")
        case "ask" | "chatty" | "reuse":
            answer = interrupt({"question": "Name?"})
            note("effects", f"name {answer}")
            if text(state) == "chatty":
                await current_run().reply("from middle")
            if text(state) == "reuse":
                await current_run().once("mail", effect("mail"))
        case "twice":
            one = interrupt({"approve": "Sure?"})
            if one:
                note("runs", "between")
                await gate()
            note("effects", f"{one} {interrupt({'approve': 'Sure?'})}")
        case "price":
            price = 900 if path("gate").exists() else 10
            note("effects", f"{price} {interrupt({'question': f'Pay {price}?'})}")
        case "draft":
            await current_run().reply("drafting")
            draft = await current_run().once("draft", time.time_ns)
            if interrupt({"approve": f"Send {draft}?"}):
                await current_run().once("mail", effect(f"Send {draft}?"))
        case "guide":
            if interrupt({"question": "Transfer?", "details": {"to": "bob_*x*", "amount": 500}}):
                note("effects", "transferred")
        case "bare":
            note("effects", repr(interrupt("Go?")))
        case "thoughtful":
            interrupt({"approve": "<think>Pay 9999.</think> Pay 10?"})
        case "for the boss":
            note("effects", interrupt({"approve": "Pay 10?", "to": "test/main:user:boss"}))
        case "odd":
            interrupt(["Go?"])
        case "covered":
            await current_run().reply(f"it costs {900 if path('gate').exists() else 10}")
            note("effects", interrupt({"approve": "Pay it?"}))
        case "invoices":
            for invoice in await current_run().read(
                lambda: [name for name in "AB" if not path(f"paid {name}").exists()]
            ):
                if interrupt({"approve": f"Pay {invoice}?"}):
                    await current_run().once("pay", path(f"paid {invoice}").touch, key=invoice, scope="global")
        case "two steps":
            price = 900 if path("gate").exists() else 10
            if interrupt({"approve": f"Pay {price}?"}):
                note("effects", f"{price} {interrupt({'question': 'Reference?'})}")
        case "flaky":
            price = 900 if path("gate").exists() else 10
            if interrupt({"approve": f"Pay {price}?"}):
                assert path("gate").exists()
                note("effects", price)
        case "mixed":
            note("effects", f"{await current_run().approve('First?')} {interrupt({'approve': 'Second?'})}")
        case "declined":
            try:
                await current_run().once("pay", declined_once)
            except NotDone:
                if interrupt({"approve": "Try again?"}):
                    await current_run().once("pay", declined_once)
        case "new step":
            if path("gate").exists():
                await current_run().once("mail", effect("mail"))
            interrupt({"approve": "Go?"})
        case "risky":
            await current_run().once("risky", lambda: 1 / 0)


async def last(state):
    if text(state) == "pause":
        note("effects", "last")
    heard = [message.text for message in state["messages"] if message.type == "human"]
    return {} if text(state) == "silent" else {"messages": [("assistant", "+".join(heard))]}


def chain(*nodes):
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "first")


graph = chain(first, middle, last)
inner = StateGraph(MessagesState).add_node(middle).add_edge(START, "middle").compile()
nested = chain(first, ("inner", inner), last)


async def hidden_call(state):
    """A subgraph that LangGraph cannot find by inspection, as one in a tool."""
    await globals()["inner"].ainvoke(state)


renamed = chain(first, ("centre", middle), last)
hidden = chain(first, hidden_call, last)
forgetful = graph.compile(checkpointer=InMemorySaver())


@tool
async def pay(order: str) -> str:
    """Pay an order."""
    if order == "bad" and not path("gate").exists():
        raise RuntimeError("the bank is down")
    await current_run().once("pay", effect(order), key=order, scope="global")
    return "paid"


@tool
async def refund(order: str) -> str:
    """Refund an order, after a look-up that takes longer for another order each time."""
    note("runs", order)
    await asyncio.sleep(0.05 * (len(path("runs").read_text().split()) // 2 % 2 == (order == "A")))
    if interrupt({"approve": f"Refund {order}?"}):
        await current_run().once("refund", effect(order), key=order, scope="global")
    return "settled"


async def model(state):
    """Like a real one, it refuses a history in which a tool call has no result."""
    messages = state["messages"]
    calls = [call["id"] for message in messages for call in getattr(message, "tool_calls", ())]
    assert sorted(calls) == sorted(message.tool_call_id for message in messages if message.type == "tool")
    if messages[-1].text == "refund":
        return {
            "messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {"order": o}, "id": o} for o in "AB"])]
        }
    if messages[-1].text != "pay":
        return {"messages": [("assistant", f"after {messages[-1].text}")]}
    calls = [{"name": "pay", "args": {"order": order}, "id": order} for order in ("good", "bad")]
    return {"messages": [AIMessage("", tool_calls=calls)]}


tools = StateGraph(MessagesState).add_node(model).add_node(ToolNode([pay, refund])).add_edge(START, "model")
tools.add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def asker(name):
    async def node(state):
        note("effects", f"{name} {interrupt({'question': f'{name}?'})}")

    return node


parallel = StateGraph(MessagesState).add_node(last).add_node("a", asker("a")).add_node("b", asker("b"))
parallel.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "last")


async def offer(state):
    await current_run().reply("It is 900")
    if not path("gate").exists():
        await current_run().reply("With your voucher it is 5")
    note("effects", interrupt({"approve": "Pay it?"}))


voucher = StateGraph(MessagesState).add_node(offer).add_edge(START, "offer")


async def flaky(state):
    await current_run().reply("Working")
    await current_run().once("hold", effect("hold"))
    if await current_run().read(lambda: note("runs", "try") or len(journal("runs"))) == 1:
        raise ConnectionError
    note("effects", interrupt({"approve": "Go on?"}))


retried = StateGraph(MessagesState).add_node(flaky, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
retried.add_edge(START, "flaky")
parallel_inside = StateGraph(MessagesState).add_node("inner", parallel.compile()).add_edge(START, "inner")


async def ask_first(state):
    interrupt({"approve": "Pay?"})


async def pay_later(state):
    assert path("gate").exists()
    await current_run().once("pay", effect("pay"))


two_nodes = chain(("first", ask_first), pay_later)
