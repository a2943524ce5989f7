"""The chat page in Chromium."""

import pytest
from playwright.async_api import expect

from tests.support.waiting import until

expect.set_options(timeout=30_000)


@pytest.fixture
async def server(serve):
    return await serve(web={"page": True, "preview": True})


@pytest.fixture
async def page(browser, server):
    page = await browser.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    await page.goto(f"{server.url}/chat/main")
    yield page
    assert errors == []
    assert all(url.startswith(server.url) for url in requests)


async def say(page, text, button="#send"):
    await page.fill("#text", text)
    await page.click(button)


async def test_send_twice_runs_once_and_the_chat_survives_a_reload(server, page, browser):
    await say(page, "hello", "#twice")
    for _ in range(2):
        await expect(page.locator("#log > li")).to_have_text(["hello1 duplicate dropped", "re: hello"])
        await page.reload()
    assert server.runs == ["hello"]

    stranger = await browser.new_page()
    await stranger.goto(f"{server.url}/chat/main/")
    await say(stranger, "mine")
    await expect(stranger.locator("#log > li")).to_have_text(["mine", "re: mine"])


async def test_a_lost_response_is_retried_under_the_same_id_even_across_a_reload(server, page):
    async def lose_the_response(route):
        if route.request.method == "POST":
            await route.fetch()
            await route.abort()
        else:
            await route.continue_()

    await page.route("**/messages", lose_the_response)
    await say(page, "hello")
    await until(lambda: server.events("duplicate"))
    await page.unroute_all(behavior="ignoreErrors")
    await page.reload()
    await page.wait_for_function("() => localStorage.length === 0")
    await expect(page.locator("#log > li > div")).to_have_text(["hello", "re: hello"])
    assert (server.runs, len(await server.messages())) == (["hello"], 1)


async def test_the_page_outlives_a_restart_of_the_server(server, page):
    await say(page, "before")
    await expect(page.locator(".reply")).to_have_count(1)
    await server.kill()
    await say(page, "during")
    await expect(page.locator(".mine small").last).to_have_text("Retrying…")
    await server.start()
    await expect(page.locator("#log > li > div")).to_have_text(["before", "re: before", "during", "re: during"])


async def test_replies_are_markdown_and_nothing_in_them_runs_or_loads(server, page):
    text = "say **bold** <img src=x onerror=alert(1)> [a](javascript:alert(1)) ![p](http://127.0.0.1:9/p.png)"
    await say(page, text)
    await expect(page.locator(".reply strong")).to_have_text("bold")
    await expect(page.locator(".mine > div")).to_have_text(text)
    await expect(page.locator(".reply")).to_contain_text("<img src=x onerror=alert(1)>")
    assert await page.locator("#log img, #log [href^=javascript]").count() == 0


@pytest.mark.both_stores
async def test_a_long_run_shows_an_indicator(server, page):
    await say(page, "block")
    await expect(page.locator("#working")).to_be_visible()
    server.open_gate()
    await expect(page.locator(".reply")).to_have_text("unblocked")
    await expect(page.locator("#working")).to_be_hidden()


async def test_an_ok_typed_offline_does_not_answer_a_question_that_was_never_seen(server, page):
    async def hold_ok(route):
        if "ok" in (route.request.post_data or ""):
            await expect(page.locator(".reply > div").first).to_have_text("Pay 10?")
        await route.continue_()

    await page.context.set_offline(True)
    for text in ("price", "ok"):
        await say(page, text)
    await page.route("**/messages", hold_ok)
    await page.context.set_offline(False)
    await expect(page.locator(".reply > div")).to_have_text(["Pay 10?", "re: ok"])
    for count in (3, 4):
        await say(page, "ok")
        await expect(page.locator(".reply")).to_have_count(count)
    await expect(page.locator(".reply > div")).to_have_text(["Pay 10?", "re: ok", "Pay 10?", "paid 10"])


async def test_a_draft_gives_way_to_the_reply_and_buttons_to_the_decision(server, page):
    await say(page, "draft choose <b>Refund,Replace")
    await expect(page.locator(".draft")).to_contain_text("so far 199")
    server.open_gate()
    await page.get_by_role("button", name="<b>Refund").dblclick()
    for _ in range(2):
        await expect(page.locator(".reply")).to_have_text(["Which? ✓ <b>Refund", "chose <b>Refund"])
        await page.reload()


async def test_a_picture_shows_and_a_file_downloads(server, page):
    await say(page, "picture")
    await page.wait_for_function("() => document.querySelector('.reply img')?.naturalWidth === 1")
    await say(page, "file 报告.html 9")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="报告.html").click()
    assert (await (await download.value).path()).read_bytes() == bytes(range(9))
