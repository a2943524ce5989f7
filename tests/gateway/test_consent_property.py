"""Random handlers, answers, duplicates, quotes, code changes and restarts. Nothing is paid without a yes to it.

The oracle sees only the chat: what each person had been shown when they typed, and what they typed.
"""

import asyncio
import random
import re

import pytest

from gateway import Never, Unknown
from gateway.ledger.actions import Permit
from gateway.ledger.evidence import Evidence, Quote
from gateway.runtime import journal

SEEDS, STEPS = range(24), 45
YES, OTHER = ["yes", "ok thanks", "好的"], ["no", "sure?", "hello"]


class Bot:
    def __init__(self, rng):
        self.rng, self.prices, self.payments = rng, dict.fromkeys("ABCD", 1), []
        self.deploy()

    def deploy(self):
        traits = ("in_reply", "keyed_reply", "keyed_question", "shrinks", "asks_more", "in_child", "renamed")
        self.code = {
            trait for trait in traits if self.rng.random() < (0.7 if trait in ("in_reply", "shrinks") else 0.25)
        }

    async def __call__(self, message, run):
        if message.text != "pay":
            return "noted"
        work = self.pay_all(message, run)
        return await (asyncio.create_task(work) if "in_child" in self.code else work)

    async def pay_all(self, message, run):
        code, paid = self.code, {offer[0] for _, _, offer in self.payments}
        for name in [name for name in self.prices if not ("shrinks" in code and name in paid)]:
            offer = f"{name}={self.prices[name]}"
            if "in_reply" in code:
                await run.reply(offer, key=name if "keyed_reply" in code else None)
            text = "Pay it?" if "in_reply" in code else f"Pay {offer}?"
            if await run.approve(text, key=name if "keyed_question" in code else None):
                if "asks_more" in code:
                    await run.ask(f"Reference for {name}")
                payment = (message.sender, message.thread, offer)
                action = "charge" if "renamed" in code else "pay"
                await run.once(action, lambda payment=payment: self.payments.append(payment), key=name, scope="global")


def offer_of(view, index):
    """What someone who says yes to the message at `index` of their view agrees to."""
    if not view[index].text.startswith("Pay"):
        return None
    for shown in reversed(view[: index + 1]):
        if offer := re.search(r"\w=\d+", shown.text):
            return offer[0]
    return None


async def unconsented_payments(world, tmp_path, seed):
    rng, consents, typed, delivered = random.Random(seed), set(), [], []
    (folder := tmp_path / str(seed)).mkdir()
    chat = await world(bot := Bot(rng), folder=folder, agent={"on_crash": "resume"})
    chat.skew, chat.gives_ids = rng.choice([-10, 0, 10]), rng.random() < 0.8

    def refuse(text):
        """An explicit yes to a question in doubt is believed, unless the last thing that arrived was another."""
        own = [
            shown.text for shown in chat.shown if (shown.to, shown.thread) == (chat.route["to"], chat.route["thread"])
        ]
        may_be_lost = not text.startswith("Pay") or (own and own[-1].startswith("Pay"))
        return rng.choice([Never("no"), *[Unknown("502")] * bool(may_be_lost)]) if rng.random() < 0.04 else None

    chat.refuse = refuse
    await chat.say("pay")
    for _ in range(STEPS):
        chat.clock.now += 3
        sender, thread = rng.choice([("ada", "")] * 8 + [("ada", "topic"), ("eve", "")])
        view = [shown for shown in chat.shown if (shown.to, shown.thread) == (sender, thread)]
        match rng.choices(["write", "late", "duplicate", "data", "deploy", "retry"], [12, 2, 1, 3, 1, 2])[0]:
            case "write":
                text, index, quote = rng.choice([*YES * 3, *OTHER, "pay"]), len(view) - 1, {}
                if view and rng.random() < 0.25:
                    index = rng.randrange(max(0, len(view) - 6), len(view))
                    quote = {"quoted_id": view[index].id, "quoted": view[index].text}
                if view and text in YES:
                    consents.add((sender, thread, offer_of(view, index)))
                typed.append(chat.type(text, sender, thread, **quote))
                if rng.random() < 0.8:
                    delivered.append(await chat.deliver(typed.pop()))
            case "late" if typed:
                delivered.append(await chat.deliver(typed.pop(0)))
            case "duplicate" if delivered:
                await chat.deliver(rng.choice(delivered))
            case "data":
                bot.prices[rng.choice("ABCD")] += 1
                if rng.random() < 0.3:
                    bot.prices = dict(rng.sample([*bot.prices.items()], 4))
            case "deploy":
                bot.deploy()
            case "retry":
                for message in (await chat.messages(state="interrupted"))[-1:]:
                    await chat.operations.change_message("retry", message["id"])
        chat.clock.now += 3
        await (chat.crash(rng.randrange(10)) if rng.random() < 0.15 else chat.work())
        if wrong := [payment for payment in bot.payments if payment not in consents]:
            return wrong, bot.payments
    return [], bot.payments


async def test_no_action_follows_an_approval_without_a_yes_to_exactly_what_was_shown(world, tmp_path):
    results = {seed: await unconsented_payments(world, tmp_path, seed) for seed in SEEDS}
    assert {seed: wrong for seed, (wrong, _) in results.items() if wrong} == {}
    assert sum(len(payments) for _, payments in results.values()) > 2 * len(SEEDS)


def match_answers_by_time(monkeypatch):
    monkeypatch.setattr(Evidence, "quote", lambda *args: Quote.NOTHING)
    monkeypatch.setattr(Evidence, "is_last_said", lambda *args: True)


def match_questions_by_text(monkeypatch):
    change = journal._change
    monkeypatch.setattr(journal, "_change", lambda earlier, wanted, covered: change(earlier, wanted, []))


def close_nothing(monkeypatch):
    may_start = journal.Journal.may_start
    monkeypatch.setattr(journal.Journal, "may_start", lambda *args: may_start(*args) and Permit.ANY)


@pytest.mark.parametrize("weaken", [match_answers_by_time, match_questions_by_text, close_nothing])
async def test_it_goes_red_on_weaker_matching(world, tmp_path, monkeypatch, weaken):
    weaken(monkeypatch)
    for seed in SEEDS:
        if (await unconsented_payments(world, tmp_path, seed))[0]:
            return
    pytest.fail("no seed found a payment without consent")
