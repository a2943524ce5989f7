"""Hand-overs among messages, approvals, duplicates and kills, judged by what the people in the chats see."""

import random
import re
from collections import Counter

import pytest

from gateway.model.documents import Handover, StoredReply, conversation_id
from gateway.model.queries import Filter

DESK = {"to": "chat/main:chat:desk", "by": ["bo"], "wait": "10m", "idle": "1h"}
CUSTOMERS = ("ada", "eve")
WORD = re.compile(r"\b(?:ada|eve|bo)\d+\b")


class Story:
    def __init__(self, seed):
        self.dice, self.number = random.Random(seed), 0
        self.started, self.paid = Counter(), []
        self.handed_over_words, self.colleagues_words = set(), {}

    async def handle(self, message, run):
        if message.text.startswith("pay"):
            if await run.approve(f"Pay {run.record_id}?", to="chat/main:user:boss" if "big" in message.text else None):
                await run.once("pay", lambda: self.paid.append(run.record_id))
            return "Decided."
        await run.read(lambda: self.started.update(WORD.findall(message.text)))
        if message.text.startswith("help"):
            await run.call_person("stuck")
        return "Heard."

    async def is_handed_over(self, customer):
        return bool(await self.world.store.view(lambda tx: tx.get(Handover, conversation_id(f"chat|a|{customer}", ""))))

    def word(self, person):
        self.number += 1
        return f"{person}{self.number}"

    async def deliver(self, text, sender, chat=None, **fields):
        self.world.clock.now += 3
        where = {"session_key": chat or sender, "group": bool(chat), "by_sender": not chat}
        message = self.world.type(text, sender, route={"to": chat or sender, "thread": ""}, **where, **fields)
        for _ in range(self.dice.choice([1, 1, 2])):
            await self.world.deliver(message)

    async def customer_writes(self):
        customer = self.dice.choice(CUSTOMERS)
        opening = self.dice.choice(["", "", "", "help", "pay", "pay big", "/human", "/human", "yes", "/stop"])
        text = opening if opening in ("/human", "yes", "/stop") else f"{opening} {self.word(customer)}".strip()
        is_handed_over = await self.is_handed_over(customer)
        self.handed_over_words |= {*WORD.findall(text)} if is_handed_over else set()
        asked = [one for one in await self.world.audit() if one[1] == "approved"]
        await self.deliver(text, customer)
        now_approved = [one for one in await self.world.audit() if one[1] == "approved"]
        assert not is_handed_over or now_approved == asked, "a yes to a person approved something"

    async def someone_taps(self):
        if questions := [shown for shown in self.world.shown if shown.buttons]:
            question = self.dice.choice(questions[-3:])
            await self.deliver("Yes", question.to, choice=question.buttons[0].id)

    async def colleague_writes(self):
        if posts := [shown for shown in self.world.shown if shown.to == "desk" and ":user:" in shown.text]:
            post, sender = self.dice.choice(posts[-4:]), self.dice.choice(["bo", "bo", "bo", "mallory"])
            text = self.dice.choice([self.word("bo")] * 3 + ["/done"])
            self.colleagues_words[text] = sender == "bo" and re.search(r":user:(\w+)", post.text)[1]
            await self.deliver(text, sender, "desk", quoted_id=post.id)

    async def play(self):
        moves = [self.customer_writes] * 4 + [self.colleague_writes] * 3 + [self.someone_taps]
        await self.deliver("/human", "ada")
        await self.deliver(word := self.word("ada"), "ada")
        self.handed_over_words.add(word)
        for _ in range(45):
            await self.dice.choice(moves)()
            self.world.clock.now += self.dice.choice([0] * 15 + [700, 4000])
            match self.dice.randrange(4):
                case 0:
                    await self.world.crash(self.dice.randrange(12))
                case 1 | 2:
                    await self.world.work()
        for _ in range(3):
            self.world.clock.now += 4000
            await self.world.work()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.exhaustive(after=8)
async def test_nothing_is_passed_on_twice_or_lost_and_the_bot_starts_nothing_meanwhile(world, seed):
    story = Story(seed)
    story.world = await world(story.handle, buttons=True, account={"desk": DESK}, agent={"commands": True})
    await story.play()
    shown = story.world.shown
    in_doubt = " ".join(
        reply.text for reply in await story.world.store.page(StoredReply, Filter(needs_person=True), 1000)
    )
    passed = Counter(
        word for one in shown if one.text.startswith("**From the customer") for word in WORD.findall(one.text)
    )
    assert max(passed.values()) == 1
    assert story.handed_over_words <= {*passed, *WORD.findall(in_doubt)}, "a customer's message was left unseen"
    assert not story.handed_over_words & {*story.started}, "the bot started on a message that was for a person"
    assert len({*story.paid}) == len(story.paid)

    states = {message["text"]: message["state"] for message in await story.world.messages()}
    for word, customer in story.colleagues_words.items():
        reached = [one.to for one in shown if one.to != "desk" and word in WORD.findall(one.text)]
        assert reached in ([], [customer]), "a colleague's words were doubled, or went astray"
        assert word == "/done" or reached or word in WORD.findall(in_doubt) or states[word] == "ignored"
    assert not [one async for one in story.world.store.every(Handover)], "a conversation was never given back"
