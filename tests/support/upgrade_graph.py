"""Run by an earlier release, and then by this one."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from upgrade_agent import act, has_paid, pay_if, price

import gateway


async def first(state):
    """It finishes, so a later entry does not come to its question."""
    word, _, case = state["messages"][-1].text.partition(" ")
    if word == "twice":
        await gateway.current_run().reply(f"hello {interrupt({'question': 'Name?'})}")
        await act(gateway.current_run(), "greet", case)


async def node(state):
    heard = [message.text for message in state["messages"] if message.type == "human"]
    word, _, case = heard[-1].partition(" ")
    if case:
        return {"messages": [("assistant", await pay(gateway.current_run(), word, case))]}
    answers = [interrupt({"question": "Name?"}), interrupt({"question": "Town?"})] if word == "ask" else []
    return {"messages": [("assistant", "+".join(heard + answers))]}


async def pay(run, word, case):
    if word in ("try", "insist"):
        while not (await has_paid(run, case) or (word == "insist" and await has_paid(run, case))):
            if not interrupt({"approve": "Try again?"}):
                return "not paid"
        return "paid"
    await run.reply(f"it costs {price()}" if word == "quote" else "checking")
    await act(run, "check", case)
    return await pay_if(interrupt({"approve": f"Pay {price()}?" if word == "offer" else "Pay?"}), run, case)


graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
shop = StateGraph(MessagesState).add_sequence([first, node]).add_edge(START, "first")
