"""An answer that names its question counts. A request that is put to someone else is always decided so."""

import pytest

from gateway import Never, Rate, Unknown
from gateway.admin.erasure import Person
from gateway.ledger.consent import naming
from gateway.model.documents import Operator, StoredReply
from gateway.store.sqlite import tx as sqlite_tx
from tests.support.shop import BOSS, CLOSED, FORBIDDEN, Office, code, name, openings
from tests.support.world import Platform

APPROVED, REFUSED = "You approved this:", "You refused this:"


async def claims(office, *amounts):
    """The codes of their questions."""
    return [code((await office.say(f"claim {amount}"))[0]) for amount in amounts]


@pytest.mark.every_store
async def test_a_code_decides_once_in_its_own_chat_and_the_decider_is_told(office):
    five, other = await claims(office, 5, 5000)
    assert await office.say(f"yes {five}") == [f"re: yes {five}"]  # not in that chat
    assert sorted(await office.say(f"好的{five.lower()}", **BOSS)) == [f"{APPROVED}\n\nPay claim 5?", "claim 5: True"]
    assert await office.say(f"yes {five}", **BOSS) == [CLOSED]
    assert sorted(openings(await office.say(f"不行，太贵了 #{other}", **BOSS))) == [REFUSED, "claim 5000: False"]


@pytest.mark.parametrize("override", ["\u202e", "&#x202E;", "&#8238;"])
async def test_a_requester_cannot_make_a_question_read_backwards(office, override):
    (question,) = await office.say(f"claim {override}0001")
    assert question.startswith("Pay claim \ufffd0001?")


@pytest.mark.parametrize("form", ["yes {} {}", "no {}, yes {}", "yes {}\nyes {}"])
async def test_two_codes_decide_nothing_and_get_the_questions_again(office, form):
    said = await office.say(form.format(*await claims(office, 5, 7)), **BOSS)
    assert openings(said)[1:3] == ["Pay claim 5?", "Pay claim 7?"]


@pytest.mark.parametrize("form", ["否 {} 太贵了", "驳回 {}", "no {}, too dear"])
async def test_a_no_may_give_its_reason(office, form):
    assert "claim 5: False" in await office.say(form.format(*await claims(office, 5)), **BOSS)


@pytest.mark.parametrize("form", ["{}", "yes {} go ahead and pay"])
async def test_a_code_with_no_plain_answer_gets_ones_own_question_again(world, shop, form):
    chat = await world(shop, answers={"named_only": True})
    (question,) = await chat.say("pay")
    assert await chat.say(form.format(code(question))) == [question]
    assert await chat.say(f"no {code(question)}, too dear") == ["not paid", f"re: no {code(question)}, too dear"]


@pytest.mark.parametrize("form", ["{} yes", "Yes: {}.", "ＹＥＳ {wide}", "yes\n{}", "yes #{}"])
async def test_a_code_counts_as_people_type_it(office, form):
    (five,) = await claims(office, 5)
    wide = "".join(chr(ord(character) + 0xFEE0) for character in five)
    assert "claim 5: True" in await office.say(form.format(five, wide=wide), **BOSS)


@pytest.mark.parametrize("text", ["ok thanks", "👍", "no", "yes K7M2", "yes B4X7Q"])
@pytest.mark.stores_in_turn
async def test_a_managers_bare_or_mistyped_answer_gets_the_open_questions_again_and_runs(office, text):
    codes = await claims(office, 5, 5000)
    several, *again, chat = await office.say(text, **BOSS)
    assert (openings(again), [*map(code, again)]) == (["Pay claim 5?", "Pay claim 5000?"], codes)
    assert (several.startswith("Several"), chat, (await office.states())[:2]) == (True, f"re: {text}", ["waiting"] * 2)


async def test_ok_thanks_after_one_decision_leaves_the_other_open(office):
    older, _ = await claims(office, 5, 5000)
    await office.say(f"no {older}", **BOSS)
    office.clock.now += 3600
    assert openings(await office.say("ok thanks", **BOSS)) == ["Pay claim 5000?", "re: ok thanks"]


async def test_a_mistyped_code_does_not_refuse_the_senders_own_question(chat):
    await chat.say("pay")
    assert openings(await chat.say("yes K7M2")) == ["Pay 5?"]


async def test_two_names_in_one_answer_are_none(office):
    five, other = await claims(office, 5, 5000)
    await office.say(f"yes {other}", quoted_id=office.shown[0].id, **BOSS)
    await office.say(f"yes {five} {other}", **BOSS)
    assert (await office.states())[:2] == ["waiting"] * 2


async def test_a_quote_picks_one_of_several_and_other_words_bring_it_again(office):
    await claims(office, 5, 5000)
    quote = {"quoted_id": office.shown[0].id, **BOSS}
    advice, again = openings(await office.say("yes, but only 3", **quote))
    assert advice.startswith("Nothing has been approved") and again == "Pay claim 5?"
    assert "claim 5: True" in await office.say("yes", **quote)
    assert await office.say("yes", **quote) == [CLOSED]
    assert await office.say("what was this for?", **quote) == ["re: what was this for?"]


async def test_a_quote_without_an_id_counts_only_if_it_holds_the_code(chat):
    chat.gives_ids = False
    await chat.say("pay")
    (again,) = await chat.say("yes", quoted_id="x", quoted="Pay 5?")
    assert await chat.say("yes", quoted_id="x", quoted=again) == ["paid"]


async def test_a_code_in_someone_elses_words_does_not_make_a_quote_of_them_an_answer(office):
    office.handler.options = {"to": "chat/main:chat:ops", "by": ["bo"]}
    (five,), ops = await claims(office, 5), {"session_key": "ops", "group": True}
    bait = await office.deliver(office.type(f"lunch? {five}", sender="eve", **ops))
    await office.say("yes", sender="bo", quoted_id=bait.id, quoted=bait.text, **ops)
    assert await office.say(f"yes {five}", sender="eve", **ops) == [FORBIDDEN]
    assert (await office.states())[0] == "waiting"


@pytest.mark.parametrize("text", ["where is my order #B4X7Q", "yes #B4X7Q"])
async def test_with_no_question_a_text_that_looks_like_a_code_is_an_ordinary_message(office, text):
    assert await office.say(text) == [f"re: {text}"]


async def test_no_two_questions_of_a_chat_get_one_code(office, monkeypatch):
    monkeypatch.setattr(naming, "make_code", lambda id, attempt: f"K7M2{'QRS'[attempt]}")
    (first,) = await claims(office, 5)
    await office.say(f"no {first}", **BOSS)
    assert [first, *await claims(office, 6, 7)] == ["K7M2Q", "K7M2R", "K7M2S"]


async def test_someone_elses_ask_is_answered_by_name_at_any_length(world):
    async def handler(message, run):
        return await run.ask("Why?", to="chat/main:user:boss") if message.sender == "ada" else "talk"

    chat = await world(handler)
    (question,) = await chat.say("claim")
    assert await chat.say("because", **BOSS) == ["talk"]
    assert "so " * 400 + "C#" in await chat.say("so " * 400 + f"C# {code(question)}", **BOSS)


async def test_a_long_question_still_says_how_to_name_it(office):
    *_, how = await office.say("claim " + "x" * 3900)
    assert max(map(len, office.texts)) <= Platform.reply_limit
    assert any(text.endswith("True") for text in await office.say(f"yes {code(how)}", **BOSS))
    assert max(map(len, office.texts)) <= Platform.reply_limit


async def test_a_yes_does_not_pass_to_another_approver(office):
    (five,) = await claims(office, 5)
    office.handler.options = {"to": "chat/main:user:cfo"}
    await office.say(f"yes {five}", **BOSS)
    assert ([shown.to for shown in office.shown if shown.text.startswith("Pay")], (await office.states())[0]) == (
        ["boss", "cfo"],
        "waiting",
    )


@pytest.mark.every_store
@pytest.mark.parametrize("refused", ["A is 5", "Pay it?"])
async def test_a_question_whose_text_is_refused_is_undelivered_at_once(chat, refused):
    chat.refuse = lambda text: Never("refused") if text == refused else None
    assert [text for text in await chat.say("bill") if text != "A is 5"][1:] == ["not paid"]  # after a notice


async def test_a_yes_to_text_that_may_not_have_arrived_gets_all_of_it_anew(chat):
    chat.refuse = lambda text: Unknown("HTTP 502") if text == "A is 5" else None
    await chat.say("bill")
    chat.refuse = lambda text: None
    assert await name(chat) == ["A is 5", "Pay it?"]
    assert await chat.say("yes", quoted_id="out0") == [CLOSED]
    assert await name(chat) == ["paid"]


async def test_erasing_the_requester_reaches_every_copy_of_their_request(office):
    (secret,) = await claims(office, "secret")
    for text in ("ok", f"yes {secret}"):
        await office.say(text, **BOSS)
    person = await Person.find(office.store, "ada")
    await person.erase(office.store, Operator("op"))
    assert [reply.text async for reply in office.store.every(StoredReply) if "secret" in reply.text] == []


async def test_typing_reads_as_much_with_many_questions_open_as_with_a_few(office, monkeypatch):
    async def documents_read(text):
        with monkeypatch.context() as patch:
            read, unpack = [], sqlite_tx.unpack
            patch.setattr(sqlite_tx, "unpack", lambda *args: read.append(1) or unpack(*args))
            await office.deliver(office.type(text, **BOSS))
        await office.work()
        return len(read)

    costs = []
    for count in (6, 1, 1, 1, 100):
        *_, last = await claims(office, *range(count))
        office.store.clock.now += 60  # just after a reply, that reply is read too
        costs.append([await documents_read(text) for text in ("hello", "ok", "yes B4X7Q", f"yes {last}")])
    assert costs[-2] == costs[-1]  # the first rounds find less that is stored


async def test_a_question_ends_at_its_timeout_or_as_soon_as_it_cannot_be_delivered(office):
    office.handler.options |= {"timeout": "3d"}
    await office.say("claim 1")
    office.clock.now += 2 * 86400
    office.refuse = lambda text: Never("they have left") if text.startswith("Pay") else None
    assert await office.say("claim 2") == ["claim 2: False"]
    office.clock.now += 86400
    await office.work()
    assert office.texts[-1] == "claim 1: False"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"to": "chat/main:chat:ops"}, "say who may answer"),
        ({"by": []}, "one or more ids"),
        ({"by": ["boss"]}, "say where to ask them"),
        ({"by": "chat/main:user:boss"}, "goes in to="),
        ({"to": "boss"}, "provider/name:user:ID"),
        ({"timeout": "soon"}, "not a duration"),
    ],
)
async def test_a_question_that_nobody_could_answer_is_an_error(office, options, advice):
    office.handler.options = options
    await office.say("claim")
    assert advice in (await office.messages())[0]["reason"]


async def test_what_is_sent_to_the_senders_own_address_is_covered_by_their_yes(world):
    async def handler(message, run):
        await run.send("chat/main:user:ada", "details")
        return str(await run.approve("Go?"))

    chat = await world(handler)
    chat.refuse = lambda text: Never("no", unreachable=True) if text == "details" else None
    assert await chat.say("hi") == ["False"]


async def test_a_question_goes_ahead_of_a_burst_of_sends(world, monkeypatch):
    monkeypatch.setattr(Platform, "rates", (Rate(10, 1),))
    office = await world(Office())
    for number in range(60):
        await office.gateway.sends.admit(str(number), f"chat/main:user:{number}", "news")
    assert "Pay claim?" in openings(await office.say("claim"))


async def test_the_code_of_a_closed_question_in_other_talk_is_an_ordinary_message(chat):
    await chat.say("name")
    await chat.say("Ada")
    text = f"what became of {(await chat.operations.show('in0'))['questions'][0]['code']}? And cancel my order"
    assert await chat.say(text) == [f"re: {text}"]


async def test_erasing_an_approver_stops_a_run_that_has_gone_on_and_tells_its_sender(world):
    async def handler(message, run):
        if await run.approve("Pay 5?", to="chat/main:user:boss"):
            await run.once("pay", lambda: None)
            await run.ask("Reference?")

    chat = await world(handler)
    await chat.say(f"yes {code((await chat.say('go'))[0])}", **BOSS)
    await (await Person.find(chat.store, "boss")).erase(chat.store, Operator("op"))
    await chat.work()
    assert (chat.texts[-1], (await chat.states())[0]) == (
        "Stopped. These steps had already started, and have not been undone:\n\npay",
        "cancelled",
    )
