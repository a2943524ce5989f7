"""The code or YAML that opens each guide to writing a bot works as written."""

import re
from pathlib import Path

import pytest

from gateway import Gateway
from gateway.testing import Chat

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def save_opening(tmp_path):
    """Saves the block that follows a guide's first sentence, under the file name in the block's first line."""

    def save(guide):
        page = (DOCS / f"{guide}.md").read_text("utf-8")
        name, code = re.match(r"# .+\n\n\*Guide\.\* .+\n\n```\w+\n# (\S+)\n((?s:.*?))```", page).groups()
        (tmp_path / name).write_text(code, "utf-8")
        return tmp_path / name

    return save


async def test_side_effects_opens_one_ticket_across_a_crash(save_opening, capsys):
    async with Chat(f"{save_opening('side-effects')}:handle") as chat:
        await chat.say("no network", crash_at="open_ticket")
        await chat.restart()
        assert await chat.resolve("open_ticket", done=True, result="T-7") == ["I have opened ticket T-7."]
    assert capsys.readouterr().out.count("opening a ticket: no network") == 1


async def test_business_keys_charges_an_order_once_for_two_senders(save_opening, capsys):
    async with Chat(f"{save_opening('business-keys')}:handle") as chat:
        assert await chat.say("a-1001") == await chat.say("A-1001") == ["Order A-1001 is paid, receipt R-1."]
        assert await chat.say("A-1001", sender="bo") == ["Someone else has already paid for order A-1001."]
    assert capsys.readouterr().out.count("charging A-1001") == 1


async def test_approvals_refunds_only_after_a_yes(save_opening):
    async with Chat(f"{save_opening('approvals')}:handle") as chat:
        await chat.say("a-1")
        assert await chat.tap("No") == ["Nothing was refunded."]
        assert await chat.actions() == []
        await chat.say("a-1")
        assert await chat.tap("Yes") == ["Order A-1 is refunded."]
        assert await chat.actions() == [("refund", "done")]


async def test_waiting_reminds_sleeps_and_gives_up(save_opening):
    async with Chat(f"{save_opening('waiting')}:handle") as chat:
        await chat.say("it works now")
        assert "Shall I close your ticket?" in (await chat.wait("4h"))[-1]
        assert await chat.tap("Yes") == ["Closed. I will check with you tomorrow."]
        assert await chat.wait("1d") == ["Is everything still working?"]
        await chat.say("it works again")
        assert (await chat.wait("2d"))[-1] == "I have had neither a yes nor a no, so the ticket stays open."


async def test_sending_tells_support_and_attaches_a_copy(save_opening):
    async with Chat(f"{save_opening('sending')}:handle", accounts=["web/main"]) as chat:
        shown = await chat.say("no network")
    assert [reply for reply in shown if reply.to == "web/main:chat:support"] == ["ada reports: no network"]
    assert [reply.file.data for reply in shown if reply.file] == [b"no network"]


async def test_langgraph_pays_after_a_yes(save_opening):
    async with Chat(type="langgraph", graph=f"{save_opening('langgraph')}:graph") as chat:
        assert "Pay order A-1?" in (await chat.say("a-1"))[0]
        assert await chat.actions() == []
        assert await chat.tap("Yes") == ["Order A-1 is paid."]
        assert await chat.actions() == [("charge", "done")]


async def test_desk_silences_the_bot_once_a_person_is_called(save_opening):
    async with Chat.from_config(save_opening("desk")) as chat:
        assert await chat.say("hello there") == ["hello there"]
        (called,) = await chat.say("/human")
        assert called.startswith("I have called a person")
        assert await chat.say("is anybody there") == []


async def test_schedules_posts_on_five_days_of_a_week(save_opening):
    async with Chat.from_config(save_opening("schedules")) as chat:
        shown = await chat.wait("7d")
    assert [(reply.to, reply) for reply in shown] == [("web/main:user:ada", "Sum up the open tickets.")] * 5


def test_the_reverse_proxy_passes_every_public_route(tmp_path):
    (tmp_path / "config.yaml").write_text("""
        send: {token: s3cret}
        channels:
          web: {main: {token: s3cret, page: true, embed: ["https://shop.example"]}}
          mcp: {coder: {token: s3cret, servers: {shop: {url: "http://127.0.0.1:1/mcp", tools: {orders: read}}}}}
    """)
    (passed,) = re.findall(r"location ~ (\S+)", (DOCS / "deployment.md").read_text("utf-8"))
    paths = {route.path for route in Gateway.from_file(tmp_path / "config.yaml").routes()}
    assert {path for path in paths if not re.match(passed, path)} == {"/healthz", "/readyz"}


@pytest.mark.parametrize(("guide", "agent"), [("model-bot", "openai"), ("tools", "openai"), ("http-agent", "http")])
def test_the_opening_configuration_loads(save_opening, monkeypatch, guide, agent):
    monkeypatch.setenv("WEB_TOKEN", "change-me")
    monkeypatch.setenv("AGENT_SECRET", "whsec_" + "a" * 44)
    gateway = Gateway.from_file(save_opening(guide))
    assert (gateway.agents[""].settings.type, [*gateway.channels]) == (agent, ["web/main"])
