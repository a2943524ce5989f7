"""Verifying and parsing what Slack delivers."""

import json
import time
from contextlib import suppress

import pytest
from msgspec.structs import replace

from adapters.slack import content
from gateway import Attachment, ConfigError, Delivery, Never, Rejected, Response, Retry
from tests.support.platforms import Shown
from tests.support.platforms.slack import error

FILE = {"id": "F1", "name": "a.png", "mimetype": "image/png", "url_private": "https://files.slack.com/files-pri/F1"}
QUESTION = Shown().but(id="5.5", to="CCHAT1", thread="1.1", buttons={"Yes": {"action_id": "a", "value": "once:1:0"}})


def verified(adapter, delivery):
    return adapter.verify(Delivery("POST", delivery.headers, {}, delivery.body))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"signing_secret": None}, "signing_secret"),
        ({"mode": "stream", "app_token": None}, "app_token"),
        ({"bot_token": "xapp-1"}, "wrong setting"),
        ({"app_token": "xoxb-1"}, "wrong setting"),
        ({"allow_from": ["U1", "@ada"]}, "member ids"),
    ],
)
async def test_settings_that_cannot_work_are_refused(adapter_with, settings, named):
    with pytest.raises(ConfigError, match=named):
        adapter_with(**settings)


async def test_only_a_fresh_signature_by_one_of_the_secrets_passes(adapter_with, fake):
    adapter = adapter_with(signing_secret=["new", "sign-s3cret"])
    handshake = {"type": "url_verification", "challenge": "abc"}
    for secret in ("new", "sign-s3cret"):
        assert json.loads(verified(adapter, fake.sign(handshake, secret=secret)).text) == {"challenge": "abc"}
    redated, altered = fake.sign(handshake, at=time.time() - 100), fake.sign_form(payload='{"a": 1}')
    redated.headers["X-Slack-Request-Timestamp"] = str(int(time.time()))
    altered.body = altered.body.replace(b"1", b"2")
    old, early = (fake.sign(handshake, at=time.time() + offset) for offset in (-400, 400))
    for delivery in (redated, altered, old, early, fake.sign(handshake, secret="other")):
        with pytest.raises(Rejected) as refusal:
            verified(adapter, delivery)
        assert refusal.value.status == 401
    for body in (b"", b"[]", b"payload=%5B", b"payload=%ff", b"a=1&" * 200):
        with pytest.raises(Rejected) as refusal:
            verified(adapter, fake.sign(body))
        assert refusal.value.status == 400


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("a &lt; b &amp;&amp; &amp;lt;", "a < b && &lt;"),
        ("<@UBOT> ask <@U2>, <@W3|bo> and <@UBOT2>", "ask @U2, @bo and @UBOT2"),
        ("<@UBOT|assistant> /new", "/new"),
        (" /stop", "/stop"),
        ("&lt;@UBOT&gt;", "<@UBOT>"),
        ("<https://a.io/?x=1&amp;y=2|docs> <https://a.io>", "docs (https://a.io/?x=1&y=2) https://a.io"),
        ("<http://a.io|a.io> <mailto:a@b.io|a@b.io>", "a.io a@b.io"),
        ("<#C1|ops> <#C2|> <!here> <!here|here> <!subteam^S1|@oncall>", "#ops #C2 @here @here @oncall"),
        ("<!date^1392734382^{date}|18 Feb>", "18 Feb"),
        ("~400~ 40, ~5 to ~10, `~a~`, cp ~/a ~/b", "~~400~~ 40, ~5 to ~10, `~a~`, cp ~/a ~/b"),
    ],
)
def test_text_becomes_readable(written, read):
    assert content.text({"text": written}, "UBOT") == read


@pytest.mark.parametrize("mention_has_files", [True, False])
async def test_a_mention_and_its_message_are_the_same_whatever_workspace_they_name(adapter, fake, mention_has_files):
    twin = fake.event("look", "m", group=True, sender="ada", thread_ts="1.1", files=[FILE])
    files = {"files": [FILE]} if mention_has_files else {}
    mention = fake.event("look", "m", group=True, type="app_mention", thread_ts="1.1", team="T2", **files)
    mention |= {"team_id": "T2", "enterprise_id": "E1", "is_ext_shared_channel": True}
    fake.history.append(twin["event"])
    (first,), (second,) = await adapter.parse(mention), await adapter.parse(twin)
    assert replace(first, raw=None) == replace(second, raw=None)
    assert first.key == f"slack|A1|CCHAT1|CCHAT1:{fake.ts('m')}"
    assert (first.thread, first.thread_root, first.sent_at) == ("1.1", "CCHAT1:1.1", float(fake.ts("m")))
    assert (first.text, first.group) == ("look", True)
    assert first.attachments == [Attachment("image", FILE["url_private"], "a.png", "image/png")]


async def test_a_mention_whose_files_cannot_be_looked_up_does_not_take_the_key_of_its_message(adapter, fake):
    mention = fake.event("look", group=True, type="app_mention")
    fake.down = True
    with pytest.raises(Retry, match="files"):
        await adapter.parse(mention)

    async def without_the_scope(request, fields):  # such an app gets no `message` event either
        return error("missing_scope")

    fake.down, fake.conversations_replies = False, without_the_scope
    assert [message.text for message in await adapter.parse(mention)] == ["look"]


@pytest.mark.parametrize(
    ("fields", "runs"),
    [
        ({}, True),
        ({"user": "WGRID"}, True),
        ({"subtype": "thread_broadcast", "thread_ts": "1.1"}, True),
        ({"bot_id": "B2"}, False),
        ({"subtype": "bot_message"}, False),
        ({"user": "UBOT", "files": [FILE]}, False),
        ({"user": "USLACKBOT"}, False),
        ({"subtype": "channel_join"}, False),
        ({"type": "app_mention", "group": True, "bot_id": "B2"}, False),
        ({"type": "reaction_added"}, False),
        ({"channel": "C1", "channel_type": "channel"}, False),
        ({"channel": "G1", "channel_type": "mpim"}, False),
        ({"channel": "C1", "channel_type": "channel", "attachments": [{"is_share": True, "text": "<@UBOT>"}]}, False),
    ],
)
async def test_only_people_who_address_the_bot_are_heard(adapter, fake, fields, runs):
    assert len(await adapter.parse(fake.event("hi", **fields))) == runs


async def test_without_require_mention_a_whole_channel_is_heard(adapter_with, fake):
    adapter = adapter_with(require_mention=False)
    (message,) = await adapter.parse(fake.event("hi", channel="C1", channel_type="channel"))
    assert message.group and not adapter.needs_mention


async def test_an_event_that_does_not_name_the_bot_waits_until_its_id_is_known(adapter, fake):
    own_file, in_channel = fake.event("", user="UBOT", files=[FILE]), fake.event("hi", group=True)
    fake.down = True
    for event in (own_file, in_channel):
        with pytest.raises(Retry):
            await adapter.parse(event | {"authorizations": []})
    fake.down = False
    assert await adapter.parse(own_file | {"authorizations": []}) == []


@pytest.mark.parametrize("answer", [(404, {}), (200, {"ok": False, "error": "unknown_method"}), (200, {"ok": True})])
async def test_a_direct_message_and_an_app_mention_run_when_their_look_ups_are_refused(adapter, fake, answer):
    fake.faults["/api/"] = [answer] * 4
    events = fake.event("hi"), fake.event("hi", group=True, type="app_mention"), fake.event("mine", bot_id="B1")
    heard = [message.text for event in events for message in await adapter.parse(event | {"authorizations": []})]
    assert heard == ["hi", "hi"]


async def test_only_a_persons_new_text_is_an_edit(adapter, fake):
    before, ours = fake.event("no", group=True), fake.event("…", user="UBOT", bot_id="B1")
    edited_earlier = fake.event("see", edited={"ts": "5.000000"})
    chatter = fake.event("hi", channel="C1", channel_type="channel")
    for event in (
        fake.change_event(before, attachments=[{"title": "an unfurled link"}]),
        fake.change_event(edited_earlier, attachments=[{"title": "an unfurled link"}]),
        fake.change_event(before, reply_count=1),
        fake.edit_event(ours, "the preview so far"),
        fake.change_event(ours, "message_deleted"),
        fake.edit_event(chatter, "hello"),
        fake.change_event(chatter, "message_deleted"),
    ):
        assert await adapter.parse(event) == []

    (original,) = await adapter.parse(before)
    change = fake.edit_event(before, "<@UBOT> yes")
    mention_again = fake.envelope({**change["event"]["message"], "type": "app_mention", "channel": "CCHAT1"})
    (edit,), (twin,) = await adapter.parse(change), await adapter.parse(mention_again)
    (without_mention,) = await adapter.parse(fake.edit_event(before, "never mind"))
    assert edit.key == twin.key != without_mention.key
    assert edit.edits == twin.edits == without_mention.edits == original.id
    assert edit.text == "yes" and original.sent_at < edit.sent_at < without_mention.sent_at


async def test_a_deletion_is_a_recall_even_if_a_tombstone_stays(adapter, fake):
    before = fake.event("my secret", group=True)
    (original,) = await adapter.parse(before)
    (deleted,) = await adapter.parse(fake.change_event(before, "message_deleted"))
    tombstone = fake.change_event(before)
    tombstone["event"]["message"] |= {"subtype": "tombstone", "user": "USLACKBOT", "text": "This message was deleted."}
    assert [message.key for message in await adapter.parse(tombstone)] == [deleted.key]
    assert (deleted.recalls, deleted.sender) == (original.id, "UADA") and "my secret" not in repr(deleted)


async def test_a_forwarded_message_is_the_quote_and_a_links_preview_is_not(adapter, fake):
    preview = {"is_msg_unfurl": True, "channel_id": "C9", "ts": "2.2", "text": "a &amp; b", "files": [FILE]}
    (linked,) = await adapter.parse(fake.event("yes", attachments=[preview]))
    (forwarded,) = await adapter.parse(fake.event("yes", attachments=[preview | {"is_share": True}]))
    (two,) = await adapter.parse(fake.event("yes", attachments=[preview | {"is_share": True}] * 2))
    assert (linked.quoted, linked.quoted_id, linked.attachments) == ("", "", [])
    assert (forwarded.quoted, forwarded.quoted_id, len(forwarded.attachments)) == ("a & b", "C9:2.2", 1)
    assert (two.quoted, two.quoted_id) == ("a & b\n\na & b", "")


async def test_a_tap_is_known_by_its_message_user_and_time_and_keeps_no_credential(adapter, fake):
    deliveries = [fake.tap(QUESTION, "Yes", id=id, sender=who) for id, who in ("aa", "aa", "ab", "ba")]
    taps = [(await adapter.parse(verified(adapter, delivery)))[0] for delivery in deliveries]
    assert taps[0].key == taps[1].key and len({tap.key for tap in taps}) == 3
    assert (taps[0].choice, taps[0].thread, taps[0].group, taps[0].session_key) == ("once:1:0", "1.1", True, "CCHAT1")
    assert "s3cret" not in repr(taps)


async def test_a_file_is_read_by_its_url_or_by_its_id_alone(adapter, fake):
    fake.files["F1"] = b"bytes"
    fake.file_info["F1"] = file = FILE | {"url_private": f"{fake.origin}/files-pri/F1"}
    (message,) = await adapter.parse(fake.event("", files=[file, {"id": "F1", "file_access": "check_file_info"}]))
    assert [await adapter.download(attachment, 100) for attachment in message.attachments] == [b"bytes"] * 2
    with pytest.raises(Never, match="files:read"):
        await adapter.download(Attachment("file", f"{fake.origin}/files-pri/F2"), 100)


async def test_the_token_goes_to_no_other_host_and_to_no_method(adapter, fake, fakes):
    elsewhere = fakes.feishu
    elsewhere.down = True  # so that it notes each call
    external = FILE | {"is_external": True, "url_private": f"{fake.origin}/files-pri/F1"}
    fake.files["F1"], fake.file_info["F1"] = b"bytes", external
    urls = [
        f"{elsewhere.origin}/f",
        f"{fake.origin}@{elsewhere.origin[7:]}/f",
        f"{fake.origin}/x/../api/auth.test",
        "/f",
    ]
    (message,) = await adapter.parse(fake.event("", files=[external, *(FILE | {"url_private": url} for url in urls)]))
    for attachment in message.attachments:
        with pytest.raises(Never, match="own file hosts"):
            await adapter.download(attachment, 100)
    assert not elsewhere.calls


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("/?redir=%2Ffiles-pri%2FF1", "files:read"),
        ("/files-pri/F1", "more than 3 times"),
        ("/api/auth.test", "own file hosts"),
        ("{elsewhere}/files-pri/F2", "redirected the download to http://127"),
    ],
)
async def test_a_redirect_is_followed_with_the_token_or_refused_for_its_real_cause(
    adapter, fake, fakes, location, cause
):
    fakes.feishu.down = True  # so that it notes each call
    fake.files["F2"], fake.redirects["F1"] = b"bytes", "/files-pri/F2"
    file = Attachment("file", f"{fake.origin}/files-pri/F1")
    assert await adapter.download(file, 100) == b"bytes"
    fake.redirects["F1"] = location.format(elsewhere=fakes.feishu.origin)
    with pytest.raises(Never, match=cause):
        await adapter.download(file, 100)
    assert not fakes.feishu.calls


@pytest.mark.parametrize(
    ("location", "is_followed"),
    [
        ("https://files-origin.slack.com/files-pri/F1", True),
        ("https://acme.enterprise.slack.com/files-pri/F1", True),
        ("http://files-origin.slack.com/files-pri/F1", False),
        ("https://files.slack.com.example/files-pri/F1", False),
        ("https://files.slack.com:8443/files-pri/F1", False),
        ("https://hooks.slack.com/services/1", False),
    ],
)
async def test_only_slacks_own_file_hosts_get_the_token_after_a_redirect(adapter, location, is_followed):
    asked = []

    async def request(method, url, headers, **_):  # stands in for the network, so no socket is opened
        asked.append((url, headers["Authorization"]))
        return Response(302, {"Location": location}, b"") if len(asked) == 1 else Response(200, {}, b"bytes")

    adapter.host.request = request
    with suppress(Never):
        await adapter.download(Attachment("file", FILE["url_private"]), 100)
    assert asked[1:] == [(location, "Bearer xoxb-s3cret")] * is_followed
