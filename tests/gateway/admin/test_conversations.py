"""The console's Conversations tab in Chromium. Page loads are the cost, so each test is a long visit."""

import time

import pytest
from playwright.async_api import expect

from tests.gateway.admin.test_console import button, console, fits  # noqa: F401
from tests.gateway.runtime.test_desk import BACK, JOINED, open_shop  # noqa: F401
from tests.support.waiting import until

# ruff: noqa: F811
NARROW = {"width": 320, "height": 640}
NASTY = f"<img src=x onerror=alert(1)> **Our team** {'w' * 150}"
PDF = {"name": "label.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1 ours"}


async def open_first(page):
    await page.click("#tab-conversations")
    await page.locator(".queue a").first.click()
    await expect(page.locator(".desk")).to_be_visible()


async def test_an_operator_answers_once_with_a_file_and_gives_the_conversation_back(open_shop, console):
    shop = await open_shop(desk=True)
    shop.customer.files["doc1"] = b"%PDF-1 theirs"
    for text in NASTY, "/human":
        await shop.writes(text)
    await shop.writes("", type="document", document={"id": "doc1", "filename": "bill.pdf"})
    await shop.writes("/human", chat="two", **{"from": "15550002"})
    page = await console(shop.server)
    await expect(page.locator("#tab-conversations .count.urgent")).to_have_text("2")
    await page.click("#tab-conversations")
    await expect(page.locator(".queue .row")).to_contain_text(["US.chat1", "US.two"])
    await expect(page.locator(".queue .waited").first).to_contain_text("Has waited")
    await open_first(page)
    await expect(page.locator(".by-customer .bubble")).to_have_text([NASTY, "/human", "bill.pdf"])
    assert await page.locator("img, .by-customer .bubble strong").count() == 0
    async with page.expect_download() as saving:
        await button(page, "bill.pdf").click()
    assert (await (await saving.value).path()).read_bytes() == b"%PDF-1 theirs"

    await page.fill("textarea", "A new one is on its way.")
    await page.set_input_files("[type=file]", [PDF, PDF | {"name": "empty.pdf", "buffer": b""}])
    await expect(page.locator(".composer .bad")).to_have_text("empty.pdf was not attached: it is empty.")
    await open_first(page)  # the draft outlives its view

    async def lose_the_response(route):
        await route.fetch()
        await route.abort()

    await page.route("**/answer", lose_the_response, times=1)
    await page.press("textarea", "Enter")
    await expect(page.locator(".composer .bad")).to_contain_text("may have been sent")
    await button(page, "Send").click()
    await expect(page.locator("textarea")).to_have_value("")
    await expect(page.locator(".by-colleague")).to_contain_text(["A new one is on its way.", "label.pdf"])
    await expect(page.locator(".party")).to_contain_text("With a person")
    await fits(page)
    await button(page, "Give back").click()
    await expect(page.locator(".by-bot").last).to_contain_text(BACK)
    await shop.server.quiet()
    assert shop.customer.shown[-4:] == [JOINED, "*Our team*\n\nA new one is on its way.", "[label.pdf]", BACK]
    assert [shown.data for shown in shop.customer.shown if shown.data] == [PDF["buffer"]]

    await page.click("#tab-audit")
    await expect(page.locator("#audit .row")).to_contain_text(["went back to the bot", "A person took", "left the bot"])
    async with page.expect_response("**/api/audit?*kind=handover*") as search:
        await page.select_option("[name=kind]", "handover")
    assert len((await (await search.value).json())["rows"]) == 4
    await page.locator("#audit a").first.click()
    await expect(page.locator(".party")).to_contain_text("With the bot")


@pytest.mark.exhaustive
async def test_new_words_leave_the_draft_the_selection_and_the_readers_place_alone(open_shop, console):
    shop = await open_shop(desk=True)
    for text in "/human", "line\n" * 60:
        await shop.writes(text)
    page = await console(shop.server)
    await open_first(page)
    scroller, theirs = page.locator(".scroller"), page.locator(".by-customer .bubble")
    await page.fill("textarea", "One mom")
    await shop.writes("first")
    await expect(theirs.last).to_have_text("first")
    await expect(theirs.last).to_be_in_viewport()
    await page.keyboard.type("ent")
    await expect(page.locator("textarea")).to_have_value("One moment")

    await scroller.evaluate("node => node.scrollTop = 5")
    await theirs.first.evaluate("node => getSelection().selectAllChildren(node.firstChild)")
    await shop.writes("second")
    await expect(theirs.last).to_have_text("second")
    assert await scroller.evaluate("node => [node.scrollTop, String(getSelection()).trim()]") == [5, "/human"]
    await button(page, "Give back").click()
    await expect(page.locator(".desk > .bad")).to_contain_text("The customer has written again")
    await button(page, "New messages").click()
    await button(page, "Give back").click()
    await expect(page.locator(".party")).to_contain_text("With the bot")
    await expect(button(page, "Send")).to_be_disabled()
    await expect(page.locator("textarea")).to_have_value("One moment")


@pytest.mark.exhaustive
async def test_by_touch_a_conversation_is_taken_from_the_bot_and_lost_words_say_why(open_shop, console):
    shop = await open_shop(desk=True)
    await shop.writes("hello", at=time.time() - 25 * 3600)
    page = await console(shop.server, NARROW, has_touch=True, is_mobile=True, color_scheme="dark")
    await page.tap("#tab-messages")
    await page.tap("#results a")
    await page.get_by_role("link", name="Open the conversation").tap()
    await button(page, "Take").tap()
    await expect(button(page, "Take")).to_be_disabled()
    await page.locator("textarea").press_sequentially("Are you\nthere?")
    await expect(page.locator("textarea")).to_have_value("Are you\nthere?")
    await button(page, "Send").tap()
    await expect(page.locator(".by-colleague .badge")).to_have_text("Not delivered")
    await expect(page.locator(".by-colleague .reason")).to_contain_text("24")
    assert not any("there?" in shown for shown in shop.customer.shown)


@pytest.mark.exhaustive
async def test_a_reader_sees_an_open_request_and_gets_no_controls(serve, fakes, console):
    server = await serve(web={"desk": True}, admin={"operators": {"grace": {"token": "reader", "read_only": True}}})
    await server.deliver(fakes.web.message("go now"))
    await server.reaches("waiting")
    page = await console(server, token="reader")
    await page.click("#tab-conversations")
    await expect(page.locator("main")).to_contain_text("Nobody is waiting")
    await page.evaluate("id => location.hash = `#/conversations/${id}`", (await server.messages())[0]["id"])
    await expect(page.locator(".scroller .event")).to_contain_text("Open request")
    await page.click(".scroller summary")
    async with page.expect_response("**/api/conversations/*"):
        pass
    await expect(page.locator(".scroller .event a")).to_be_visible()
    await expect(page.locator("main :is(button, textarea):visible")).to_have_count(0)
    await page.evaluate("location.hash = '#/conversations/12345'")
    await expect(page.locator("main")).to_contain_text("There is no such conversation")


async def test_an_operator_withdraws_an_open_request(serve, fakes, console):
    server = await serve(web={"desk": True})
    await server.deliver(fakes.web.message("go now"))
    await server.reaches("waiting")
    page = await console(server)
    await page.evaluate("id => location.hash = `#/conversations/${id}`", (await server.messages())[0]["id"])
    await page.click(".scroller summary")
    await button(page, "Withdraw").click()
    await until(lambda: is_withdrawn(server, page))


async def is_withdrawn(server, page):
    """A dialog ignores a click that comes at once, so this clicks until it has closed."""
    if await page.locator("dialog").count():
        await button(page.locator("dialog"), "Withdraw").click()
    return await server.states() == ["cancelled"]
