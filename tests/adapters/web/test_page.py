"""The chat page in Chromium. A browser and a page load cost more than most steps, so each test is a whole visit."""

import asyncio
import io
import re
import signal
import time
import wave
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.support.platforms import Web
from tests.support.shop import code
from tests.support.waiting import until

expect.set_options(timeout=30_000)
PHONE = {"width": 390, "height": 700}
TITLE, GREETING = "<b>$title</b>", "Hi **you** <img src=x>"


@pytest.fixture
async def server(serve):
    web = {"page": True, "preview": True, "send_twice": True, "title": TITLE, "greeting": GREETING}
    return await serve(web=web, agent={"commands": {"stop": "Halt!"}})


@pytest.fixture
async def page(browser, server):
    page = await (await browser.new_context(viewport=PHONE, reduced_motion="reduce")).new_page()
    visited, requests, errors = [], [], []
    page.on("request", lambda request: (visited if request.is_navigation_request() else requests).append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    await page.goto(f"{server.url}/chat/main/")
    await expect(page.locator("#status")).to_be_empty()  # it is connected
    yield page
    assert errors == []
    assert {urlsplit(url).netloc for url in requests} <= {urlsplit(url).netloc for url in visited}


async def say(page, text):
    await page.fill("#text", text)
    await page.keyboard.press("Enter")


async def tap(page, label):
    """Press a question's button twice, until the page takes the press. It refuses one if the button has just moved."""
    press = """label => {
        const button = [...document.querySelectorAll(".choices button")].find((one) => one.textContent === label);
        button?.click();
        button?.click();
        return button?.disabled;
    }"""
    await page.wait_for_function(press, arg=label)


def bubbles(page):
    return page.locator("#log > li > .text")


def last_reply(page):
    return page.locator(".reply > .text").last


async def test_replies_are_markdown_that_can_be_copied_and_nothing_in_them_runs_or_loads(server, page):
    await expect(page.locator("h1, #greeting")).to_have_text([TITLE, GREETING])
    assert await page.title() == TITLE

    text = "say **bold** <img src=x onerror=alert(1)> [a](javascript:alert(1)) ![p](http://127.0.0.1:9/p.png)"
    await say(page, text)
    await expect(page.locator(".reply strong")).to_have_text("bold")
    await expect(page.locator(".mine > .text")).to_have_text(text)
    await expect(last_reply(page)).to_contain_text("<img src=x onerror=alert(1)>")
    await expect(page.locator("#log time")).to_have_text([re.compile(r"\d:\d\d")] * 2)
    assert await page.locator("img, #log [href^=javascript]").count() == 0

    table = "|Item|Description|Warehouse|Quantity|Price|\n|-|-|-|:-:|-:|\n|Lamp|A tall one|Rotterdam|1|$49.00|"
    markdown = f"{table}\n\n```\na < b\n```"
    await say(page, f"say {markdown}")
    price = page.locator(".reply td").last
    lines = "cell => { const r = new Range(); r.selectNodeContents(cell); return r.getClientRects().length }"
    assert await price.evaluate(lines) == 1
    assert "right" in await price.evaluate("cell => getComputedStyle(cell).textAlign")
    assert await page.locator(".sideways").evaluate("frame => frame.scrollWidth > frame.clientWidth")
    assert await page.evaluate("document.querySelector('main').scrollWidth") <= 390

    for button, copied in ((".code .copy", "a < b"), ("small .copy", markdown)):
        await page.locator(button).last.click()
        await expect(page.locator(button).last.locator("use")).to_have_attribute("href", "#i-done")
        await page.fill("#text", "")
        await page.keyboard.press("ControlOrMeta+V")
        await expect(page.locator("#text")).to_have_value(copied)
        await page.evaluate("delete Navigator.prototype.clipboard")  # as on plain http

    await page.evaluate("""document.querySelector("#text").dispatchEvent(
        new KeyboardEvent("keydown", {key: "Enter", keyCode: 229}))""")  # Safari confirms a word
    assert await page.input_value("#text") == markdown

    await say(page, "raise the roof")
    await expect(page.locator(".reply .about")).to_have_text("raise the roof")
    await say(page, "unreachable")
    await expect(page.locator("#working")).to_contain_text("Your message is waiting: the assistant cannot be reached")
    await expect(page.locator("#working")).to_be_in_viewport()


async def test_a_message_runs_once_and_is_never_lost_whatever_happens_to_its_delivery(server, page):
    await page.fill("#text", "hello")
    await page.click("#twice")
    await expect(page.locator(".dropped")).to_have_text("1 duplicate dropped")

    async def lose_the_response(route):
        if route.request.method == "POST":
            await route.fetch()
            await route.abort()
        else:
            await route.continue_()

    await page.route("**/events*", lambda route: route.abort())
    await page.reload()
    await expect(page.locator(".dropped")).to_have_text("1 duplicate dropped")
    await page.route("**/messages*", lose_the_response)
    await say(page, "lost")
    await until(lambda: len(server.events("duplicate")) > 1)
    await page.unroute_all(behavior="ignoreErrors")
    await page.reload()
    await page.wait_for_function("() => localStorage.length === 0")
    await expect(bubbles(page)).to_have_text(["hello", "re: hello", "lost", "re: lost"])

    await server.kill()
    await say(page, "during")
    await expect(page.locator(".mine small span").last).to_have_text("Retrying…")
    await server.start()
    await expect(last_reply(page)).to_have_text("re: during")

    await server.kill()
    for text in ("one", "two", "three"):
        await say(page, text)
    await page.clock.set_system_time(time.time() + 3700)
    await expect(page.get_by_text("Not sent: it has waited for over an hour")).to_have_count(2)
    await expect(page.locator(".mine", has_text="It may have arrived already")).to_contain_text("one")
    await server.start()
    await page.reload()
    for text, command in (("three", "Send now"), ("two", "Remove"), ("one", "Send now")):
        await page.locator(".mine", has_text=text).get_by_role("button", name=command).click()
    await until(lambda: server.runs == ["hello", "lost", "during", "one", "three"])


async def test_a_yes_counts_only_for_a_question_that_was_seen_and_a_button_that_stood_still(server, page):
    async def hold_ok(route):
        if "ok" in (route.request.post_data or ""):
            await expect(page.locator(".reply > .text").first).to_have_text("Pay 10?")
        await route.continue_()

    await page.context.set_offline(True)
    for text in ("price", "ok"):
        await say(page, text)
    await page.route("**/messages*", hold_ok)
    await page.context.set_offline(False)
    await expect(last_reply(page)).to_contain_text("To answer, send")
    await say(page, f"ok {code(await last_reply(page).inner_text())}")
    await expect(last_reply(page)).to_have_text("paid 10")

    # A typed yes needs the time to read its question, however late it arrives.
    await page.clock.install(time=(now := time.time()) - 60)  # it runs until it is paused, and cannot go back
    await page.clock.pause_at(now)
    for shown_for, answer in ((0, "To answer, send"), (2500, "paid 10")):
        await page.context.clear_cookies()  # in the same chat, a second question would always need its code
        await page.reload()
        await say(page, "price")
        await expect(last_reply(page)).to_have_text("Pay 10?")
        await asyncio.sleep(2.1)
        await page.clock.run_for(shown_for)
        await say(page, "yes")
        await expect(page.locator(".reply").nth(1)).to_contain_text(answer)

    await say(page, "go now")
    yes = page.get_by_role("button", name="Yes")
    for wait, change in ((900, "''"), (200, "document.querySelector('#log').style.marginLeft = '9px'"), (900, "''")):
        await expect(last_reply(page)).to_have_text("Go now?")
        await page.clock.run_for(wait)
        await page.evaluate(change)
        await yes.click(force=True)
        await expect(page.locator(".mine")).to_have_count(3)
        await expect(page.locator("#toast")).to_contain_text("Press it again")
    await page.clock.run_for(200)
    await yes.click(force=True)
    await until(lambda: server.effects == ["went now"])


async def test_the_page_shows_what_the_bot_is_doing_and_can_stop_it(server, page):
    await say(page, "draft silent")
    await expect(page.locator(".draft")).to_contain_text("so far 199")
    await say(page, "hang")
    await expect(page.locator(".unsent")).to_have_count(0)
    server.open_gate()
    await expect(page.locator(".draft")).to_have_count(0)  # its run has ended without a reply
    await expect(page.locator("#working")).to_have_text("Working…")

    async def refuse_all_but_the_stop(route):
        await (route.continue_() if "once:stop" in route.request.post_data else route.fulfill(status=429))

    await page.route("**/messages*", refuse_all_but_the_stop)
    await say(page, "one too many")
    await page.locator("#stop:visible").wait_for()
    await page.press("#stop", "Enter")
    await expect(page.locator("#text")).to_be_focused()
    await expect(last_reply(page)).to_contain_text("Stopped")
    await expect(page.locator("#working:visible, #stop:visible")).to_have_count(0)
    await page.locator(".held", has_text="you asked to stop").get_by_role("button", name="Remove").click()
    await page.unroute_all()

    await say(page, "draft choose <b>Refund,Replace")
    await tap(page, "<b>Refund")
    for is_reloaded in (False, True):
        if is_reloaded:
            await page.reload()
        await expect(page.locator(".choices:not(:empty)")).to_have_text("✓ <b>Refund")
        await expect(page.locator(".reply > .text")).to_contain_text(["Stopped", "Which?", "chose <b>Refund"])
        await expect(page.locator(".reply")).to_have_count(3)
    assert "one too many" not in server.runs


def picture(width, height):
    Image.new("RGB", (width, height)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def sound(seconds):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000 * seconds))
    return data.getvalue()


GIVE_FILE = """([how, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name));
    document.body.dispatchEvent(how === "paste"
        ? new ClipboardEvent(how, {clipboardData: data, bubbles: true})
        : new DragEvent(how, {dataTransfer: data, bubbles: true}));
}"""


async def test_attached_files_outlast_a_reload_and_come_back_as_pictures_players_and_cards(server, page):
    async with page.expect_file_chooser() as chooser:
        await page.click("#attach")
    picked = {"tall.png": picture(400, 800), "note.wav": sound(5), "empty": b"", "spare": b"x"}
    await (await chooser.value).set_files([{"name": n, "mimeType": "x/y", "buffer": b} for n, b in picked.items()])
    await expect(page.locator("#problem")).to_contain_text("empty was not attached")
    for given in (("paste", "报告.html", "<p>pasted"), ("drop", 'a"b.txt', "dropped"), ("drop", "sixth", "x")):
        await page.evaluate(GIVE_FILE, given)
    await expect(page.locator("#problem")).to_have_text("sixth was not attached: a message holds at most 5 files.")
    await page.get_by_label("Remove spare").click()

    await page.route("**/messages?*", lambda route: route.abort())
    await say(page, "return")
    await expect(page.locator(".mine small span")).to_have_text("Retrying…")
    await page.unroute_all()
    pictures = asyncio.Queue()
    await page.route("**/main/files/*", lambda route: pictures.put_nowait(route))
    await page.reload(wait_until="commit")
    await expect(page.locator(".reply")).to_have_count(4)
    assert server.effects == [
        "image:tall.png:image/png audio:note.wav:audio/wav file:报告.html:text/html file:a_b.txt:text/plain"
    ]

    image, size = page.locator(".reply img"), "image => [image.width, image.height, image.naturalWidth]"
    assert await image.evaluate(size) == [160, 320, 0]  # its room is taken before it has loaded
    await page.unroute_all()
    await image.scroll_into_view_if_needed()
    await page.wait_for_function("() => document.querySelector('.reply img').naturalWidth")
    assert await image.evaluate(size) == [160, 320, 400]
    play = "async audio => { await audio.play(); return [audio.duration, audio.clientWidth > 200] }"
    for side in (".mine", ".reply"):
        async with page.expect_download() as download:
            await page.locator(f"{side} a", has_text="报告.html").click()
        assert (await (await download.value).path()).read_text() == "<p>pasted"
        assert await page.locator(f"{side} audio").evaluate(play) == [5, True]


@pytest.mark.exhaustive
async def test_earlier_messages_can_be_reached_and_a_reader_is_not_dragged(server, page):
    await say(page, "hello")
    await expect(page.locator(".reply")).to_have_count(1)
    session = (await server.messages())[0]["sender"]
    await page.goto("about:blank")
    for number in range(104):
        await server.deliver(Web().message(f"n{number}", chat=session))
    await server.quiet()
    await page.goto(f"{server.url}/chat/main")
    await expect(page.locator(".mine")).to_have_count(100)
    await expect(last_reply(page)).to_have_text("re: n103")
    await expect(last_reply(page)).to_be_in_viewport()
    await expect(page.locator("#greeting")).to_be_hidden()
    await page.click("#earlier")
    await expect(page.locator("#earlier")).to_be_hidden()
    await expect(page.locator("#log > li")).to_have_count(210)
    await expect(page.locator(".mine").nth(5)).to_be_in_viewport()
    await server.deliver(Web().message("more", chat=session))
    await expect(page.locator("#newer")).to_be_visible()
    await expect(page.locator(".mine").nth(5)).to_be_in_viewport()
    await say(page, "say " + "\n\n".join(f"line {number}" for number in range(80)))
    await expect(page.locator(".reply p", has_text="line 0")).to_be_in_viewport()


@pytest.mark.exhaustive
async def test_no_text_is_lost_to_a_limit_a_slow_load_a_new_token_a_lost_cookie_or_denied_storage(server, page):
    text, held = "silent " + "😀" * 19_994, asyncio.Queue()
    await say(page, text)
    await expect(page.locator("#problem")).to_contain_text("by 1 characters")
    server.config["channels"]["web"]["main"]["token"] = ["new-s3cret", "web-s3cret"]
    visitor = await page.evaluate("sessionStorage['visitor /chat/main']")
    await server.crash()
    await page.route("**/outbox.js", lambda route: held.put_nowait(route), times=1)
    await page.reload(wait_until="commit")
    await page.fill("#text", "x")  # while the scripts load
    await expect(page.locator("#status")).to_have_text("Loading…")
    await (await held.get()).continue_()
    await expect(page.locator("#problem")).to_contain_text("by 3 characters")
    assert (await page.input_value("#text"), await server.messages()) == (f"{text}\nx", [])

    server.config["channels"]["web"]["main"]["token"] = "new-s3cret"
    await server.crash()
    await say(page, text[:-1])
    await until(lambda: server.runs == [text[:-1]])
    assert (await server.messages())[0]["sender"] == visitor

    await page.context.clear_cookies()
    await say(page, "after")
    await expect(page.locator(".note")).to_contain_text("a new conversation begins here")
    await page.locator(".held", has_text="written in the earlier conversation").get_by_text("Send now").click()
    await expect(last_reply(page)).to_have_text("re: after")

    await page.add_init_script("""for (const name of ["localStorage", "sessionStorage", "indexedDB"])
        Object.defineProperty(window, name, { get() { throw new DOMException("denied", "SecurityError") } })""")
    await page.reload()
    await page.evaluate(GIVE_FILE, ("drop", "a\u202efdp.txt", "a"))
    await say(page, "hello")
    await expect(bubbles(page)).to_have_text(["after", "re: after", "hello", "re: hello"])
    await expect(page.locator(".mine a.card")).to_contain_text("a_fdp.txt")


@pytest.mark.long
@pytest.mark.exhaustive
async def test_seven_tabs_show_one_chat_beside_another_gateways_and_a_silent_cut_is_noticed(
    server, page, serve, tmp_path
):
    other = await serve(web={"page": True, "token": "other-s3cret", "language": "zh"}, folder=tmp_path / "other")
    tabs = [page, *[await page.context.new_page() for _ in range(6)]]  # a browser opens six connections to a host

    await page.goto(f"{other.url}/chat/main")  # with none of the page's options, and an agent that has no commands
    await say(page, "block")
    await expect(page.locator("#working")).to_have_text("正在处理…")
    await expect(page.locator("#twice:visible, #greeting:visible")).to_have_count(0)
    assert not re.search("[A-Za-z]", (await page.inner_text("body")).replace("block", ""))

    for tab in tabs:
        await tab.goto(f"{server.url}/chat/main")
    await say(tabs[2], "hello")
    for tab in tabs:
        await expect(bubbles(tab)).to_have_text(["hello", "re: hello"])
    for tab in tabs[1:]:
        await tab.close()
    await page.goto(f"{other.url}/chat/main")
    await expect(bubbles(page)).to_have_text(["block"])  # each gateway has kept its own cookie

    await expect(page.locator("#status")).to_be_empty()
    other.send_signal(signal.SIGSTOP)
    await expect(page.locator("#status")).to_have_text("正在重新连接…")
    other.send_signal(signal.SIGCONT)
    await expect(page.locator("#status")).to_be_empty()


async def test_send_twice_needs_no_text_and_a_message_may_end_without_a_reply(server, page):
    await page.click("#twice")
    await expect(page.locator(".dropped")).to_have_text("1 duplicate dropped")
    await say(page, "silent")
    await server.reaches("done", "done")
    await server.send(f"web/main:user:{(await server.messages())[0]['sender']}", "Bo here.", "k")
    await expect(bubbles(page)).to_have_text(["Hello!", "re: Hello!", "silent", "Bo here."])
    await expect(page.locator("#working:visible, #stop:visible, .unsent")).to_have_count(0)


@pytest.mark.exhaustive
async def test_stop_works_without_commands_keeps_the_text_so_far_and_is_no_bubble(browser, serve):
    server, page = await serve(web={"page": True, "preview": True}), await browser.new_page()
    await page.goto(f"{server.url}/chat/main")
    await say(page, "/stop")
    await expect(last_reply(page)).to_have_text("re: /stop")  # the word is still the handler's
    await say(page, "draft hang")
    await expect(page.locator(".draft")).to_contain_text("so far 199")
    await page.click("#stop")
    for _ in range(2):
        await expect(bubbles(page)).to_contain_text(["/stop", "re: /stop", "draft hang", "so far 199", "Stopped"])
        await expect(bubbles(page)).to_have_count(5)
        await expect(page.locator(".draft, #stop:visible")).to_have_count(0)
        await page.reload()
    assert "cancelled" in await server.states()


@pytest.mark.parametrize("button", ["Stop", "Remove"])
@pytest.mark.exhaustive
async def test_a_slow_upload_shows_its_progress_and_can_be_ended(server, page, button):
    await say(page, "block")
    await expect(page.locator("#stop")).to_be_visible()
    network = await page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    await network.send("Network.enable")
    await network.send("Network.emulateNetworkConditions", slow)
    await page.set_input_files("#picker", {"name": "big", "mimeType": "x/y", "buffer": bytes(3_000_000)})
    await say(page, "upload")
    await expect(page.locator(".unsent small")).to_contain_text(re.compile(r"Sending… [1-9]%"))
    async with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        await page.get_by_role("button", name=button, exact=True).click()
    if button == "Stop":
        await expect(last_reply(page)).to_contain_text("Stopped")
        await expect(page.locator(".held")).to_contain_text("Not sent: you asked to stop")
        await page.get_by_role("button", name="Remove").click()
    server.open_gate()
    await say(page, "after")
    await until(lambda: server.runs == ["block", "after"])


@pytest.mark.exhaustive
async def test_buttons_are_off_only_while_a_tap_is_unsent_and_a_readers_scroll_does_not_hold_them(server, page):
    await say(page, "say " + "line\n\n" * 40)
    await expect(page.locator(".reply")).to_have_count(1)
    await say(page, "go now")
    await expect(page.locator(".choices button")).to_have_count(2)
    await page.route("**/messages?*", lambda route: route.abort())
    await tap(page, "Yes")
    await page.reload()
    await expect(page.locator(".choices button:disabled")).to_have_count(2)
    await page.get_by_role("button", name="Remove").click()
    await page.unroute_all()
    no = page.get_by_role("button", name="No", exact=True)
    await expect(no).to_be_enabled()

    scroll_and_press = "button => { document.querySelector('main').scrollTop -= 30; button.click() }"
    await no.evaluate(scroll_and_press)
    await expect(last_reply(page)).to_have_text("refused now")


@pytest.mark.exhaustive
async def test_a_picture_that_fails_to_load_is_tried_again(page):
    await page.route("**/main/files/*", lambda route: route.abort(), times=2)
    await say(page, f"bytes a.png {picture(4, 3).hex()}")
    await expect(page.locator(".reply img")).to_have_js_property("naturalWidth", 4)


async def test_on_a_phone_enter_begins_a_line_and_all_five_files_show(browser, server):
    above_keyboard = {"width": 360, "height": 380}
    page = await browser.new_page(viewport=above_keyboard, has_touch=True, is_mobile=True)
    await page.goto(f"{server.url}/chat/main")
    await expect(page.locator("#status")).to_be_empty()
    await page.set_input_files("#picker", [{"name": f"{n}.txt", "mimeType": "x/y", "buffer": b"x"} for n in range(5)])
    await page.type("#text", "one\ntwo")
    for number in range(5):
        await expect(page.locator("#attached li").nth(number)).to_be_in_viewport(ratio=1)
    await page.tap("#send")
    await until(lambda: server.runs == ["one/two"])
