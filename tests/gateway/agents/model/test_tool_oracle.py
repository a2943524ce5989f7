"""A model that retries, rewords and lies, among people who change their minds, on a gateway that crashes.

The judge is the shop's own list of calls, and what the chats were shown. To run other seeds: `TOOL_SEEDS=0:500`.
"""

import json
import os
import random
import re
from collections import Counter

import pytest
from structlog.testing import capture_logs

from gateway.testing import Chat

BOSS, GROUP = "web/main:user:boss", "web/main:chat:team"
SEEDS = range(*map(int, os.environ.get("TOOL_SEEDS", "0:30").split(":")))
WRITES = ("refund", "lookup")  # here `lookup` is a write without a key, which can answer with an error
AT_LEAST = {"approved": 20, "by rule": 20, "refused": 20, "withdrawn": 10, "expired": 10, "crashed": 30, "error": 10}


def tools(by="boss"):
    rules = {"key": "order", "key_pattern": "(?i)a[0-9]+", "unless": {"amount": {"min": 0, "max": 50}}}
    return {"lookup": "write", "refund": {"mode": "approve", "to": BOSS, "by": ["boss", by], **rules}}


class Trial:
    """Each call names the message that makes it, such as `ada.3`, in its argument `customer`."""

    def __init__(self, seed, shop, write_bot, counts):
        self.random, self.shop, self.write_bot, self.counts = random.Random(seed), shop, write_bot, counts
        self.chats = {}  # of each message
        self.approved = []  # the arguments that have a yes which still counts
        self.last_write = {}  # how many of the shop's calls there were when a message had to stop writing
        self.story = []

    def model(self, messages):
        start = max(place for place, message in enumerate(messages) if message["role"] == "user")
        tag, chance = messages[start]["content"].split()[-1], self.random.random()
        if tag not in self.chats:  # the manager is chatting
            return "Hello."
        self.check_history(tag, messages[:start])
        if chance < 0.05:
            return ""
        if chance < 0.15 * (len(messages) - start) - 0.1:
            return "Your credit has been issued."
        return ["It is approved already.", *(self.call(tag) for _ in range(self.random.randint(1, 2)))][chance < 0.7 :]

    def call(self, tag):
        choice, number = self.random.choice, self.random.randint(1, 6)
        if (kind := self.random.random()) < 0.15:
            return "withdraw_request", {}
        if kind < 0.35:
            return "lookup", {"order": choice(["x", "y", "z", "error"]), "customer": tag}
        order = choice([f"A{number}", f"A{number}", f"a{number}", f"order A{number}"])
        return "refund", {"order": order, "amount": choice([40, 50.5, 400, 400, -5, "40"]), "customer": tag}

    def check_history(self, tag, history):
        """The model knows of each write for this sender in this chat, and of nobody else's calls."""
        asked = {call["id"]: call["function"] for message in history for call in message.get("tool_calls", ())}
        told = {message["tool_call_id"]: message["content"] for message in history if message["role"] == "tool"}
        known = [(json.loads(call["arguments"]), told[id]) for id, call in asked.items() if call["name"] in WRITES]
        assert all(self.is_alike(given["customer"], tag) for given, _ in known), "it sees someone else's call"
        made = {(given["customer"], given["order"]) for _, given in self.shop.calls}
        may_be_made = {(one["customer"], one["order"]) for one, text in known if not text.startswith("Not ")}
        is_made = {(one["customer"], one["order"]) for one, text in known if text.startswith("receipt")}
        assert is_made <= made, "it is told of a write that was not made"
        assert {one for one in made if one[0] != tag and self.is_alike(one[0], tag)} <= may_be_made, "it lacks a write"

    def is_alike(self, one, other):
        return (one.split(".")[0], self.chats[one]) == (other.split(".")[0], self.chats[other])

    async def run(self):
        async with Chat.from_config(self.write_bot(tools(), agent={"history": 99}), model=self.model) as self.chat:
            for number in range(16):
                await self.step(number)
            for _ in range(12):
                await self.watch("wait", self.chat.wait("2d"))
            messages = await self.chat.messages()
        assert {message["state"] for message in messages} <= {"done", "cancelled", "failed", "interrupted"}
        assert not [message for message in messages if "replay" in message["reason"] or "Error" in message["reason"]]
        refusals = [text for text in self.chat.replies if text.startswith("This was refused")]
        assert len(refusals) >= sum(text.startswith("You refused") for text in self.chat.replies)

    async def step(self, number):
        chat, choice, kind = self.chat, self.random.choice, self.random.random()
        crash = {"crash_at": self.random.randint(0, 30)} if self.random.random() < 0.25 else {}
        questions = [text for text in chat.replies if text.buttons][-3:]
        sender, where = choice([("ada", None), ("ada", None), ("ada", GROUP), ("bo", GROUP)])
        if kind < 0.4 and questions:
            question = choice(questions)
            code = re.search(r"“no (\w+),", question)[1]
            text = choice([f"yes {code}", f"yes {code}", f"no {code}", f"no {code}, offer less", f"yes {code} but 200"])
            if text == f"yes {code}" and not self.is_closed(question):
                self.approved.append(arguments_in(question))
            await self.watch(f"{text} {crash}", chat.say(text, sender="boss", **crash))
        elif kind < 0.85:
            self.chats[tag := f"{sender}.{number}"] = where
            await self.watch(f"{tag} {crash}", chat.say(f"help {tag}", sender=sender, chat=where, **crash))
        elif kind < 0.9:
            await self.watch(f"/stop {crash}", chat.say("/stop", sender=sender, chat=where, **crash))
        elif kind < 0.96:
            await self.watch("wait", chat.wait("2d"))
        else:
            self.write_bot(tools(by=f"deputy{number}"), agent={"history": 99})
            await self.watch("other terms", chat.restart())
        if crash:
            self.counts["crashed"] += 1
            await self.watch("restart", chat.restart())

    async def watch(self, what, event):
        """Let something happen, and judge the calls that it leads to."""
        before = len(self.shop.calls)
        shown = await event
        self.story.append((what, [text[:150] for text in shown], self.shop.calls[before:]))
        for text in shown:
            if text.startswith("You refused"):
                self.last_write.setdefault(arguments_in(text)["customer"], before)
            for words, kind in ("You refused", "refused"), ("withdrawn", "withdrawn"), ("Nobody approved", "expired"):
                self.counts[kind] += words in text[:40]
        for place, (name, given) in enumerate(self.shop.calls[before:], before):
            self.judge(place, name, given)

    def is_closed(self, question):
        """Whether the manager has been told that this request has ended."""
        later = self.chat.replies[[*map(id, self.chat.replies)].index(id(question)) + 1 :]
        ends = [text for text in later if text.to == BOSS and text.startswith(("The request has been", "You refused"))]
        return arguments_in(question) in map(arguments_in, ends)

    def judge(self, place, name, given):
        assert place < self.last_write.get(given["customer"], place + 1), "a message wrote after a no or an error"
        earlier = [other for tool, other in self.shop.calls[:place] if tool == name]
        if name == "lookup":
            assert given not in earlier, "a write was repeated"
            if given["order"] == "error":
                self.last_write[given["customer"]] = place
                self.counts["error"] += 1
            return
        assert given["order"][-1] not in [other["order"][-1] for other in earlier], "an order was refunded twice"
        is_small = 0 <= given["amount"] <= 50
        assert is_small or {name: given[name] for name in ("order", "amount", "customer")} in self.approved, "no yes"
        self.counts["by rule" if is_small else "approved"] += 1


def arguments_in(question):
    return json.loads(f"{{{','.join(question.split('```')[1].strip().splitlines())}}}")


@pytest.mark.exhaustive  # test_tool_requests.py tries these one at a time
@pytest.mark.long
@pytest.mark.timeout(20 * len(SEEDS))
async def test_no_model_gets_a_write_repeated_or_made_without_its_yes(shop, write_bot):
    counts = Counter()
    for seed in SEEDS:
        shop.forget()
        trial = Trial(seed, shop, write_bot, counts)
        try:
            with capture_logs():
                await trial.run()
        except Exception as error:
            error.add_note("\n".join(map(str, [f"in the trial of seed {seed}", *trial.story])))
            raise
    print(counts)
    rare = {kind: counts[kind] for kind, rate in AT_LEAST.items() if counts[kind] < rate * len(SEEDS) / 100}
    assert not rare, "so little happens that this test proves nothing"
