"""Seeded random steps through the ledger, on a clock of the test's own. The invariants hold after each."""

import random
from contextlib import suppress
from functools import partial

import pytest

from gateway import Message
from gateway.config.schema import StoreSettings
from gateway.ledger.consent.showing import Asking, Said
from gateway.ledger.inbox import actions, admission, runs, waiting
from gateway.ledger.operator import effects, messages, upkeep
from gateway.ledger.outbox import receipts, sending
from gateway.ledger.tx import Rules
from gateway.model.documents import (
    Action,
    AskQueue,
    Body,
    LastWord,
    Operator,
    Profile,
    Question,
    Record,
    StoredReply,
    run_lane,
    send_lane,
)
from gateway.model.message import Receipt
from gateway.model.queries import Filter
from gateway.model.states import IN_OUTBOX, IN_QUEUE, UNFINISHED
from gateway.store.factory import make_store
from gateway.support.clock import ClockReading
from gateway.support.errors import Refused
from tests.support.upkeep import watch

pytestmark = pytest.mark.stores_in_turn

CHANNEL = "p/main"
NOTICES = {name: [name] for name in ("failed", "interrupted", "overflow")}


def run_steps(rng, record):
    async def end(step, tx, **arguments):
        await step(tx, await runs.require_lease(tx, record), **arguments)

    question = Question(text="ok?", approval=rng.random() < 0.7, step=str(rng.random()), by=[record.sender])
    covered = [Said("step", "digest", parts=["c"])] * rng.randrange(2)
    ask = partial(end, waiting.wait_to_ask)
    name, scope = rng.choice([("shared", "global"), (f"own{record.id}", "message")])
    wanted = Action(
        id=name,
        seq=0,
        name=name,
        scope=scope,
        record_id=record.id,
        message_key=record.key,
        channel=CHANNEL,
    )
    yield partial(end, actions.begin, wanted=wanted)
    yield partial(end, runs.recover, crashed=True)
    if record.open_actions:
        outcome = rng.choice(["done", "failed", "unknown"])
        yield partial(end, actions.end, id=record.open_actions[0], state=outcome, reason="", result="null")
        return
    yield from [partial(ask, asking=Asking(question, covered, parts=["a", "b"], timeout=60))] * 3
    yield partial(ask, asking=None)
    yield partial(end, runs.diverge, reason="it changed")
    yield partial(end, runs.succeed, parts=["a", "b"])
    yield partial(end, runs.fail, reason="it raised")
    yield partial(end, runs.postpone, reason="refused")


def steps(rng, records, logged):
    pick = rng.choice
    fields = {"session_key": pick("st"), "id": str(rng.randrange(40)), "sender": pick("aab"), "text": pick("yx")}
    fields |= {"thread": pick(["", "", "topic"]), "quoted_id": pick(["", "", "unknown"])}
    fields |= {pick(["recalls", "edits"]): str(rng.randrange(40))} if rng.random() < 0.15 else {}
    message = Message(provider="p", account_id="a", channel=CHANNEL, **fields)
    yield from [
        partial(admission.admit, item=message, ttl=30),
        partial(runs.claim, lane=run_lane(CHANNEL), limit=2),
    ] * 3
    yield from (partial(sending.claim, lane=send_lane(CHANNEL), limit=2), watch, upkeep.purge)
    for record in records:
        if record.state == "running":
            yield from run_steps(rng, record)
    if records:
        yield partial(
            pick([messages.retry, messages.dismiss, messages.forget, messages.cancel]),
            id=pick(records).id,
            who=Operator("op"),
        )
    for action in logged:
        if isinstance(action, StoredReply) and action.state == "started":
            yield from [
                partial(sending.record_outcome, claimed=action, state=pick(["done"] * 4 + ["failed", "unknown"]))
            ] * 3
            yield partial(sending.postpone, claimed=action, reason="", delay=1, doubtful=pick([True, False]))
    if logged:
        id = pick([action for action in logged if action.needs_person] or logged).id
        yield partial(effects.resolve, id=id, who=Operator("op"), done=pick([True, False]))
        yield partial(pick([effects.dismiss, effects.remove]), id=id, who=Operator("op"))
        receipt = Receipt(status=pick(["sent", "failed", "delivered"]), reply_id=pick(logged).id)
        yield partial(receipts.take, channel=CHANNEL, receipt=receipt)


async def check(tx, records, logged):
    assert await tx.backlog() == sum(record.state in UNFINISHED for record in records)
    for session in ("p|a|s", "p|a|t"):
        own = sorted((record for record in records if record.session == session), key=lambda record: record.id)
        line = [record for record in own if record.state in IN_QUEUE]
        replies = [a for a in logged if a.session == session and isinstance(a, StoredReply) and a.state in IN_OUTBOX]
        assert await tx.find(Record, "queue", session, 1000) == line
        assert await tx.queue_length(session) == len(line)
        assert len(await tx.find(Record, "waiting", session)) == sum(record.state == "waiting" for record in own)
        assert await tx.outbox_head(session) == min(replies, key=lambda reply: reply.seq, default=None)
        for queue in (line, replies):
            assert sum(item.due is not None for item in queue) == bool(queue)
            assert all(item.state == "queued" for item in queue if item.due is None)
        asked = [q for q in await tx.owned_by(Question, *(record.id for record in own)) if q.state == "open"]
        assert sorted(question.id for question in asked) == sorted(record.question for record in own if record.question)
        assert len({(question.thread, *question.by) for question in asked}) == len(asked)
        for question in asked:
            assert await tx.find(Question, "audience", question.audience) == [question]
            assert await tx.find(Question, "code", question.code_in_session) == [question]
            assert {*question.parts, *question.context} <= {item.id for item in logged}
    for id in {record.conversation for record in records}:
        word = await tx.get(LastWord, id) or LastWord(id)
        assert word.open_questions == sum(bool(record.question) for record in records if record.conversation == id)
    for id in {record.ask_queue for record in records} - {""}:
        members, queue = {r.id: r for r in records if r.ask_queue == id}, (await tx.need(AskQueue, id)).records
        assert sorted(queue) == sorted(members)
        for place, record in enumerate(map(members.get, queue)):
            assert record.state in UNFINISHED
            assert (record.state == "waiting" and record.due is None) == (place > 0)
    for record in records:
        assert bool(record.question) == (record.state == "waiting" and record.due is not None)
        assert record.ask_queue or record.state != "waiting"
        assert record.state in UNFINISHED or (record.due is None) == record.needs_person
    assert len(await tx.get_many(Body, [record.id for record in records])) == len(records)
    started = sorted(action.id for action in logged if isinstance(action, Action) and action.state == "started")
    assert started == sorted(id for record in records for id in record.open_actions)
    assert {action.record_id for action in logged if getattr(action, "scope", "message") == "message"} <= {
        record.id for record in records
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.exhaustive(after=1)
async def test_the_ledger_keeps_its_invariants(new_store, tmp_path, seed):
    channel = Profile(id=CHANNEL, merge=seed % 2 * 3, merge_max=6, notices=NOTICES)
    channel.on_crash = ("hold", "resume")[seed % 2]
    rules = Rules(history=20, session_backlog=6, accounts={CHANNEL: channel})
    store, rng = make_store(StoreSettings(**new_store()), tmp_path, rules), random.Random(seed)
    records, logged = [], []

    def at(now, step, tx):
        tx.now, tx.clock, tx.lease = now, ClockReading(now), 20
        return step(tx)

    await store.open(serve=False)
    try:
        for now in range(1, 400):
            with suppress(Refused):
                await store.transact(partial(at, now, rng.choice(list(steps(rng, records, logged)))))
            records, logged, replies = [
                await store.page(kind, Filter(), 1000) for kind in (Record, Action, StoredReply)
            ]
            logged += replies
            await store.view(partial(check, records=records, logged=logged))
    finally:
        await store.close()
