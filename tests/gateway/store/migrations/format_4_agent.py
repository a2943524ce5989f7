"""The handlers whose messages wait in the files `format_4.*`. Their calls on `run` must never change."""

import asyncio
import os
from pathlib import Path

import gateway


def note(name, line):
    with Path(os.environ["TEST_FOLDER"], name).open("a") as file:
        print(line, file=file)


def act(run, name, **options):
    def effect():
        note("effects", name)
        return f"{name} 77"

    return run.once(name, effect, **options)


def price():
    note("effects", "read")
    return 10


def decline():
    note("effects", "declined")
    raise gateway.NotDone("no funds")


async def every_step(run):
    """It leaves each kind of step in the journal, and then waits for a yes."""
    cost, count = await run.read(price), await run.state.get("count", 0)
    await run.state.set("count", count + 1)
    turns, _ = len(await run.history()), await run.fresh_start()
    earlier = await run.look_up("charge", key="42", scope="global")
    try:
        await run.once("card", decline)
    except gateway.NotDone as error:
        await run.reply(f"it costs {cost}", files=[gateway.File("bill.txt", str(error).encode())])
    if await run.approve("Pay?"):
        return f"{await act(run, 'pay')}, {cost}, {count}, {turns}, {earlier.state}"
    return "not paid"


async def handle(message, run):
    match message.text:
        case "charge":
            return await act(run, "charge", key="42", scope="global")
        case "bill":
            return await every_step(run)
        case "nap":
            await act(run, "before")
            await run.sleep("3650d")
            return await act(run, "after")
        case "unsure":
            await run.once("risky", lambda: 1 / 0)
            return await act(run, "next")
        case "raise":
            raise RuntimeError("oops")
        case "block":
            note("effects", "blocked")
            await asyncio.Event().wait()
    return f"re: {message.text}"


async def tick(message, run):
    await run.once("report", lambda: note("ticks", message.id))
