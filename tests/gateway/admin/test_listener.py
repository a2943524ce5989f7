"""The admin listener."""

from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.process import ADMIN_TOKEN


async def test_nothing_is_served_without_the_token_and_one_is_generated(serve, fakes):
    server = await serve(admin={"token": None})
    await server.deliver(fakes.web.message("raise", wait=30))
    (message,), token = await server.messages(), (await server.cli("console")).out.split("#token=")[1].strip()
    assert token not in server.log
    assert (server.folder / "gateway.db.console").stat().st_mode & 0o777 == 0o600
    dismiss = ("POST", f"/api/messages/{message['id']}/dismiss")

    async def status(method, path, **headers):
        async with server.http.request(method, server.admin_url + path, headers=headers) as response:
            assert "Access-Control-Allow-Origin" not in response.headers
            return response.status

    for request in (
        ("GET", "/"),
        ("GET", "/metrics"),
        ("GET", f"/api/overview?token={token}"),
        dismiss,
        ("OPTIONS", dismiss[1]),
    ):
        assert (
            await status(*request, Cookie=f"token={token}", Authorization="Bearer ", Origin="http://evil.test") == 401
        )
    assert [await status(*dismiss, Authorization=f"Bearer {token}") for _ in range(2)] == [200, 409]
    assert (await server.get("/metrics")).status == 404


async def test_no_link_is_printed_for_a_gateway_that_was_killed(serve):
    server = await serve()
    await server.kill()
    result = await server.cli("console")
    assert (result.code, result.out, "no longer running" in result.err) == (1, "", True)
    assert (await (await server.start()).cli("console")).out.strip() == server.admin_url


@pytest.mark.every_store
async def test_metrics_count_and_no_label_grows_with_users(serve, fakes):
    server = await serve()
    for delivery in (
        first := fakes.feishu.message("raise"),
        first,
        fakes.feishu.message("block"),
        fakes.feishu.message("hi"),
    ):
        await server.deliver(delivery)
    await server.reaches("failed", "running", "queued")
    families = text_string_to_metric_families(text := await server.admin("/metrics"))
    value = {(s.name[8:], *s.labels.values()): s.value for family in families for s in family.samples}
    assert [value["deliveries_total", "feishu/main", outcome] for outcome in ("accepted", "duplicate", "rejected")] == [
        3,
        1,
        0,
    ]
    assert (value["ack_seconds_count", "feishu/main"], value["run_seconds_count", "failed"]) == (4, 1)
    assert (value["backlog",], value["needs_person", "message"]) == (2, 1)
    assert value["backlog_oldest_seconds",] > 0
    assert "chat1" not in text


async def status_of(server, path, ids=None):
    method, headers = "GET" if ids is None else "POST", {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    async with server.http.request(method, f"{server.admin_url}/api/{path}", json=ids, headers=headers) as response:
        return response.status


@pytest.mark.every_store
async def test_no_number_time_or_id_in_a_request_is_a_server_error(serve):
    server, huge = await serve(), "9" * 30
    lists = [
        "messages",
        "actions",
        "audit",
        "audit.csv",
        "questions",
        "needs/actions",
        "needs/replies",
        "needs/messages",
        "all/retry",
    ]
    for path in lists:
        for query in (
            f"before=-{huge}",
            f"before={huge}",
            "before=1e30",
            f"since=-{huge}",
            f"until={huge}",
            "state=%00",
        ):
            assert await status_of(server, f"{path}?{query}") == 400, (path, query)
    for name in ("before", "since", "until", "q", "session", "channel", "message_id", "needs_person"):
        for value in ("0", "9" * 18, "²", "%00", "%ED%A0%80", "nan", "0001-01-01", "9999-12-31", "1" * 5000 + "x"):
            assert await status_of(server, f"messages?{name}={value}") in (200, 400), (name, value)
    assert await status_of(server, f"actions/{'0' * 32}/done?seen=-{huge}", []) == 400
    for id in (huge, "9" * 18, "-1", "²", "", "\0", "\0" * 32):
        for path in ("rows", "all/dismiss", "all/dismiss?replies"):
            assert await status_of(server, path, [id]) in (200, 400), (path, id)
        for path in (f"messages/{quote(id)}/retry", f"accounts/web/{quote(id)}/try-now"):
            assert await status_of(server, path, []) in (400, 404, 405, 409), path


async def test_too_many_ids_are_refused(serve):
    server = await serve()
    assert [await status_of(server, "rows", ["1"] * count) for count in (200, 201)] == [200, 400]
    assert await status_of(server, "all/dismiss", [""] * 1_000_001) == 400
