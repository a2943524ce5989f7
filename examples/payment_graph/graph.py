"""Say "pay A-1001". The graph asks first, and charges an order once, whoever asks and however often."""

import os

import aiohttp
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

from gateway import AlreadyDone, NotDone, action_token, current_run

PRICES = {"A-1001": 10, "A-1002": 900}
# The statuses with which the payment service says that it did nothing. After any other error it may have paid.
REFUSED = {400, 401, 402, 403, 404, 422, 429}


class State(MessagesState):
    order: str


def say(text: str) -> dict:
    return {"messages": [("assistant", text)]}


async def find_order(state: State) -> dict:
    order = next((word for word in state["messages"][-1].text.upper().split() if word in PRICES), "")
    return {"order": order} if order else {"order": "", **say(f"Which order? I know {', '.join(PRICES)}.")}


async def charge(order: str) -> str:
    body = {"order": order, "amount": PRICES[order]}
    url, headers = os.environ["PAYMENTS_URL"], {"Idempotency-Key": action_token()}
    try:
        async with aiohttp.request("POST", url, json=body, headers=headers, allow_redirects=False) as response:
            if response.status in REFUSED:
                raise NotDone(f"the payment service refused it ({response.status})")
            response.raise_for_status()
            return (await response.json())["id"]
    except aiohttp.ClientConnectorError as error:
        raise NotDone("the payment service cannot be reached") from error


async def pay(state: State) -> dict:
    order = state["order"]
    if not interrupt({"approve": f"Pay {PRICES[order]} for order {order}? (yes/no)"}):
        return say("Not paid.")

    try:
        receipt = await current_run().once("charge", lambda: charge(order), key=order, scope="global")
    except NotDone as error:
        return say(f"Not paid: {error}.")
    except AlreadyDone:  # the receipt is theirs
        return say(f"Someone else has already paid for order {order}.")
    return say(f"Order {order} is paid: {receipt}.")


graph = StateGraph(State)
graph.add_node(find_order)
graph.add_node(pay)
graph.add_edge(START, "find_order")
graph.add_conditional_edges("find_order", lambda state: "pay" if state["order"] else END)
