"""The dedupe middleware alone, on stock aiocache backends."""

import asyncio
import uuid

import pytest
from aiocache import Cache

from gateway import Dedupe, Message, Outcome


def message(id):
    return Message(provider="p", account_id="a", session_key="s", id=id, text="half an emoji \ud83d")


async def handle(message):
    return message.id


@pytest.fixture(params=["memory", "redis"])
async def cache(request):
    options = {"port": request.getfixturevalue("shared_redis").port} if request.param == "redis" else {}
    async with Cache(getattr(Cache, request.param.upper()), namespace=uuid.uuid4().hex, **options) as cache:
        yield cache


async def test_of_concurrent_copies_one_gets_through(cache):
    dedupe, ids = Dedupe(cache), ["1", "2", "\ud800", "\ud801"]
    results = await asyncio.gather(*(dedupe(message(id), handle) for id in ids * 10))
    assert sorted(result for result in results if result is not Outcome.DUPLICATE) == ids


async def test_a_key_expires(cache):
    dedupe = Dedupe(cache, ttl=0.05)
    assert await dedupe(message("1"), handle) == "1"
    await asyncio.sleep(0.2)
    assert await dedupe(message("1"), handle) == "1"


async def test_an_error_is_never_taken_for_a_duplicate(cache):
    def refuse(value):
        raise ValueError("cannot serialise")

    cache.serializer.dumps = refuse
    with pytest.raises(ValueError, match="cannot serialise"):
        await Dedupe(cache)(message("1"), handle)
