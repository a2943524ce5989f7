"""Tests to copy for a bot of your own. Run them with `pytest`, which needs pytest-asyncio. They need no model."""

import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateway.testing import Chat

pytestmark = pytest.mark.asyncio
KETTLE = ("refund", {"order": "A-1001", "amount": 40, "reason": "it leaks"})
ARMCHAIR = ("refund", {"order": "A-1002", "amount": 400, "reason": "a leg is broken"})


@pytest.fixture
def config(tmp_path, monkeypatch):
    """A copy of the bot, so that each test has a new shop."""
    for name in ("config.yaml", "shop.py"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for `command: [python, …]`
    return tmp_path / "config.yaml"


def refunds(config):
    with closing(sqlite3.connect(config.with_name("shop.db"))) as db:
        return db.execute("SELECT order_id, amount FROM refunds").fetchall()


async def test_a_small_refund_needs_no_manager_and_is_paid_once(config):
    async with Chat.from_config(config, model=[KETTLE, "Refunded.", KETTLE, "You have it already."]) as chat:
        assert await chat.say("My kettle leaks") == ["Refunded."]
        assert await chat.say("Refund it again") == ["You have it already."]
    assert refunds(config) == [("A-1001", 40)]


async def test_a_manager_sees_the_complaint_and_the_model_gets_their_reason(config):
    async with Chat.from_config(config, model=[("list_orders", {}), ARMCHAIR, "Would 200 do?"]) as chat:
        (question,) = [shown for shown in await chat.say("The armchair wobbles") if shown.buttons]
        assert question.to == "web/main:user:manager" and "The armchair wobbles" in question
        code = re.search(r"“no (\w+),", question)[1]
        assert "Would 200 do?" in await chat.say(f"no {code}, offer 200 instead", sender="manager")
        assert "offer 200 instead" in chat.model_requests[-1]["messages"][-1]["content"]
    assert refunds(config) == []


async def test_a_customer_can_withdraw_a_request(config):
    script = [("list_orders", {}), ARMCHAIR, ("withdraw_request", {}), "Enjoy it."]
    async with Chat.from_config(config, model=script) as chat:
        await chat.say("Refund the armchair")
        await chat.say("Forget that, I will keep it")
        assert await chat.tap("Yes") == ["That question is closed."]
    assert refunds(config) == []
