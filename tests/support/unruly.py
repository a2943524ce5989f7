"""Handlers that misbehave. Any other message goes to the tests' usual agent."""

import asyncio
import multiprocessing
import sys
import threading
import time

from gateway import NotDone
from tests.support import agent
from tests.support.agent import effect, note


async def handle(message, run):
    if script := globals().get(f"do_{message.text}"):
        note("runs", message.text)
        return await script(run)
    return await agent.handle(message, run)


async def boom():
    await asyncio.sleep(0.01)
    raise KeyError("boom")


async def leave():
    sys.exit(3)


async def do_group(run):
    async with asyncio.TaskGroup() as group:
        group.create_task(boom())


async def do_group_once(run):
    async def sibling():
        await asyncio.sleep(0.5)
        note("effects", "sibling")

    async with asyncio.TaskGroup() as group:
        group.create_task(run.once("sibling", sibling))
        group.create_task(run.once("risky", boom))


async def do_group_ask(run):
    try:
        await do_group(run)
    except* KeyError:
        pass
    return await run.ask("Name?")


async def do_stubborn(run):
    while True:
        try:
            await asyncio.sleep(1000)
        except:  # noqa: E722
            continue


async def insist(step):
    while True:
        try:
            return await step()
        except:  # noqa: E722
            continue


async def do_insist_ask(run):
    return await insist(lambda: run.ask("Name?"))


async def do_insist_once(run):
    await insist(lambda: run.once("risky", boom))


async def do_insist_misuse(run):
    await insist(lambda: run.reply(42))


async def do_exit_action(run):
    await run.once("leave", leave, idempotent=True)


async def do_exit_thread(run):
    await run.once("leave", sys.exit, idempotent=True)


async def do_exit_wait_for(run):
    await asyncio.wait_for(leave(), 5)


async def do_exit_callback(run):
    asyncio.get_running_loop().call_soon(sys.exit)
    await boom()


async def do_interrupt(run):
    async def interrupt():
        raise KeyboardInterrupt

    await asyncio.gather(interrupt())


async def do_cancel_self(run):
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def do_unprintable(run):
    class Unprintable(Exception):
        def __str__(self):
            raise ValueError

    raise Unprintable


async def do_hang_threads(run):
    await asyncio.gather(*(asyncio.to_thread(time.sleep, 1000) for _ in range(100)))


async def do_use_thread(run):
    return await asyncio.to_thread(str, "**from a thread** " * 50)


async def do_no_thread(run):
    threading.stack_size(2**50)
    try:
        await run.once("mail", effect("mail"))
    except NotDone:
        threading.stack_size(0)
        await run.once("mail", effect("mail"))
    return "mailed"


async def do_withdrawn(run):
    task = asyncio.create_task(run.once("mail", effect("mail")))
    for _ in range(3):  # into the write of its intent
        await asyncio.sleep(0)
    task.cancel()
    return "never mind"


async def do_fallback(run):
    async def charge():
        limit.reschedule(0)  # only now, so that it cannot run out before the action has begun
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)

    try:
        async with asyncio.timeout(None) as limit:
            await run.once("charge", charge)
    except TimeoutError:
        await run.once("charge elsewhere", effect("charged elsewhere"))


async def do_nested_actions(run):
    return await run.once("outer", lambda: do_many_actions(run))


async def do_own_loop(run):
    def in_thread():
        for number in range(20):
            asyncio.run(run.reply(str(number)))

    await asyncio.to_thread(in_thread)


async def do_fork(run):
    def idle(has_started):
        has_started.set()
        time.sleep(60)

    def fork():
        forks = multiprocessing.get_context("fork")
        process = forks.Process(target=idle, args=(has_started := forks.Event(),))
        multiprocessing.current_process().daemon = False  # as a gateway that no test has started
        process.start()
        has_started.wait(30)
        process.terminate()
        process.join()
        return process.exitcode

    return str(await run.once("fork", fork))


async def do_too_late(run):
    async def later():
        await asyncio.sleep(0.1)
        await run.reply("too late")

    run.kept = asyncio.create_task(later())


async def do_arguments(run):
    await run.once("mail", effect)


async def do_forget_reply(run):
    run.kept = asyncio.create_task(run.reply("left behind"))


async def do_many_actions(run):
    at_once, most = 0, 0

    async def work():
        nonlocal at_once, most
        most = max(most, at_once := at_once + 1)
        await asyncio.sleep(0.05)
        at_once -= 1

    await asyncio.gather(*(run.once("work", work, key=n, scope="message") for n in range(500)))
    return f"{most} at once"


async def do_many_replies(run):
    await asyncio.gather(*(run.reply(str(n) + " " * (n % 2 * 600)) for n in range(50)))


async def do_endless(run):
    while True:
        await run.reply("again")


async def do_bullets(run):
    return "```\ncode\n```\n" + "- a\n" * 249_000
