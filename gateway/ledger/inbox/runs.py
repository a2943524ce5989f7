"""The course of a run, from its claim to its end in a reply, a failure or a crash."""

from msgspec.structs import replace

from ...model.documents import WATCH, Action, Body, Profile, Record, Remote
from ...support.errors import Fenced
from ...support.ids import derive
from .. import audit
from ..consent import questions
from ..journal import steps
from ..outbox import edits, replies
from ..outbox.replies import Target
from ..tx import Tx
from . import endings, pieces, session_queue

MAX_CRASHES = 3
MAX_MERGED = 50
UNREACHABLE_FOR = 15 * 60
LONGEST_WAIT = 86400  # the longest delay that an agent can ask for

Claimed = tuple[Body, steps.Earlier | None]  # all that an entry starts from; a first entry has nothing earlier


async def claim(tx: Tx, lane: str, limit: int) -> tuple[list[tuple[Record, Claimed]], float]:
    """Start one account's messages that are due. Returns them, and the seconds until the next is due."""
    started = []
    for record in await tx.due(Record, lane, limit):
        profile = await tx.profile(record.channel)
        if not (profile.merge or record.album or record.cut) or await _gather_burst(tx, record, profile):
            session_queue.enter(tx, record, "running")
            record.attempts, record.remote = record.attempts + 1, None
            record.due = tx.now + tx.lease
            started.append(record)
        tx.put(record)
    bodies = await tx.get_many(Body, [record.id for record in started])
    entered_before = [record for record in started if record.attempts > 1]
    earlier = await steps.load_earlier(tx, entered_before) if entered_before else {}
    claimed = [(record, (body, earlier.get(record.id))) for record, body in zip(started, bodies, strict=True)]
    return claimed, await tx.next_due(Record, lane)


def _wait_after(record: Record, rules: Profile) -> float:
    return max(rules.merge, pieces.PART_WAIT if record.album or record.cut else 0)


async def _gather_burst(tx: Tx, first: Record, rules: Profile) -> bool:
    """Merge the messages that closely follow `first` into it.

    Returns False, and delays `first`, while more may come.
    """

    def is_fresh(record: Record) -> bool:
        return not (record.attempts or record.owner or record.retried_at)

    if not is_fresh(first) or first.received > tx.now + 1:  # or the clock has been set back
        return True
    burst, sender = [first], (first.sender, first.thread)
    closes = first.received + min(_wait_after(first, rules), rules.merge_max)
    queue = [one for one in await tx.find(Record, "queue", first.session, MAX_MERGED) if one.id > first.id]
    for record in queue:
        is_own = (record.sender, record.thread) == sender
        if burst[-1].cut and not is_own:  # others may write between two pieces
            continue
        if not (is_own and is_fresh(record)):
            break
        is_close = record.received <= closes and (rules.merge or (first.album and record.album == first.album))
        if not (is_close or await pieces.is_continued_by(tx, burst[-1], record)):
            break
        burst.append(record)
        closes = min(record.received + _wait_after(record, rules), first.received + rules.merge_max)
    else:
        if tx.now < closes and len(burst) < MAX_MERGED:
            first.due = closes
            return False
    if len(burst) > 1:
        body, *later = await tx.get_many(Body, [record.id for record in burst])
        tx.put(replace(body, merged=[other.message for other in later]))
        first.language = burst[-1].language  # a picture may have come before the words about it
    for record in burst[1:]:
        first.note(tx.now, "merged", record.key)
        record.owner = first.key
        session_queue.enter(tx, record, "done", f"merged into {first.key}")
        session_queue.store_finished(tx, record)
    return True


async def require_lease(tx: Tx, claimed: Record) -> Record:
    """Return the current record, or raise `Fenced` if this attempt has ended or been taken over."""
    record = await tx.get(Record, claimed.id)
    if record is None or record.state != "running" or record.attempts != claimed.attempts:
        raise Fenced("this run has ended or been taken over")
    return record


async def may_go_on(tx: Tx, claimed: Record) -> Record:
    """Like `require_lease`, but also raises `Fenced` if the message is being cancelled. Call it before a new step."""
    if (record := await require_lease(tx, claimed)).stopping:
        raise Fenced("this run is being cancelled")
    return record


async def give_to_remote(tx: Tx, record: Record, token: str, timeout: float, said: str) -> None:
    """Record that a remote agent now has this run, and may call back with `token` until the timeout."""
    record.remote = Remote(derive(token), record.attempts, tx.now + timeout, said)
    tx.put(record)


def leave_pending(tx: Tx, record: Record) -> None:
    """Free the worker while a remote agent goes on.

    The session's later messages wait until the run ends or times out.
    """
    assert record.remote
    record.substate, record.due = "pending", record.remote.deadline
    record.note(tx.now, "pending")
    tx.topics.add(WATCH)
    tx.put(record)


async def time_out(tx: Tx, record: Record) -> None:
    """End a pending run whose agent has not finished by its deadline."""
    if await stop_at_unknown(tx, record, []):
        return
    if record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
    else:
        await fail(tx, record, "the agent did not finish its pending run within its timeout")


async def succeed(tx: Tx, record: Record, parts: list[str], target: Target | None = None) -> None:
    if parts:
        await edits.replace_preview(tx, record, await replies.post_final(tx, record, parts, target))
    await session_queue.finish(tx, record, "done")


async def fail(tx: Tx, record: Record, reason: str, notice: str = "failed") -> None:
    record.unreachable_since = None  # the agent has had the message, so an edit comes too late
    await _end_as_failed(tx, record, reason, notice)


async def _end_as_failed(tx: Tx, record: Record, reason: str, notice: str = "failed") -> None:
    await edits.replace_preview(tx, record, await endings.tell(tx, record, notice))
    await session_queue.finish(tx, record, "failed", reason)


async def interrupt(tx: Tx, record: Record, reason: str) -> None:
    await edits.replace_preview(tx, record, await endings.tell(tx, record, "interrupted"))
    await session_queue.finish(tx, record, "interrupted", reason)


async def diverge(tx: Tx, record: Record, reason: str) -> None:
    """Interrupt a run that no longer matches its journal.

    Only an operator's retry may take another path. It starts again from the top, and asks every question anew.
    """
    if record.attempts != record.retry_entry:
        return await interrupt(tx, record, reason)
    await questions.void_all(tx, record, "the handler no longer does what it did before it asked its question")
    await steps.forget_path(tx, record)
    return session_queue.run_again(tx, record, "the retry takes another path than the earlier entries")


async def postpone(tx: Tx, record: Record, reason: str, at_least: float = 0) -> None:
    """Queue a message again because its agent could not be reached, or fail it if the outage has lasted too long.

    Each delay is half as long as the outage so far, or as long as the agent asks for.
    """
    record.unreachable_since = record.unreachable_since or tx.now
    outage = tx.now - record.unreachable_since
    if outage >= UNREACHABLE_FOR:
        await _end_as_failed(tx, record, f"{reason}, for {UNREACHABLE_FOR // 60} minutes")
        for following in await tx.find(Record, "queue", record.session, 1):  # its time in the queue was the same outage
            following.unreachable_since = max(record.unreachable_since, following.changed_at)
            tx.put(following)
    else:
        session_queue.run_again(
            tx, record, reason, delay=max(min(at_least, LONGEST_WAIT), min(60, max(0.5, outage / 2)))
        )


async def stop_at_unknown(tx: Tx, record: Record, met: list[str]) -> bool:
    """End the run if the outcome of one of its actions is unknown. Returns True if the run has ended.

    `met` lists the unknown actions that the run came across. The actions that it leaves open become unknown too.
    """
    suspects = list(dict.fromkeys([*met, *record.open_actions]))
    names = []
    for id in suspects:
        action = await tx.need(Action, id)
        if id in record.open_actions:
            await audit.enter(
                tx, action, "unknown", "the run ended during this action, so it may or may not have happened"
            )
        if action.state == "unknown" and not action.idempotent:
            action.substate = ""
            if record.id not in action.blocked:
                action.blocked.append(record.id)
            record.blocked_on += [] if record.stopping else [id]  # resolving the action must not resume a cancelled run
            names.append(action.name)
        tx.put(action)
    record.open_actions = []
    if names:
        await interrupt(tx, record, f"it is unknown whether {', '.join(names)} happened")
    elif met and record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
    elif met:
        session_queue.run_again(tx, record, "the action that stopped this run has been resolved")
    return bool(names or met)


async def recover(tx: Tx, record: Record, *, crashed: bool) -> None:
    """Resume, interrupt or cancel a running message whose process has died or is stopping."""
    record.unreachable_since = None  # the agent may have had the message
    if await stop_at_unknown(tx, record, []):
        return
    record.crashes += crashed
    cause = "the gateway died during the run" if crashed else "the gateway was stopped during the run"
    if record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
    elif (await tx.profile(record.channel)).on_crash == "hold" and not record.desk_work:
        await interrupt(tx, record, cause)
    elif record.crashes >= MAX_CRASHES:
        await interrupt(tx, record, f"{cause}, {MAX_CRASHES} times")
    else:
        session_queue.run_again(tx, record, cause)
