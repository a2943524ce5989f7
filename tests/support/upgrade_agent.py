"""Run by an earlier release, and then by this one."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import agent
from agent import effect, gate, note, path

import gateway


async def handle(message, run):
    note("runs", message.text)
    word, _, rest = message.text.partition(" ")
    if script := globals().get(f"do_{word}"):
        return await script(run, rest)
    if word == "charge":
        return await run.once("charge", effect(f"charge {rest}", f"ch_{rest}"), key=rest, scope="global")
    if word == "ask":
        await run.reply(f"checking {rest}")
        await run.once("before", effect(f"before {rest}"))
        if await run.approve(f"Go {rest}?"):
            while path("pause").exists():
                await asyncio.sleep(0.01)
            await run.once("go", effect(f"went {rest}"))
            return f"{rest} is {await run.ask('Name?')}"
    if word == "bill":
        await run.reply(f"it costs {900 if path('gate').exists() else 10}")
        return str(await run.approve("Pay it?"))
    if word == "claim":
        if await run.approve(f"Pay {rest}?", to=f"{message.channel}:chat:chat1", by=["ou_ada", "ada"]):
            await run.once("pay", effect(f"paid {rest}"))
        return None
    if word == "file":
        file = await run.once("draw", effect("drawn", gateway.File("a.txt", b"drawn once")))
        return file.data.decode() if await run.approve("Show?") else None
    if word == "remote":
        note("tokens", f"/runs/{run.record_id} {await run.hand_over(600)}")
        run.leave_pending()
    if word == "hang":
        await run.reply("working")
        note("effects", run.id)
        await run.once("hang", hang)
    return f"re: {message.text}"


async def hang():
    path("hanging").touch()
    await gate()


async def frozen(message, run):
    """The tests' agent as it was when the frozen stores were written."""
    if not message.text.startswith("nap"):
        return await agent.handle(message, run)
    await run.once("before", effect("before"))
    await run.sleep(message.text.partition(" ")[2])
    await run.once("after", effect("after"))
    return "awake"


def is_upgraded():
    return path("upgraded").exists()


def price():
    return 900 if is_upgraded() else 10


def act(run, name, case):
    return run.once(name, effect(f"{case}: {name}"))


async def pay_if(is_approved, run, case):
    if not is_approved:
        return "not paid"
    await act(run, "pay", case)
    return "paid"


async def do_own(run, case):
    await run.reply("checking")
    await act(run, "check", case)
    return await pay_if(await run.approve("Pay?"), run, case)


async def do_managed(run, case):
    await run.reply("asking")
    return await pay_if(await run.approve("Pay?", to="web/main:chat:office", by=["boss"]), run, case)


async def do_twice(run, case):
    name = await run.ask("Name?")
    await run.reply(f"hello {name}")
    await act(run, "greet", case)
    return await pay_if(await run.approve("Pay?"), run, case)


async def do_gather(run, case):
    """The first task gets on only when the second is slow, which it is after the upgrade."""

    async def first():
        if await run.approve("Pay A?"):
            await asyncio.sleep(0 if is_upgraded() else 60)
            await run.reply("paying A")
            await act(run, "A", case)

    async def second():
        await asyncio.sleep(0.3)
        if await run.approve("Pay B?"):
            await act(run, "B", case)

    await asyncio.gather(first(), second())
    return "both"


async def do_quote(run, case):
    await run.reply(f"it costs {price()}")
    return await pay_if(await run.approve("Pay?"), run, case)


async def do_offer(run, case):
    await act(run, "check", case)
    return await pay_if(await run.approve(f"Pay {price()}?"), run, case)


async def do_rounds(run, case):
    for number, seconds in enumerate((0.01, 3600, 0.01)):
        await run.reply(f"round {number}")
        await run.once("round", effect(f"{case}: {number}"), key=number, scope="message")
        await run.sleep(seconds)
    return "awake"


async def do_keyed(run, case):
    await run.sleep(0.01, key="short")
    await run.sleep("1h", key="long")
    return await pay_if(True, run, case)


async def do_until(run, case):
    await run.reply(f"until {price()}")
    await run.sleep(until=datetime.now(UTC) + timedelta(hours=1))
    return await pay_if(True, run, case)


async def do_trial(run, case):
    if not is_upgraded():
        await run.sleep("1h")
    await run.sleep("14d")
    return await pay_if(True, run, case)


async def do_book(run, case):
    return await run.once("book", effect(f"{case}: book", "seat 7"), key=case, scope="global")


async def do_informed(run, case):
    """It reads all that it can, and then sleeps or asks."""
    count = await run.state.get("count", 0)
    await run.state.set("count", count + 1)
    turns, seat = len(await run.history()), await do_book(run, case)
    if "asleep" in case:
        assert (await run.look_up("book", key=case, scope="global")).result == seat
        await run.sleep("1h")
    await run.approve("Go on?")
    return f"{await run.state.get('count')} {turns > 0} {seat}"


def bank(case):
    """It fails until the upgrade, in the way that the case names."""

    def pay():
        note("effects", f"{case}: {'pay' if is_upgraded() else 'fail'}")
        if not is_upgraded():
            raise ConnectionError("no answer") if "idempotent" in case else gateway.NotDone("declined")

    return pay


async def has_paid(run, case):
    options = {"key": case, "scope": "global"} if "business" in case else {"key": 1, "scope": "message"}
    with contextlib.suppress(ConnectionError if "idempotent" in case else gateway.NotDone):
        await run.once("pay", bank(case), idempotent="idempotent" in case, **options)
        return True
    return False


async def do_try(run, case):
    while not await has_paid(run, case):
        if not await run.approve("Try again?"):
            return "not paid"
    return "paid"


async def do_once(run, case):
    return str(await has_paid(run, case))


async def do_insist(run, case):
    if await has_paid(run, case) or await has_paid(run, case):
        return "paid"
    return await pay_if(await run.approve("Try again?"), run, case)


async def do_fail(run, case):
    await run.reply("checking")
    await run.approve("Pay?")
    await act(run, "check", case)
    await run.once("pay", bank(case))
    return "paid"


async def do_doubt(run, case):
    await run.approve("Pay?")
    await run.reply("paying")
    await run.once("pay", bank(f"{case} idempotent"))
    await act(run, "mail", case)
    return "paid"


async def do_block(run, case):
    await gate(case or "gate")
