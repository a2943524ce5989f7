"""Each source's signature, id, summary and TTL."""

import base64
import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import stripe
from ruamel.yaml import YAML

from tests.support.platforms import hooks
from tests.support.platforms.hooks import SECRET, Alertmanager, GitHub, Stripe

OTHER_SECRET = "whsec_" + base64.b64encode(b"another key").decode()
GUIDE = Path(__file__).parents[3] / "docs/channels/hook.md"
SUMMARIES = {
    Alertmanager: "firing: Disk is full db1 — 3% is left",
    hooks.Grafana: "firing: Disk is full db1 — 3% is left",
    GitHub: "pull_request opened: acme/shop Disk is full\nhttps://github.example/acme/shop/pull/7",
    hooks.GitLab: "Issue Hook open: acme/shop Disk is full",
    hooks.SigningGitLab: "Issue Hook open: acme/shop Disk is full",
    Stripe: "payment_intent.succeeded: pi_1 Disk is full",
    hooks.Standard: "contact.created: Disk is full",
    hooks.Custom: "backup.failed: Disk is full",
}


@pytest.mark.parametrize("kind", SUMMARIES)
async def test_an_event_is_forwarded_once_under_either_secret_and_under_no_other(hook, kind):
    world = await hook(kind(), secret=[OTHER_SECRET, SECRET])
    unsigned = kind().event()
    unsigned.headers = {}
    assert await world.post(kind("whsec_Z3Vlc3M=").event(), unsigned) == [401, 401]
    assert await world.messages() == []
    assert await world.post(kind().event(), kind(OTHER_SECRET, skew=5).event(), kind().event(id="2")) == [200] * 3
    assert [(shown.to, shown.text) for shown in world.shown] == [("ops", SUMMARIES[kind])] * 2


@pytest.mark.parametrize("kind", [hooks.Grafana, Stripe, hooks.Standard, hooks.SigningGitLab])
async def test_a_signature_holds_for_its_own_body_and_for_five_minutes(hook, kind):
    world, changed = await hook(kind()), kind().event()
    changed.body += b" "
    deliveries = [changed, *(kind(skew=skew).event() for skew in (-330, 330, -270))]
    assert await world.post(*deliveries) == [401, 401, 401, 200]


@pytest.mark.parametrize(
    ("name", "sender", "summary"),
    [("shop", hooks.Shopify(), "orders/paid A-17 19.00"), ("errors", hooks.Sentry(), "event_alert triggered A-17")],
)
async def test_the_guides_recipes_work(hook, name, sender, summary):
    blocks = [YAML(typ="safe").load(block) for block in re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.S)]
    recipe = next(block[name] for block in blocks if name in block)
    world = await hook(sender, **recipe | {"secret": SECRET, "to": "chat/main:chat:ops"})
    deliveries = [*(sender.event("A-17", id) for id in "112"), type(sender)("guess").event()]
    assert await world.post(*deliveries) == [200, 200, 200, 401]
    assert world.texts == [summary] * 2


async def test_stripes_own_signature_counts_among_several_and_an_old_event_still_runs(hook):
    world, delivery, now = await hook(Stripe()), Stripe().event(created=1_600_000_000), int(time.time())
    signature = stripe.WebhookSignature._compute_signature(f"{now}.{delivery.body.decode()}", SECRET)
    delivery.headers["Stripe-Signature"] = f"t={now},v1={'0' * 64},v1={signature},v1={'1' * 64}"
    assert stripe.WebhookSignature.verify_header(delivery.body.decode(), delivery.headers["Stripe-Signature"], SECRET)
    assert (await world.post(delivery), await world.states()) == ([200], ["done"])
    delivery.headers["Stripe-Signature"] = f"t={now},v0={signature}"
    assert await world.post(delivery) == [401]


async def test_grafana_may_sign_without_a_timestamp_or_send_the_secret(hook):
    world, statuses = await hook(hooks.Grafana()), []
    for password in (SECRET, "guess"):
        delivery = hooks.Grafana().event()
        for headers in (
            {"X-Grafana-Alerting-Signature": hooks.mac(password, delivery.body).hex()},
            {"Authorization": f"Bearer {password}"},
            {"Authorization": "Basic " + base64.b64encode(f"grafana:{password}".encode()).decode()},
        ):
            delivery.headers = headers
            statuses += await world.post(delivery)
    assert statuses == [200] * 3 + [401] * 3


async def test_a_custom_header_may_hold_the_secret_itself_and_no_expression_sees_it(hook):
    settings = {"signature_header": "X-Token", "signature_encoding": "plain", "signature_prefix": "Token "}
    world, delivery = await hook(hooks.Custom(), text="to_string(headers)", **settings), hooks.Custom().event()
    assert await world.post(delivery) == [401]
    delivery.headers["X-Token"] = f"Token {SECRET}"
    assert await world.post(delivery) == [200]
    assert "idempotency-key" in world.texts[0] and SECRET[6:20] not in world.texts[0]


async def test_githubs_form_is_read_and_its_ping_runs_nothing(hook):
    async def title(message, run):
        return message.raw["pull_request"]["title"]

    world, ping = await hook(GitHub(), title), GitHub().sign(b'{"zen": "Hi"}', "0")
    ping.headers["X-GitHub-Event"] = "ping"
    form = GitHub().sign(
        urlencode({"payload": json.dumps(GitHub().body("1+1 & 你好", "1"), ensure_ascii=False)}).encode()
    )
    form.headers["Content-Type"] = "application/x-www-form-urlencoded"
    assert await world.post(ping, form) == [200, 200]
    assert (world.texts, await world.states()) == (["1+1 & 你好"], ["done"])


async def test_an_alert_is_new_when_it_resolves_or_fires_again_but_not_when_it_is_reworded(hook):
    world, alert = await hook(sender := Alertmanager()), Alertmanager.alert
    a, b = alert("A"), alert("B", "2")
    for alerts, is_new in [
        ([a, b], True),
        ([b, a], False),
        ([a | {"annotations": {"summary": "2% is left"}}, b], False),
        ([a | {"status": "resolved"}, b], True),
        ([a | {"startsAt": "2026-03-01T11:00:00Z"}, b], True),
    ]:
        before = len(world.shown)
        await world.post(sender.event(alerts=alerts))
        assert len(world.shown) == before + is_new
    await world.post(sender.event(alerts=[alert("A", str(id)) for id in range(13)], truncatedAlerts=4))
    assert world.texts[-1].splitlines()[10:] == [
        "and 3 more (3 firing)",
        "and 4 more left out by the sender, which may be firing",
    ]


async def test_an_alert_that_fires_again_with_its_first_start_is_new_each_time(hook):
    """Prometheus keeps an alert's start while it is cut off, and Alertmanager resolves the alert meanwhile."""
    world, sender, statuses = await hook(Alertmanager()), Alertmanager(), ["firing", "resolved"] * 2 + ["firing"]
    for number, status in enumerate(statuses):
        notification = sender.event(alerts=[sender.alert("A", status=status)])
        to_another_receiver = sender.event("B", str(number), receiver="dba")
        await world.post(notification, notification, to_another_receiver, notification)
    assert [text.partition(":")[0] for text in world.texts if " A " in text] == statuses


async def test_a_notification_reads_only_the_events_that_came_since_its_copy(hook, monkeypatch):
    world, sender, read = await hook(Alertmanager()), Alertmanager(), []
    notifications = [sender.event(alerts=[sender.alert("A", f"{n}-{id}") for id in range(400)]) for n in range(5)]
    with_bodies = world.store.with_bodies
    monkeypatch.setattr(world.store, "with_bodies", lambda records: read.extend(records) or with_bodies(records))
    await world.post(*notifications, notifications[-1], work=False)
    assert read == []
    await world.post(notifications[-3], work=False)
    assert len(read) == 2
    await world.work()
    assert len(world.shown) == 5


@pytest.mark.parametrize(
    ("sender", "shared", "own", "later", "forwarded"),
    [
        (Alertmanager(), "8d", None, 600, 1),
        (Alertmanager(), "8d", None, 3600, 2),
        (Alertmanager(), None, "3h", 3600, 1),
        (Stripe(), None, None, 30 * 86400, 1),
        (GitHub(), "8d", None, 7 * 86400, 1),
    ],
)
async def test_a_ttl_outlasts_retries_and_lets_reminders_through(hook, sender, shared, own, later, forwarded):
    world = await hook(sender, config={"dedupe": {"ttl": shared}} if shared else {}, ttl=own)
    await world.post(sender.event())
    world.clock.now += later
    await world.work()
    await world.post(sender.event())
    assert (len(world.shown), world.gateway.warnings()) == (forwarded, [])


async def test_a_ttl_below_the_sources_retries_gets_a_warning(hook):
    (warning,) = (await hook(Stripe(), config={"dedupe": {"ttl": "1h"}})).gateway.warnings()
    assert "hook/main" in warning and "3d" in warning


@pytest.mark.parametrize("kind", [Alertmanager, GitHub, hooks.GitLab, Stripe, hooks.Standard])
async def test_an_authentic_body_of_any_shape_runs_or_waits_for_the_operator(hook, kind):
    world = await hook(kind())
    bodies = [b"", b"not json", b"null", b"[1]", b'{"alerts": [1, [], {"labels": 2}], "id": {}, "type": "\\ud83d"}']
    assert await world.post(*(kind().sign(body, str(id)) for id, body in enumerate(bodies))) == [200] * 5
    messages = await world.messages()
    assert len(messages) == 5 and all("not JSON" in message["reason"] for message in messages[:2])
    assert all(message["state"] == "done" or message["needs_person"] for message in messages)
    assert not any("unexpected shape" in message["reason"] for message in messages)
