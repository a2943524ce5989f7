"""Who the chat page takes a person for."""

import json
import time

import jwt
import pytest
from pydantic import ValidationError

from adapters.web.settings import WebSettings
from tests.support.platforms.web import IDENTITY_SECRET, Visitor, identity_token
from tests.support.waiting import until

OLD_SECRET = IDENTITY_SECRET[::-1]
ACCOUNT = {"page": True, "embed": ["https://shop.example"], "identity_secret": [IDENTITY_SECRET, OLD_SECRET]}


def customer(server, sub, **more):
    return Visitor(server).sign_in(identity_token(sub, **more))


async def test_a_customer_is_the_sender_on_every_device_and_is_reached_by_a_send_and_an_erasure(serve):
    server, id = await serve(web=ACCOUNT, agent={"function": "describe"}), "auth0|Ada 7"
    laptop, phone = customer(server, id, name="Ada\nL."), customer(server, id, secret=OLD_SECRET)
    assert await laptop.attach("mine", {"a.txt": b"a"}) == 202
    (seen,) = map(json.loads, await until(lambda: server.runs))
    assert (seen["sender"], seen["sender_name"], seen["group"]) == (id, "Ada L.", False)

    await server.send(f"web/main:user:{id}", "It has shipped.", "k", wait=30)
    (message,) = (await phone.history())["messages"]
    assert (message["text"], await phone.replies()) == ("mine", ["It has shipped."])
    url = f"/chat/{message['files'][0]['url']}"
    for other in (customer(server, "bo"), await Visitor(server).arrive()):
        assert ((await other.history())["messages"], await other.replies()) == ([], [])
        assert (await server.get(url, headers=other.headers)).status == 404

    await server.cli("erase", "--sender", id, "--yes")
    assert (await phone.replies(), [one for one in (await phone.history())["messages"] if one["text"]]) == ([], [])
    assert (await server.get(url, headers=phone.headers)).status == 404


async def test_a_bad_token_is_refused_with_its_reason_and_is_not_taken_for_an_anonymous_visitor(serve):
    server = await serve(web=ACCOUNT)
    anonymous, soon = await Visitor(server).arrive(), time.time() + 60
    for token, reason in (
        (identity_token("ada", -1), "expired"),
        (identity_token("ada", 3700), "more than 3600 seconds"),
        (identity_token("ada", secret="another " * 5), "not signed with"),
        (identity_token("ada", aud="billing"), "audience"),
        (identity_token("ada", name=["Ada"]), "name must be"),
        (identity_token("ada", exp=float("inf")), "refused"),
        (identity_token(7), "must be a string"),
        (identity_token(""), "sub"),
        (identity_token("ada "), "space"),
        (identity_token((await anonymous.history())["visitor"]), "marks anonymous visitors"),
        (jwt.encode({"sub": "ada"}, IDENTITY_SECRET), "exp"),
        (jwt.encode({"sub": "ada", "exp": soon}, None, "none"), "alg"),
        ("nonsense", "refused"),
    ):
        visitor = Visitor(server).sign_in(token)
        visitor.headers |= anonymous.headers
        assert await visitor.say("hello") == 401
        assert reason in (await visitor.last.json())["detail"]
    assert await server.messages() == []


async def test_an_anonymous_visitor_cannot_choose_an_id(serve):
    server = await serve(web=ACCOUNT)
    async with server.http.post(f"{server.url}/chat/main/pass", data="ada") as response:
        id, proof = (await response.json())["pass"].split(".")
    visitor = Visitor(server)
    for given, status in ((f"ada.{proof}", 401), (identity_token("ada"), 401), (f"{id}.{proof}", 202)):
        visitor.headers = {"Authorization": f"Visitor {given}"}
        assert await visitor.say("hello", sender="ada", session="ada", sender_name="Ada") == status
    assert ([message["sender"] for message in await server.messages()], id[:8]) == ([id], "visitor-")


async def test_a_stream_ends_with_its_token(serve):
    server = await serve(web=ACCOUNT)
    ada = customer(server, "ada", life=3)
    assert await ada.hold_stream() == 200
    assert b"event: expiry" in await ada.streams[0].read()
    assert await ada.hold_stream() == 401


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"identity_secret": "short"}, "too easy to guess"),
        ({"identity_secret": [IDENTITY_SECRET, "a" * 63 + "b"]}, "too easy to guess"),
        ({"identity_secret": "change-me!" * 4}, "too easy to guess"),
        ({"token": IDENTITY_SECRET}, "must differ from token"),
        ({"embed": ["https://*.shop.example"]}, "without wildcards"),
        ({"embed": ["https://shop.example/help"]}, "must be an origin"),
        ({"page": False}, "set page: true"),
    ],
)
def test_unsafe_settings_are_refused(changes, reason):
    with pytest.raises(ValidationError, match=reason):
        WebSettings(**{"token": "t", **ACCOUNT, **changes})
