"""The tests' agent. A message's first word picks what it does, and it writes down every run and effect."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import gateway  # the last release runs this file too, and has no `File`
from gateway import AttachmentError, NotDone, NotStarted, action_token

PICTURE = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


def path(name):
    return Path(os.environ["TEST_FOLDER"], name)


def note(name, line):
    with path(name).open("a") as file:
        file.write(f"{line}\n")


async def gate(name="gate"):
    while not path(name).exists():
        await asyncio.sleep(0.01)


def effect(line, result=None):
    def function():
        note("effects", line)
        return result

    return function


async def handle(message, run):
    note("runs", message.text.replace("\n", "/"))
    word, _, rest = message.text.partition(" ")
    if script := globals().get(f"do_{word}"):
        return await script(message, run, rest)
    return f"re: {message.text}"


async def describe(message, run):
    names = ("key", "id", "session", "sender", "sender_name", "text", "group", "quoted", "quoted_id")
    seen = {name: getattr(message, name) for name in names}
    seen["attachments"] = [[item.kind, item.name, item.mime_type] for item in message.attachments]
    note("runs", json.dumps(seen))


async def fetch(message, run):
    try:
        return " ".join([(await item.read()).decode() for item in message.attachments])
    except AttachmentError as error:
        return str(error)


async def do_say(message, run, rest):
    return rest


async def do_silent(message, run, rest):
    return None


async def do_block(message, run, rest):
    await gate()
    return f"unblocked {rest}".strip()


async def do_interim(message, run, rest):
    await gate("interim")
    await run.reply("nearly there")
    await gate()


async def do_slow(message, run, rest):
    await asyncio.sleep(0.02)
    note("effects", rest)
    return rest


async def do_raise(message, run, rest):
    if not path("gate").exists():
        raise RuntimeError(rest)
    return "mended"


async def do_exit(message, run, rest):
    sys.exit(3)


async def do_cancel(message, run, rest):
    raise asyncio.CancelledError


async def do_number(message, run, rest):
    return 42


async def do_unreachable(message, run, rest):
    raise NotStarted("no back end")


async def do_die(message, run, rest):
    os.kill(os.getpid(), signal.SIGKILL)


async def do_hog(message, run, rest):
    time.sleep(1.5)


async def do_several(message, run, rest):
    for number in range(3):
        await run.reply(f"part {number}")
    return "end"


async def do_work(message, run, rest):
    await run.reply(f"working {time.time_ns()}", key="working")
    receipt = await run.once("mail", effect(f"mail {rest}".strip(), "receipt"))
    return f"sent {receipt}"


async def do_consent(message, run, rest):
    await run.reply("draft")
    if await run.approve("Mail it?"):
        return f"sent {await run.once('mail', effect('mail', 'receipt'))}"
    return "not sent"


async def do_nap(message, run, rest):
    """It fails if an entry reads another time than its first action saw, or if the count is not raised exactly once."""
    now, naps = await run.read(time.time_ns), await run.state.get(run.id, 0)
    await run.state.set(run.id, naps + 1)
    assert await run.once("before", effect("before", now)) == now
    await run.sleep(rest or 0.05)
    assert await run.state.get(run.id) == 1
    await run.once("after", effect("after"))
    return "awake"


async def do_branch(message, run, rest):
    await run.reply(f"looking {time.time_ns()}", key="looking")
    if not path("gate").exists():
        await run.reply("the bank is down")
        raise ConnectionError
    await run.reply("your balance is 42")


async def do_stages(message, run, rest):
    first = await run.once("first", effect("first", {"n": (1, 2)}))
    await run.reply("half way")
    await gate()
    await run.once("second", effect("second"))
    return json.dumps(first)


async def do_pay(message, run, rest):
    scope, key = rest.split()

    async def charge():
        note("effects", f"charge {key}")
        await gate()
        if path("timeout").exists():
            raise TimeoutError("the bank is silent about card 4242")
        return f"ch_{key}"

    return f"paid {await run.once('charge', charge, key=key, scope=scope)}"


async def do_swallow(message, run, rest):
    with contextlib.suppress(BaseException):
        await run.once("risky", lambda: 1 / 0)
    with contextlib.suppress(BaseException):
        await run.once("next", effect("next"))
    return "all is well"


async def do_impatient(message, run, rest):
    async def slow():
        has_begun.set()
        await gate()

    has_begun, action = asyncio.Event(), asyncio.create_task(run.once("slow", slow))
    await has_begun.wait()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(action, 0.01)
    return "gave up"


async def do_loop(message, run, rest):
    for name in ("ada", "bo"):
        await run.once("mail", effect(name), **({"key": name, "scope": "message"} if rest else {}))
    return "mailed"


async def do_twins(message, run, rest):
    async def slow():
        note("effects", "twin")
        await asyncio.sleep(0.1)
        return 7

    return str(await asyncio.gather(*(run.once("twin", slow, key=1, scope="message") for _ in range(2))))


async def do_flaky(message, run, rest):
    def call():
        note("effects", action_token())
        if not path("gate").exists():
            raise NotDone("refused") if rest == "notdone" else ConnectionResetError

    try:
        await run.once("call", call, idempotent=rest == "idempotent")
    except Exception:
        await run.reply("that failed")
        raise
    await run.reply("that worked")


async def do_result(message, run, rest):
    await run.once("odd", effect("odd", {"set": {1}, "big": "x" * 300_000, "nan": float("nan")}[rest]))


async def do_threaded(message, run, rest):
    def blocking():
        while not path("gate").exists():
            time.sleep(0.01)

    await run.once("blocking", blocking)
    return "thread done"


async def do_misuse(message, run, rest):
    await run.once("x", effect("x"), **json.loads(rest))


async def do_approve(message, run, rest):
    await run.reply("checking")
    return await do_go(message, run, rest)


async def do_go(message, run, rest):
    if not await run.approve(f"Go {rest}?"):
        return f"refused {rest}"
    await run.once("go", effect(f"went {rest}"))
    return f"approved {rest}"


async def do_late(message, run, rest):
    await gate()
    return str(await run.approve("Late?"))


async def do_twice(message, run, rest):
    return f"{await run.ask('Name?')}+{await run.ask('Name?')}"


async def do_price(message, run, rest):
    price = 900 if path("gate").exists() else 10
    return f"paid {price}" if await run.approve(f"Pay {price}?") else "not paid"


async def do_where(message, run, rest):
    return message.address


async def do_ship(message, run, rest):
    await run.send(rest, "shipped", variables={"order": "A-17"})


async def do_tell(message, run, rest):
    await run.send(rest, "news")
    await run.approve("Go on?")


def contents(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


async def do_file(message, run, rest):
    name, size = rest.split()
    await run.reply("here", files=[gateway.File(name, contents(int(size)))])


async def do_picture(message, run, rest):
    await run.reply(files=[gateway.File("chart.png", PICTURE)])


async def do_return(message, run, rest):
    note("effects", " ".join(f"{item.kind}:{item.name}:{item.mime_type}" for item in message.attachments))
    await run.reply(files=[gateway.File(item.name, await item.read()) for item in message.attachments])


async def do_hang(message, run, rest):
    await gate("never")


async def do_choose(message, run, rest):
    return f"chose {await run.ask('Which?', choices=rest.split(','))}"


async def do_manager(message, run, rest):
    to, *by = rest.split()
    if not await run.approve("Refund?", to=to, by=by or None):
        return "refused"
    await run.once("refund", effect("refund"))
    return "approved"


async def do_draft(message, run, rest):
    for count in range(200):
        await run.preview(f"so far {count} <at id=all></at>")
    await gate()
    word, _, rest = rest.partition(" ")
    return await globals()[f"do_{word}"](message, run, rest)


async def do_bytes(message, run, rest):
    name, data = rest.split()
    await run.reply("here", files=[gateway.File(name, bytes.fromhex(data))])


async def do_lengthy(message, run, rest):
    await run.preview("汉" * 3400)
    await gate()
    return "汉" * 3400


async def do_report(message, run, rest):
    await run.preview("so far")
    await asyncio.sleep(0.05)
    await run.reply("report", files=[gateway.File("a.pdf", contents(9))])


async def do_receipt(message, run, rest):
    async def charge():
        note("effects", "charge")
        await gate()

    return f"receipt {(await run.once('charge', charge))['id']}"


async def do_remember(message, run, rest):
    await run.state.set("fact", rest)
    await run.reply(f"noted {rest}", files=[gateway.File(f"{rest}.txt", rest.encode())])
    return f"after {len(await run.history())}"
