"""The console in Chromium, at a desk and on a phone. Page loads are the cost, so each test is a long visit."""

from datetime import datetime, timedelta

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.adapters.test_stream_faults import STREAM, watchful
from tests.support.platforms import HANG_UP
from tests.support.process import ADMIN_TOKEN
from tests.support.waiting import until

expect.set_options(timeout=30_000)

DESK, PHONE = ({"width": width, "height": 800} for width in (1280, 320))
TABLE = "| Item | Price |\n|---|--:|\n| **茶壶** <b>x</b> | 120 |\n\n[a](javascript:alert(1)) ![b](/b.png)"


@pytest.fixture
async def console(browser):
    """Opens the console. No script may fail, no dialog may be the browser's, and the last view must fit any screen."""
    pages, errors = [], []

    async def console(server, screen=DESK, token=ADMIN_TOKEN, **options):
        context = await browser.new_context(viewport=screen, **options)
        pages.append(page := await context.new_page())
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        await page.goto(f"{server.admin_url}/#token={token}")
        return page

    yield console
    assert errors == []
    for page in pages:
        await fits(page)


async def fits(page):
    for screen in (PHONE, DESK, page.viewport_size):
        await page.set_viewport_size(screen)
        assert await page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def confirm(page, name, typed=None):
    if typed is not None:
        await page.fill("dialog input", typed)
    await button(page.locator("dialog"), name).click()


async def shows(locator, text):
    """Has the page refresh as it does when its tab comes back, to spare the five seconds between its own."""

    async def is_shown():
        await locator.page.evaluate("document.onvisibilitychange()")
        return any(text in found for found in await locator.all_text_contents())

    await until(is_shown)


async def test_it_opens_on_what_needs_a_person_and_mends_it(serve, fakes, console):
    server, nasty = await serve(), f"<img src=x onerror=alert(1)>{'w' * 150}"
    fakes.whatsapp.script.append(HANG_UP)
    failed = fakes.dingtalk.message(f"raise {nasty}")
    for delivery in (failed, failed, fakes.whatsapp.message("hello")):
        await server.deliver(delivery)
    await server.quiet()
    page = await console(server, PHONE)
    await expect(page.locator(".title")).to_have_text(["re: hello", f"raise {nasty}"])
    assert (ADMIN_TOKEN in page.url, await page.context.cookies()) == (False, [])
    await fits(page)
    await button(page, "Retry").click()
    await confirm(page, "Retry")
    await shows(page.locator("#troubled .after .bad"), "failed again")
    await page.click("#tab-accounts")
    await expect(page.locator(".row", has_text="dingtalk/main")).to_contain_text("1 accepted 1 duplicate")

    await page.click("#tab-messages")
    await expect(page.locator("#results .badge")).to_have_text(["Done", "Reply unknown", "Failed again"])
    await page.fill("[name=q]", "ada RAISE")
    await page.keyboard.press("Enter")
    await expect(page.locator("#results .who")).to_have_text(["Ada ada"])
    await page.click("#results a")
    await page.reload()
    await expect(page.locator(".timeline")).to_contain_text(f"RuntimeError: {nasty}")
    await expect(page.locator(".timeline")).to_be_hidden()
    assert await page.locator("img").count() == 0
    await fits(page)
    server.open_gate()
    await button(page, "Retry").click()
    await confirm(page, "Retry")
    await shows(page.locator(".subject .badge"), "Done")
    await button(page, "Forget key").click()
    await confirm(page, "Forget key")
    await expect(page.locator(".subject")).to_contain_text("its actions can repeat")
    await expect(button(page, "Forget key")).to_be_hidden()
    await expect(page.locator("aside")).to_contain_text("Key was forgotten")
    await page.evaluate("location.hash = '#/messages/12345'")
    await expect(page.locator("main")).to_contain_text("There is no such message")
    assert nasty not in await page.text_content("main")
    await page.evaluate("history.go(-2)")
    await expect(page.locator("[name=q]")).to_have_value("ada RAISE")
    await expect(page.locator("#results li")).to_have_count(1)

    await page.click("#tab-needs")
    await button(page, "It arrived").click()
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert "mended" in fakes.dingtalk.shown
    assert [line["command"] for line in server.events("operator")] == ["retry", "retry", "forget", "done"]

    await page.click("#sign-out")
    assert "hello" not in await page.content()
    assert await page.evaluate("sessionStorage.token") == ""
    for token in (f"“{ADMIN_TOKEN}”", ADMIN_TOKEN):
        await page.fill("#token", token)
        await button(page, "Sign in").click()
        if token != ADMIN_TOKEN:
            await expect(page.locator("#login-error")).to_contain_text("not the right one. It holds a quotation mark")
    await expect(page.locator("#tab-messages .count")).to_have_text("2")


async def test_retry_leads_to_the_unknown_action_whose_result_is_kept_as_typed(serve, fakes, console):
    server = await serve()
    await server.deliver(fakes.dingtalk.message("receipt"))
    await until(lambda: server.effects)
    await server.crash()
    await server.reaches("interrupted")
    page = await console(server)
    await expect(page.locator("#tab-needs .count")).to_have_text("1")
    await page.click("#tab-messages")
    await button(page, "Retry").click()
    await expect(card := page.locator(".action")).to_be_focused()
    await button(card, "It happened").click()
    await confirm(page, "Record", "{“id”: 1}")
    await expect(page.locator("dialog")).to_contain_text("not JSON")
    await confirm(page, "Record", "1234e5")
    await server.reaches("failed")
    await expect(card.locator(".result")).to_have_text('"1234e5"')
    await shows(page.locator(".subject .badge"), "Failed")
    await expect(card.locator(".after")).not_to_contain_text("carries on")
    await button(card, "Correct result").click()
    await confirm(page, "Record", '{"id": "收据1", "n": 12345678901234567890}')
    await expect(card.locator(".after")).to_contain_text('"收据1"')
    await expect(card.locator(".result")).to_have_text('{"id": "收据1", "n": 12345678901234567890}')
    await button(page, "Retry").click()
    await confirm(page, "Retry")
    await until(lambda: "receipt 收据1" in fakes.dingtalk.shown)
    assert server.effects == ["charge"]

    # A word on one attempt is not taken for the next, though the row is refreshed behind the dialog.
    for gate in ("gate", "timeout"):
        server.open_gate(gate)
    await server.deliver(fakes.web.message("pay global 7", wait=30))
    await page.click("#tab-needs")
    await button(row := page.locator("#actions li"), "It did not happen").click()
    assert (await server.cli("actions", "resolve", "7", "--not-done")).code == 0
    await server.quiet()
    await shows(row, "is unknown again")
    await confirm(page, "It did not happen")
    await expect(row).to_contain_text("This action has changed since it was shown")
    assert server.effects[1:] == ["charge 7"] * 2


@pytest.mark.exhaustive
async def test_a_click_acts_only_on_what_was_pointed_at_and_can_be_undone(serve, fakes, console):
    server = await serve(dingtalk={"allow_from": ["bo"]})
    fakes.whatsapp.script += [(401, {"error": {"code": 190, "message": "Session has expired"}})] * 500
    for name in ("ada", "bo", "cy"):
        await server.deliver(fakes.feishu.message(f"raise {name}", chat=name, sender=name))
    for delivery in (fakes.whatsapp.message("hello"), fakes.dingtalk.message("let me in")):
        await server.deliver(delivery)
    page = await console(server)
    await shows(stuck := page.locator("#stuck"), "190")
    await expect(stuck).to_contain_text("1 reply waiting")
    (status,) = (await server.cli("status", "--json")).rows
    assert [account["id"] for account in status["accounts"] if not account["healthy"]] == ["whatsapp/main"]

    row = page.locator("#troubled li", has_text="raise bo")
    await button(row, "Dismiss").hover()
    box = await button(row, "Dismiss").bounding_box()
    await server.deliver(fakes.feishu.message("raise di", chat="di"))
    await shows(page.locator("#troubled"), "raise di")
    for _ in range(2):
        await page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
        await expect(row).to_contain_text("Dismissed.")
    assert [message["text"] for message in await server.messages() if message["dismissed"]] == ["raise bo"]
    await expect(button(row, "Dismiss")).to_be_focused()
    await button(row, "Undo dismissal").click()
    await expect(page.locator("#tab-needs .count")).to_have_text("5")

    await button(stuck, "Try now").click()
    await shows(stuck.locator(".after .bad"), "failed again")
    fakes.whatsapp.script.clear()
    await button(stuck, "Try now").click()
    await shows(stuck.locator(".after"), "No reply is waiting any more")
    assert await fakes.whatsapp.sees(1) == ["re: hello"]

    # What is pointed at stays put when something above it goes.
    await page.click("#tab-accounts")
    await page.click("#tab-needs")
    await (target := button(page.locator("#troubled"), "Dismiss all…")).hover()
    before = await target.bounding_box()
    fakes.whatsapp.script.append(HANG_UP)
    await server.deliver(fakes.whatsapp.message("lost"))
    await shows(page.locator("#replies:visible"), "re: lost")
    assert (await target.bounding_box())["y"] == pytest.approx(before["y"], abs=2)
    assert (await server.cli("actions", "dismiss-replies", "--yes")).code == 0
    await shows(page.locator("#replies[hidden]"), "")
    assert (await target.bounding_box())["y"] == pytest.approx(before["y"], abs=2)

    await page.click("#tab-messages")
    await page.select_option("[name=state]", "dismissed")
    await button(page.locator("#dismissed li", has_text="re: lost"), "Undo dismissal").click()
    await expect(page.locator("#tab-needs .count")).to_have_text("5")
    await page.select_option("[name=state]", "")
    await page.fill("[name=q]", "Ada")
    await button(page, "Search").click()
    await expect(page.locator("#turned-away .copy")).to_have_text("ada")
    await server.kill()
    await shows(page.locator("#offline:visible"), "does not answer")


@pytest.mark.exhaustive
async def test_bulk_changes_follow_the_filters_and_count_first(serve, fakes, console):
    server = await serve()
    for number in range(52):
        await server.deliver(fakes.feishu.message(f"raise {number}"))
    await server.deliver(fakes.feishu.message("too late", at=1e9))
    await server.deliver(fakes.dingtalk.message("swallow"))
    await server.quiet()
    page = await console(server)
    await button(page, "Show more").click()
    await expect(page.locator("#troubled li")).to_have_count(53)
    await button(page, "Dismiss all…").click()
    await confirm(page, "Dismiss")
    await button(page, "Undo").click()
    await expect(page.locator("#troubled .outcome")).to_contain_text("Brought back 53 messages")
    server.open_gate()
    await button(page, "Retry all…").click()
    await expect(page.locator("dialog h2")).to_have_text("Retry 52 messages?")
    await expect(page.locator("dialog li")).to_contain_text(["1 stale", "1 stopped at an unknown action"])
    for ticked, title in ((True, "Retry 53 messages?"), (False, "Retry 52 messages?")):
        await page.set_checked("dialog input", ticked)
        await expect(page.locator("dialog h2")).to_have_text(title)
    await confirm(page, "Retry")
    await server.reaches(*["done"] * 52, "stale", "interrupted")
    assert [run for run in server.runs if run != "swallow"] == [f"raise {number}" for number in range(52)] * 2

    await page.click("#tab-messages")
    await page.fill("[name=q]", "swallow")
    await button(page, "Dismiss all…").click()
    await expect(page.locator("dialog h2")).to_have_text("Dismiss 0 messages?")
    await expect(page.locator("dialog li")).to_contain_text("1 stopped at an unknown action")
    await page.keyboard.press("Enter")  # the focus is on the way back
    await button(page, "Dismiss").click()
    await expect(page.locator("#results")).to_contain_text("still unknown whether risky happened")


@pytest.mark.exhaustive
async def test_a_reader_follows_an_approval_by_touch_and_can_change_nothing(serve, fakes, console):
    server = await serve(admin={"operators": {"grace": {"token": "reader-s3cret", "read_only": True}}})
    for delivery in (fakes.web.message(f"go now\n\n{TABLE}"), fakes.feishu.message("raise")):
        await server.deliver(delivery)
    await server.reaches("waiting", "failed")
    await server.quiet()
    page = await console(server, PHONE, "reader-s3cret", has_touch=True)
    await expect(page.locator("#me")).to_have_text("graceRead only")
    await expect(page.locator("#troubled li")).to_have_count(1)
    await expect(page.locator("main button:visible")).to_have_count(0)
    await expect(page.locator("#tab-approvals .count")).to_have_text("1")
    await page.tap("#tab-approvals")
    await expect(page.locator(".question")).to_contain_text("23 hours left")
    await fits(page)
    await page.tap(".question .facts a")
    await expect(page.locator(".reply td")).to_have_text(["茶壶 <b>x</b>", "120"])
    await expect(page.locator(".said")).to_contain_text("| **茶壶** <b>x</b> |")
    assert await page.locator(".conversation :is(b, img, a)").count() == 0

    await fakes.web.approve(server)
    await server.reaches("done", "failed", "done")
    await shows(page.locator(".action"), "Done")
    await expect(page.locator(".event .badge")).to_have_text(["Approved", "Done"])
    await page.tap("text=Open the answer")
    await expect(page.locator(".said .bubble")).to_have_text("Yes")
    await page.tap("text=Open the message that asked")
    await expect(page.locator(".action")).to_be_visible()
    await expect(page.locator("main button:visible")).to_have_count(0)

    await page.tap("#tab-audit")
    await expect(page.locator("#audit .badge")).to_have_text(["Done", "Approved"])
    async with page.expect_download() as started:
        await button(page, "Download CSV").tap()
    assert "茶壶" in (await (await started.value).path()).read_text("utf-8-sig")
    await page.tap("text=Dates")
    await page.fill("[name=until]", "2020-01-01")
    await button(page, "Search").tap()
    await expect(page.locator("main")).to_contain_text("Nothing in this period")
    assert page.url.endswith("#/audit?until=2020-01-01")


async def test_behind_a_sign_on_proxy_it_needs_no_token_and_a_name_cannot_disguise_anything(
    serve, fakes, browser, listen
):
    server = await serve(admin={"operators": {"sso": "proxy-s3cret"}, "user_header": "X-User"})
    passwords = {"Basic YWRhOnB3": "ada"}  # ada:pw

    async def proxy(request):
        if not (user := passwords.get(request.headers.get("Authorization"))):
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        url = server.admin_url + request.path_qs.removeprefix("/ops")
        headers = {"Authorization": "Bearer proxy-s3cret", "X-User": user}
        async with server.http.request(request.method, url, headers=headers, data=await request.read()) as answer:
            return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)

    await server.deliver(fakes.dingtalk.message("raise \u202e0001", sender="bo", senderNick="The CFO " * 9))
    await server.quiet()
    page = await browser.new_page(viewport=DESK, http_credentials={"username": "ada", "password": "pw"})
    await page.goto(await listen([web.route("*", "/ops/{path:.*}", proxy)]) + "/ops/")
    await expect(page.locator(".operator")).to_have_text("ada (sso)", use_inner_text=True)
    await expect(page.locator(".title")).to_have_text(r"raise \u202e0001")
    await expect(page.locator(".who .id")).to_be_in_viewport(ratio=1)
    await button(page, "Dismiss").click()
    await expect(page.locator("#troubled")).to_contain_text("Dismissed.")
    assert [(entry["by"], entry["by_name"]) for entry in await server.audit()] == [("sso", "ada")]


@pytest.mark.exhaustive
async def test_a_tap_on_a_row_that_has_only_just_moved_does_nothing(serve, fakes, console):
    server = await serve()
    await server.deliver(fakes.feishu.message("raise"))
    await server.quiet()
    page = await console(server, PHONE, has_touch=True)
    await expect(button(page, "Dismiss")).to_be_visible()
    await page.evaluate("performance.now = () => 1e9")  # so that a move counts as recent, however slow this test is
    await server.deliver(fakes.feishu.message("raise newer"))
    await shows(page.locator("#troubled"), "raise newer")
    await button(page, "Dismiss").last.tap()
    await expect(page.locator("#troubled")).to_contain_text("only just moved")
    assert server.events("operator") == []


async def test_a_command_is_for_the_message_as_it_was_shown_and_its_outcome_stays_true(serve, fakes, console):
    server = await serve()
    for name in ("ada", "bo"):
        await server.deliver(fakes.feishu.message(f"raise {name}", chat=name))
    await server.quiet()
    ada, _ = await server.messages()
    page = await console(server, PHONE, has_touch=True)
    row = page.locator("#troubled li", has_text="raise ada")
    await button(row, "Retry").click()
    await server.admin(f"/api/messages/{ada['id']}/retry", "POST")  # a colleague
    await server.quiet()
    await shows(row, "failed again")
    await confirm(page, "Retry")
    await expect(row).to_contain_text("This message has changed since it was shown")
    assert server.runs.count("raise ada") == 2

    await button(page, "Retry all…").click()
    await confirm(page, "Retry")
    await shows(row.locator(".after .bad"), "failed again")
    await server.quiet()
    server.open_gate()
    assert (await server.cli("messages", "retry", ada["id"])).code == 0
    await server.reaches("done", "failed")
    await shows(row.locator(".badge"), "Done")
    await expect(row.locator(".after")).to_have_text("It was tried again, and is done.")

    # A link lies beneath the dialog's button, and the finger comes down twice.
    await button(page, "Retry all…").click()
    box = await button(page.locator("dialog"), "Go back").bounding_box()
    await page.evaluate("""() => {
        const beneath = Object.assign(document.createElement("a"), { href: "#/usage", id: "beneath" });
        Object.assign(beneath.style, { position: "fixed", inset: 0, zIndex: 9 });
        document.body.append(beneath);
        performance.now = () => 1e9;  // so that the second tap counts as soon, however slow this test is
    }""")
    for _ in range(2):
        await page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        await expect(page.locator("dialog")).to_have_count(0)
    assert "usage" not in page.url
    await page.touchscreen.tap(5, 5)
    await expect(page.locator("main h1")).to_have_text("Usage")


@pytest.mark.exhaustive
async def test_it_says_who_was_told_what_and_when_and_finds_it_in_the_audit_trail(serve, fakes, console):
    server, web = await serve(), fakes.web
    fakes.whatsapp.script += [(401, {"error": {"code": 190, "message": "Session has expired"}})] * 500
    for delivery in (
        fakes.whatsapp.message("consent"),
        web.message("manager web/main:user:boss", chat="customer"),
        web.message("nap 86400s", chat="napper"),
        web.message("silent", chat="quiet"),
        web.message("raise", chat="broken"),
    ):
        await server.deliver(delivery)
    await server.reaches("waiting", "waiting", "waiting", "done", "failed")
    _, refund, nap, silent, broken = await server.messages()
    (question,) = (await server.admin(f"/api/messages/{refund['id']}"))["questions"]
    await server.deliver(web.message(f"yes {question['code']}", chat="boss", sender="boss", wait=30))
    await server.reaches("waiting", "done", "waiting", "done", "failed", "done")
    await server.admin(f"/api/messages/{broken['id']}/dismiss", "POST")

    page = await console(server, timezone_id="Asia/Shanghai", locale="en-GB")
    await page.click("#tab-approvals")
    await shows(page.locator(".question .reason"), "190")
    await expect(page.locator(".question .badge")).to_have_text("Not sent yet")
    await expect(page.locator(".question .markup")).to_have_text(["draft", "Mail it?"])

    await page.evaluate(f"location.hash = '#/messages/{refund['id']}'")
    await expect(page.locator(".elsewhere", has_text="You approved").locator(".facts")).to_contain_text("boss")
    await expect(page.locator(".reply:not(.elsewhere) .bubble").last).to_have_text("approved")
    await page.evaluate(f"location.hash = '#/messages/{nap['id']}'")
    wakes = datetime.fromisoformat(nap["reason"].removeprefix("asleep until ").replace(" UTC", "Z"))
    await expect(page.locator(".subject .reason")).to_contain_text(f"{wakes + timedelta(hours=8):%Y, %H:%M:%S}")
    assert "UTC" not in await page.text_content("main")
    assert "UTC" not in (await server.cli("messages", "show", nap["id"])).out
    await page.evaluate(f"location.hash = '#/messages/{silent['id']}'")
    await expect(page.locator(".conversation")).to_contain_text("finished without sending a reply")

    await page.click("#tab-audit")
    await expect(page.locator(".change")).to_have_text(["State: failed", "Dismissed: no → yes"])
    await page.fill("[name=q]", "BOSS")
    await page.select_option("[name=kind]", "decision")
    await expect(page.locator("#audit .badge")).to_have_text(["Approved"])
    assert page.url.endswith("#/audit?q=BOSS&kind=decision")
    for tab in ("audit", "messages"):
        await page.evaluate(f"location.hash = '#/{tab}?since=0026-01-01'")
        await expect(page.locator("main h1")).to_have_text(tab.title())
        await expect(page.locator("main")).to_contain_text("0026-01-01 is not a date between")
        await expect(page.locator("main")).not_to_contain_text("Searching")


@pytest.mark.exhaustive
async def test_a_result_opens_signed_in_and_going_back_finds_the_same_place(serve, fakes, console):
    server = await serve(admin={"operators": {"grace.hopper@example.com": {"token": "g-s3cret", "read_only": True}}})
    for number in range(55):
        await server.deliver(fakes.web.message(f"hello {number}"))
    await server.quiet()
    page = await console(server, PHONE, "g-s3cret")
    await page.click("#tab-messages")
    await page.fill("[name=q]", "hello")
    await page.keyboard.press("Enter")
    await button(page, "Show more").click()
    await (oldest := page.get_by_role("link", name="hello 0")).hover()
    place = await oldest.bounding_box()
    for go_back in (page.go_back, page.locator(".back a").click):
        await oldest.click()
        await expect(page.locator(".said")).to_contain_text("hello 0")
        url = page.url
        await go_back()
        await expect(page.locator("#results li")).to_have_count(55)
        assert await oldest.bounding_box() == pytest.approx(place, abs=2)

    await page.evaluate("""() => {
        const [nav] = document.getElementsByTagName("nav");
        while (nav.children.length < 7) nav.children[1].after(nav.children[1].cloneNode(true));
        nav.children[2].childNodes[2].textContent = "Conversations";
    }""")
    for tab in await page.locator("nav a").all():
        await expect(tab).to_be_in_viewport(ratio=0.99)
        assert await tab.evaluate("tab => tab.scrollWidth <= tab.clientWidth && tab.offsetHeight < 56")
    assert (await page.locator("#me").bounding_box())["height"] < 30

    other = await page.context.new_page()
    await other.goto(url)
    await expect(other.locator(".said")).to_contain_text("hello 0")
    assert await other.evaluate("localStorage.length") == 0
    await other.click("#sign-out")
    await expect(page.locator("#login")).to_be_visible()


async def test_a_dead_connection_needs_a_person_and_a_schedule_whose_tick_failed_is_failing(configure, console):
    server = configure(slack=STREAM | {"app_token": "wrong"})
    server.config["channels"]["schedule"] = {"leap": {"cron": "0 0 29 2 *", "text": "raise"}}
    await server.start(*watchful())
    await server.admin("/api/accounts/schedule/leap/run-now", "POST")
    await server.reaches("failed")
    page = await console(server)
    await shows(page.locator("#stuck .row"), "the long connection failed")
    await expect(page.locator("#tab-needs .count")).to_have_text("2")
    await page.click("#tab-accounts")
    await shows(page.locator(".accounts .row", has_text="schedule/leap"), "Failing")
    status = (await server.cli("status")).out
    assert "1 messages, 0 replies and actions, 1 accounts" in status and "failing" in status
