"""Recalls and edits."""

import asyncio
import itertools

import pytest

from gateway import Attachment, NotStarted
from gateway.support.errors import Refused
from tests.support.shop import BOSS, CLOSED, code, openings
from tests.support.waiting import until

pytestmark = pytest.mark.every_store
STOPPED, NOT_UNDONE = "Stopped.", "These steps had already started, and have not been undone:\n\n"


async def handle(message, run):
    return str(await run.approve("Pay?")) if message.text == "pay" else f"re: {message.text}"


@pytest.fixture
async def chat(world):
    return await world(handle)


async def test_in_any_order_the_latest_edit_runs_and_a_recalled_message_does_not(chat):
    for recalled, order in itertools.product([False, True], itertools.permutations(range(3))):
        original = chat.type("old")
        chat.clock.now += 1
        first = chat.type("first", edits=original.id)
        chat.clock.now += 1
        last = chat.type("", recalls=original.id) if recalled else chat.type("last", edits=original.id)
        for index in order * 2:
            await chat.deliver((original, first, last)[index])
        await chat.work()
        assert (await chat.operations.show(original.key))["state"] == ("cancelled" if recalled else "done")
    assert (chat.texts, len(await chat.messages())) == (["re: last"] * 6, 36)


async def test_what_has_run_is_not_undone_or_run_again(chat):
    await chat.say("hi")
    assert await chat.say("changed", edits="in0") == await chat.say("", recalls="in0") == []
    assert await chat.states() == ["done"] * 3


async def test_a_recall_closes_its_question_and_lets_the_next_be_asked(chat):
    for _ in range(2):
        await chat.deliver(chat.type("pay"))
    await chat.work()
    assert openings(await chat.say("", recalls="in0")) == [STOPPED, "Pay?"]
    assert await chat.say("yes", quoted_id="out0") == [CLOSED]
    assert await chat.say("yes", quoted_id="out2") == ["True"]
    assert (await chat.states())[:2] == ["cancelled", "done"]


async def test_a_message_recalled_while_it_runs_asks_nothing(world):
    async def slow(message, run):
        await chat.deliver(chat.type("", recalls=message.id))
        return await handle(message, run)

    chat = await world(slow)
    assert (await chat.say("pay"), await chat.states()) == ([STOPPED], ["cancelled", "done"])


class Payer:
    """Asks, audits and pays. `meanwhile` happens between the last two."""

    def __init__(self, to=None):
        self.to, self.paid, self.meanwhile = to, 0, []

    async def __call__(self, message, run):
        if message.text.startswith("pay") and await run.approve("Pay?", to=self.to):
            await run.once("audit", lambda: None)
            while self.meanwhile:
                await self.meanwhile.pop()()
            await run.once("pay", self.pay)

    async def pay(self):
        self.paid += 1


async def not_started():
    raise NotStarted


async def asked(world, **options):
    """A chat whose question stands alone, and a yes to it that has yet to be delivered."""
    chat = await world(Payer())
    await chat.say("pay")
    chat.clock.now += 2
    return chat, chat.type("yes", **options)


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("change", ["recalls", "edits"])
@pytest.mark.parametrize("attachments", [[], [Attachment("image", "ref")]])
async def test_an_answer_that_is_taken_back_before_its_run_goes_on_is_asked_anew(world, change, attachments):
    chat, yes = await asked(world, attachments=attachments)
    await chat.deliver(yes)
    assert (openings(await chat.say("no", **{change: yes.id})), chat.handler.paid) == (["Pay?"], 0)


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("change", ["recalls", "edits"])
async def test_an_answer_that_is_taken_back_stops_its_run_before_the_next_action(world, change):
    chat, yes = await asked(world)
    chat.handler.meanwhile.append(lambda: chat.deliver(chat.type("no", **{change: yes.id})))
    await chat.deliver(yes)
    await chat.work()
    assert (chat.handler.paid, (await chat.states())[0]) == (0, "cancelled")
    assert chat.texts[1] == f"Stopped. {NOT_UNDONE}audit"


async def test_a_recalled_yes_stops_a_run_that_is_postponed(world):
    chat, yes = await asked(world)
    chat.handler.meanwhile.append(not_started)
    await chat.deliver(yes)
    await chat.work()
    await chat.say("", recalls=yes.id)
    assert (chat.handler.paid, (await chat.states())[0]) == (0, "cancelled")


async def test_after_a_recalled_yes_a_retry_asks_anew(world):
    chat, yes = await asked(world)
    chat.handler.meanwhile.append(lambda: 1 / 0)
    await chat.deliver(yes)
    await chat.work()
    await chat.say("", recalls=yes.id)
    assert (openings(await chat.retry()), chat.handler.paid) == (["Pay?"], 0)


async def test_a_recall_that_comes_too_late_is_told_what_was_done(world):
    chat, yes = await asked(world)
    await chat.deliver(yes)
    await chat.work()
    assert await chat.say("", recalls=yes.id) == [f"It is too late to stop. {NOT_UNDONE}audit, pay"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(("written", "edited"), [("no", "yes"), ("yes", "no"), ("yes", "ok")])
async def test_an_edit_never_grants_even_if_it_overtakes_its_message(world, written, edited):
    chat, _ = await asked(world)
    answer = chat.type(written)
    await chat.deliver(chat.type(edited, edits=answer.id))
    await chat.deliver(answer)
    await chat.work()
    assert (chat.handler.paid, (await chat.states())[0]) == (0, "waiting")


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("moment", ["before the yes", "before the run", "between actions", "after the run"])
async def test_an_edit_that_leaves_a_yes_as_it_was_changes_nothing(world, moment):
    chat, yes = await asked(world)

    async def edit_if(now):
        if now == moment:
            await chat.deliver(chat.type("yes", edits=yes.id))

    chat.handler.meanwhile.append(lambda: edit_if("between actions"))
    await edit_if("before the yes")
    await chat.deliver(yes)
    await edit_if("before the run")
    await chat.work()
    await edit_if("after the run")
    await chat.work()
    assert (chat.handler.paid, openings(chat.texts), await chat.states()) == (1, ["Pay?"], ["done"] * 3)


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(("text", "paid"), [("hello", 1), ("lunch?", 0)])
async def test_a_question_stands_alone_until_an_edit_changes_some_text(world, text, paid):
    chat = await world(Payer())
    for said in ("hello", "pay"):
        await chat.say(said)
    await chat.say(text, edits="in0")
    await chat.say("yes")
    assert chat.handler.paid == paid


async def test_a_command_is_obeyed_though_an_edit_to_the_same_text_overtakes_it(world):
    chat = await world(Payer(), agent={"commands": True})
    await chat.say("pay")
    stop = chat.type("/stop")
    await chat.deliver(chat.type("/stop", edits=stop.id))
    await chat.deliver(stop)
    assert (await chat.states())[0] == "cancelled"


async def test_an_edit_back_to_the_first_text_still_beats_an_older_edit(chat):
    original, older = await chat.deliver(chat.type("old")), chat.type("between", edits="in0")
    chat.clock.now += 1
    for edit in (chat.type("old", edits=original.id), older):
        await chat.deliver(edit)
    await chat.work()
    assert chat.texts == ["re: old"]


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("overtakes", [False, True])
async def test_a_manager_outside_allow_from_can_take_their_yes_back(world, overtakes):
    chat = await world(Payer("chat/main:user:boss"), account={"allow_from": ["ada"]})
    (question,) = await chat.say("pay")
    yes = chat.type(f"yes {code(question)}", **BOSS)
    for message in (yes, chat.type("", recalls=yes.id, **BOSS))[:: -1 if overtakes else 1]:
        await chat.deliver(message)
    await chat.work()
    assert (chat.handler.paid, (await chat.states())[0]) == (0, "waiting")


@pytest.mark.stores_in_turn
@pytest.mark.parametrize("recalled", ["in0", "in1"])
async def test_recalling_any_part_of_a_burst_stops_its_run(world, recalled):
    chat = await world(Payer(), account={"merge": 1})
    for text in ("pay", "900"):
        await chat.deliver(chat.type(text))
    chat.clock.now += 1
    await chat.work()
    assert (await chat.say("", recalls=recalled), (await chat.states())[0]) == ([STOPPED], "cancelled")


async def test_a_failed_message_that_is_then_recalled_cannot_be_retried(world):
    chat = await world(lambda message, run: 1 / 0)
    await chat.say("pay")
    await chat.say("", recalls="in0")
    with pytest.raises(Refused, match="recalled"):
        await chat.retry()


async def test_nobody_changes_anothers_message_and_a_lone_edit_never_runs(chat):
    early = chat.type("mine too")
    for message in (chat.type("forged", sender="eve", edits=early.id), early, chat.type("mine")):
        await chat.deliver(message)
    assert await chat.say("forged", sender="eve", edits=message.id) == ["re: mine too", "re: mine"]
    assert await chat.say("lone", edits="lost") == []
    with pytest.raises(Refused):
        await chat.operations.change_message("retry", "lost")


@pytest.mark.every_store(but="redis")  # there, no two messages of a session share a commit
async def test_one_that_comes_together_with_its_message_is_in_time(chat):
    chat.gateway.start()
    for change in ("recalls", "edits"):
        original = chat.type("old")
        await asyncio.gather(chat.deliver(original), chat.deliver(chat.type("new", **{change: original.id})))
    await until(lambda: chat.texts)
    await chat.gateway.stop()
    assert chat.texts == ["re: new"]


async def test_an_edit_that_comes_after_its_run_has_started_is_told_so_once(chat):
    await chat.say("pay")
    assert await chat.say("pay", edits="in0") == []
    (notice,) = await chat.say("pay less", edits="in0")
    assert "going by its earlier text" in notice
    assert (await chat.say("pay more", edits="in0"), (await chat.states())[0]) == ([], "waiting")


@pytest.mark.parametrize(
    ("file", "is_told"),
    [
        (Attachment("file", "2", "june.pdf", "application/pdf"), True),
        (Attachment("image", "2", "", "image/jpeg"), True),
        (Attachment("file", "a fresh reference", "may.pdf", "application/pdf"), False),
        (Attachment("file", ""), False),
        (Attachment("image", "2", is_quoted=True), False),
    ],
)
@pytest.mark.stores_in_turn
async def test_whoever_swaps_the_file_of_a_started_message_is_told_that_it_is_too_late(chat, file, is_told):
    await chat.say("pay", attachments=[Attachment("file", "1", "may.pdf", "application/pdf")])
    told = await chat.say("pay", edits="in0", attachments=[file])
    assert ["not by your edit" in text for text in told] == [True] * is_told


async def test_the_second_edit_of_a_manager_outside_allow_from_counts_though_both_overtake_their_yes(world):
    chat = await world(Payer("chat/main:user:boss"), account={"allow_from": ["ada"]})
    await chat.say("pay")
    yes = chat.type(f"yes {code(chat.texts[0])}", **BOSS)
    for text in (yes.text, "no"):
        await chat.say(text, edits=yes.id, **BOSS)
    await chat.deliver(yes)
    await chat.work()
    assert (await chat.states())[0] == "waiting"
