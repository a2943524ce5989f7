"""Seeded random steps through the ledger, on a clock of the test's own. The invariants hold after each."""

import random
from contextlib import suppress
from functools import partial
from itertools import chain

import pytest

from gateway import Message
from gateway.config.schema import StoreSettings
from gateway.ledger import actions, admission, operator, questions, receipts, runs, sending, upkeep
from gateway.ledger.questions import Asking, Said
from gateway.ledger.tx import Rules
from gateway.model.documents import (
    IN_OUTBOX,
    IN_QUEUE,
    UNFINISHED,
    Action,
    Body,
    Conversation,
    Profile,
    Question,
    Record,
    Reply,
    run_lane,
    send_lane,
)
from gateway.model.message import Receipt
from gateway.model.queries import Filter
from gateway.store.factory import make_store
from gateway.support.clock import Reading
from gateway.support.errors import Refused

pytestmark = pytest.mark.every_store

CHANNEL = "p/main"
NOTICES = {name: [name] for name in ("failed", "interrupted", "overflow")}


def run_steps(rng, record):
    async def end(step, tx, **arguments):
        await step(tx, await runs.held(tx, record), **arguments)

    question = Question(text="ok?", approval=rng.random() < 0.7, step=str(rng.random()))
    covered = [Said("step", "digest", parts=["c"])] * rng.randrange(2)
    ask = partial(end, questions.wait_to_ask, timeout=60)
    name, scope = rng.choice([("shared", "global"), (f"own{record.id}", "message")])
    wanted = Action(
        id=name,
        seq=0,
        name=name,
        scope=scope,
        record_id=record.id,
        message_key=record.key,
        channel=CHANNEL,
        state="started",
    )
    yield partial(actions.begin, claimed=record, wanted=wanted)
    yield partial(end, runs.recover, crashed=True)
    if record.open_actions:
        outcome = rng.choice(["done", "failed", "unknown"])
        yield lambda tx: actions.end(tx, record, record.open_actions[0], outcome, "", "null")
        return
    yield from [partial(ask, asking=Asking(question, ["a", "b"], covered, [], []))] * 3
    yield partial(ask, asking=None)
    yield partial(end, runs.diverge, reason="it changed")
    yield partial(end, runs.succeed, parts=["a", "b"])
    yield partial(end, runs.fail, reason="it raised")
    yield partial(end, runs.postpone, reason="refused")


def steps(rng, records, logged):
    pick = rng.choice
    fields = {"session_key": pick("st"), "id": str(rng.randrange(40)), "sender": pick("aab"), "text": pick("yx")}
    fields |= {"thread": pick(["", "", "topic"]), "quoted_id": pick(["", "", "unknown"])}
    message = Message(provider="p", account_id="a", channel=CHANNEL, **fields)
    yield from [
        partial(admission.admit, message=message, ttl=30),
        partial(runs.claim, lane=run_lane(CHANNEL), limit=2),
    ] * 3
    yield from (partial(sending.claim, lane=send_lane(CHANNEL), limit=2), upkeep.watch, upkeep.purge)
    for record in records:
        if record.state == "running":
            yield from run_steps(rng, record)
    if records:
        yield partial(
            pick([operator.retry, operator.dismiss, operator.forget, operator.cancel]), id=pick(records).id, who="op"
        )
    for action in logged:
        if isinstance(action, Reply) and action.state == "started":
            yield from [partial(sending.settle, claimed=action, state=pick(["done"] * 4 + ["failed", "unknown"]))] * 3
            yield partial(sending.postpone, claimed=action, reason="", delay=1, doubtful=pick([True, False]))
    if logged:
        id = pick([action for action in logged if action.needs_person] or logged).id
        yield partial(operator.resolve, id=id, who="op", done=pick([True, False]))
        yield partial(pick([operator.dismiss_action, operator.remove]), id=id, who="op")
        receipt = Receipt(status=pick(["sent", "failed", "delivered"]), reply_id=pick(logged).id)
        yield partial(receipts.take, channel=CHANNEL, receipt=receipt)


async def check(tx, records, logged):
    assert await tx.backlog() == sum(record.state in UNFINISHED for record in records)
    for session in ("p|a|s", "p|a|t"):
        own = sorted((record for record in records if record.session == session), key=lambda record: record.id)
        line = [record for record in own if record.state in IN_QUEUE]
        replies = [a for a in logged if a.session == session and isinstance(a, Reply) and a.state in IN_OUTBOX]
        assert await tx.session_queue(session, 1000) == line
        assert await tx.queue_counts(session) == (len(line), sum(record.state == "waiting" for record in own))
        assert await tx.outbox_head(session) == min(replies, key=lambda reply: reply.seq, default=None)
        for queue in (line, replies):
            assert sum(item.due is not None for item in queue) == bool(queue)
            assert all(item.state == "queued" for item in queue if item.due is None)
        asked = await tx.open_questions([session])
        assert sorted(question.id for question in asked) == sorted(record.question for record in own if record.question)
        assert len({(question.thread, *question.by) for question in asked}) == len(asked)
        for question in asked:
            assert {*question.parts, *question.context} <= {item.id for item in logged}
    for id in {record.conversation for record in records}:
        members = {r.id: r for r in records if r.conversation == id and r.in_question_queue}
        conversation = await tx.get(Conversation, id) or Conversation(id)
        assert sorted(chain(*conversation.question_queues.values())) == sorted(members)
        for queue in conversation.question_queues.values():
            for place, record in enumerate(map(members.get, queue)):
                assert record.state in UNFINISHED
                assert (record.state == "waiting" and record.due is None) == (place > 0)
    for record in records:
        assert bool(record.question) == (record.state == "waiting" and record.due is not None)
        assert record.in_question_queue or record.state != "waiting"
        assert record.state in UNFINISHED or (record.due is None) == record.needs_person
    assert len(await tx.get_many(Body, [record.id for record in records])) == len(records)
    started = sorted(action.id for action in logged if isinstance(action, Action) and action.state == "started")
    assert started == sorted(id for record in records for id in record.open_actions)
    assert {action.record_id for action in logged if getattr(action, "scope", "message") == "message"} <= {
        record.id for record in records
    }


@pytest.mark.parametrize("seed", range(2))
async def test_the_ledger_keeps_its_invariants(new_store, tmp_path, seed):
    channel = Profile(id=CHANNEL, merge=seed % 2 * 3, merge_max=6, notices=NOTICES)
    channel.on_crash = ("hold", "resume")[seed % 2]
    rules = Rules(history=20, session_backlog=6, accounts={CHANNEL: channel})
    store, rng = make_store(StoreSettings(**new_store()), tmp_path, rules), random.Random(seed)
    records, logged = [], []

    def at(now, step, tx):
        tx.now, tx.clock, tx.lease = now, Reading(now), 20
        return step(tx)

    await store.open(serve=False)
    try:
        for now in range(1, 400):
            with suppress(Refused):
                await store.transact(partial(at, now, rng.choice(list(steps(rng, records, logged)))))
            records, logged, replies = [await store.page(kind, Filter(), 1000) for kind in (Record, Action, Reply)]
            logged += replies
            await store.view(partial(check, records=records, logged=logged))
    finally:
        await store.close()
