"""The example bots, tested as their users would."""

import asyncio
import os
import runpy
from pathlib import Path

import pytest
from aiohttp import web
from aiosmtpd.controller import Controller
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from gateway.testing import Chat
from tests.support.endpoint import SECRET
from tests.support.waiting import free_port, program

EXAMPLES = Path(__file__).parents[2] / "examples"
BOSS = "feishu/main:user:ou_boss"


@pytest.fixture
def statuses():
    """What the payment service answers next. After these it answers 200."""
    return []


@pytest.fixture
async def payments(listen, monkeypatch, statuses):
    async def pay(request):
        made.append(await request.json())
        return web.json_response({"id": f"pay_{len(made)}"}, status=statuses.pop(0) if statuses else 200)

    made = []
    monkeypatch.setenv("PAYMENTS_URL", await listen([web.post("/", pay)]))
    monkeypatch.setenv("MANAGER", BOSS)
    return made


@pytest.fixture
async def expenses(payments):
    handle = runpy.run_path(EXAMPLES / "expense_bot/agent.py")["handle"]
    async with Chat(handle, accounts=["feishu/main"], on_crash="resume") as chat:
        await chat.say("42.50 taxi")
        yield chat


async def test_an_expense_is_paid_once_and_both_are_told(expenses, payments):
    shown = {reply: reply for reply in await expenses.tap("Yes")}
    assert (await expenses.deliver_again(), await expenses.tap("Yes")) == ([], ["That question is closed."])
    assert (shown["[receipt.pdf]"].file.data[:4], shown["Paid 42.50 to ada: pay_1."].to) == (b"%PDF", BOSS)
    assert payments == [{"employee": "ada", "amount": "42.50"}]


async def test_a_crash_during_the_payment_waits_for_a_person(expenses, payments):
    await expenses.tap("Yes", crash_at="pay")
    await expenses.restart()
    assert await expenses.actions() == [("pay", "unknown")]
    assert "Paid 42.50 to ada: pay_1." in await expenses.resolve("pay", done=True, result="pay_1")
    assert len(payments) == 1


@pytest.mark.parametrize("writes", range(0, 16, 3))
async def test_no_crash_pays_twice(expenses, payments, writes):
    await expenses.tap("Yes", crash_at=writes)
    await expenses.restart()
    assert (len(payments), await expenses.actions()) in ((1, [("pay", "done")]), (1, [("pay", "unknown")]))


async def test_silence_about_a_claim_is_not_called_a_no(expenses):
    assert await expenses.wait("2d") == []
    assert "has not answered" in (await expenses.wait("1d"))[0]
    await expenses.say("9 lunch")
    assert "Your manager said no." in await expenses.tap("No")


@pytest.mark.parametrize(("status", "state"), [(402, "failed"), (409, "unknown"), (500, "unknown")])
async def test_only_a_refused_expense_is_called_not_paid(expenses, statuses, status, state):
    statuses.append(status)
    told = [reply for reply in await expenses.tap("Yes") if "not paid" in reply]
    assert (await expenses.actions(), len(told)) == ([("pay", state)], 2 if state == "failed" else 0)


async def test_an_expense_is_not_in_doubt_if_the_payment_service_is_down(expenses, monkeypatch):
    monkeypatch.setenv("PAYMENTS_URL", f"http://127.0.0.1:{free_port()}")
    await expenses.tap("Yes")
    assert await expenses.actions() == [("pay", "failed")]


async def test_a_weekly_report_is_not_sent_after_silence_and_not_in_doubt_after_a_refusal(monkeypatch):
    class Full:
        async def handle_DATA(self, server, session, envelope):
            return "552 The mailbox is full"

    smtp = Controller(Full(), hostname="127.0.0.1", port=free_port())
    monkeypatch.setenv("REPORT_TO", "team@example.com")
    monkeypatch.setenv("SMTP_SERVER", f"127.0.0.1:{smtp.port}")
    smtp.start()
    try:
        async with Chat(runpy.run_path(EXAMPLES / "weekly_report/agent.py")["handle"]) as chat:
            await chat.say("Shipped")
            assert await chat.wait("2d") == ["Not sent, since neither a yes nor a no came."]
            await chat.say("Shipped")
            await chat.tap("Yes")
            assert ("mail", "failed") in await chat.actions()
    finally:
        smtp.stop()


async def test_a_refused_order_can_be_paid_later_and_a_doubtful_one_cannot(payments, statuses):
    statuses += [402, 500]
    async with Chat(type="langgraph", graph=f"{EXAMPLES}/payment_graph/graph.py:graph") as chat:
        for sender in "abc":
            await chat.say("pay A-1001", sender=sender)
            await chat.say("yes", sender=sender)
        assert chat.replies[1] == "Not paid: the payment service refused it (402)."
        assert (await chat.actions(), len(payments)) == ([("charge", "unknown")], 2)


async def test_an_order_is_charged_once_whoever_asks(payments):
    async with Chat(type="langgraph", graph=f"{EXAMPLES}/payment_graph/graph.py:graph") as chat:
        for sender, answer, reply in (
            ("ada", "no", "Not paid."),
            ("bo", "yes", "Order A-1001 is paid: pay_1."),
            ("cy", "yes", "Someone else has already paid for order A-1001."),
        ):
            await chat.say("pay a-1001", sender=sender)
            assert await chat.say(answer, sender=sender) == [reply]
    assert payments == [{"order": "A-1001", "amount": 10}]


async def test_a_pydantic_ai_model_that_rewords_its_call_is_asked_once(payments):
    example, turns = runpy.run_path(EXAMPLES / "pydantic_ai/agent.py"), []

    def model(messages, info):
        turns.append(part := messages[-1].parts[-1])
        call = ToolCallPart("refund", {"order": "A", "reason": f"wording {len(turns)}"})
        return ModelResponse([TextPart(part.content) if part.part_kind == "tool-return" else call])

    with example["agent"].override(model=FunctionModel(model)):
        async with Chat(example["handle"]) as chat:
            assert await chat.say("refund A") == ["Refund order A? Reason: wording 1"]
            assert await chat.say("yes") == ["Refunded: pay_1"]
    assert (payments, len(turns)) == ([{"order": "A", "reason": "wording 1"}], 2)


@pytest.fixture
async def two_refunds(payments):
    """The pydantic-ai example, with a model that asks for two refunds and then repeats what it was told."""
    example = runpy.run_path(EXAMPLES / "pydantic_ai/agent.py")

    def model(messages, info):
        if results := [part.content for part in messages[-1].parts if part.part_kind == "tool-return"]:
            return ModelResponse([TextPart(" ".join(results))])
        return ModelResponse([ToolCallPart("refund", {"order": order, "reason": "broken"}) for order in "AB"])

    with example["agent"].override(model=FunctionModel(model)):
        async with Chat(example["handle"]) as chat:
            await chat.say("refund both")
            yield chat


async def test_a_pydantic_ai_model_hears_of_a_refusal_and_of_silence_as_such(two_refunds, payments, statuses):
    statuses.append(402)
    await two_refunds.tap("Yes")
    assert await two_refunds.wait("2d") == [
        "Not refunded: the payment service refused it (402). The user said neither yes nor no."
    ]
    assert len(payments) == 1  # though the handler was entered again


async def test_a_pydantic_ai_model_is_not_given_another_senders_refund(two_refunds, payments):
    await two_refunds.tap("Yes")
    await two_refunds.say("refund both", sender="bo")
    await two_refunds.tap("Yes")
    assert await two_refunds.tap("No") == [
        "This order was already refunded, at someone else's request. The user said no."
    ]
    assert len(payments) == 1


async def test_a_doubtful_refund_stops_the_pydantic_ai_agent_until_it_is_resolved(two_refunds, payments, statuses):
    statuses.append(500)
    await two_refunds.tap("Yes")
    assert ("refund", "unknown") in await two_refunds.actions()
    await two_refunds.resolve("refund", done=True, result="Refunded.")
    assert "Refunded. The user said no." in await two_refunds.tap("No")
    assert len(payments) == 1


async def test_the_node_agent_charges_once_and_tells_a_refusal_from_a_doubt(serve, fakes, payments, statuses):
    port, fake = free_port(), fakes.feishu
    node = await asyncio.create_subprocess_exec(
        program("node", hint="apt install nodejs"),
        EXAMPLES / "node_agent/agent.mjs",
        env=os.environ | {"AGENT_PORT": str(port), "AGENT_SECRET": SECRET},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert await node.stdout.readline() == b"listening\n"
        agent = {"type": "http", "url": f"http://127.0.0.1:{port}/", "secret": SECRET}
        server = await serve(agent=agent, feishu={"buttons": True})

        async def pay(order, **who):
            before = len(fake.shown)
            await server.deliver(fake.message(f"pay {order}", **who))
            await server.deliver(fake.tap((await fake.sees(before + 2))[-1], "Yes", **who))
            return await fake.sees(before + 3)

        await pay("A-1")
        assert await pay("A-1") == ["Looking at A-1.", "Pay A-1?", "A-1 is paid: pay_1."] * 2
        assert (await pay("A-1", sender="bo"))[-1] == "Someone else has already paid for A-1."
        assert payments == [{"order": "A-1"}]
        statuses += [402, 500]
        assert (await pay("B-2"))[-1] == "Not paid: the payment service refused it (402)."
        await pay("B-2")
    finally:
        node.kill()
        await node.wait()
    assert ("interrupted" in fake.shown[-1], len(payments)) == (True, 3)
