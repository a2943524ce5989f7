"""The digest of what needs a person."""

import asyncio

import pytest

from gateway.admin import alerts
from gateway.model.documents import Record
from gateway.model.queries import Filter
from tests.support import child
from tests.support.platforms import HANG_UP
from tests.support.waiting import until

QUICK = (child.patch, alerts.__name__, "LOOK_EVERY", 0.05)


@pytest.mark.every_store
async def test_a_digest_goes_once_at_a_bounded_rate_with_no_text_and_not_about_itself(configure, fakes, new_store):
    store = new_store()
    config = {**store, "alerts": {"to": "whatsapp/main:user:15550009999", "every": 2}}
    servers = [await configure(**config).start(QUICK) for _ in range(1 if store["store"] == "gateway.db" else 2)]
    fakes.whatsapp.script += [taken := asyncio.Future(), HANG_UP]
    await servers[0].deliver(fakes.feishu.message("raise private words"))
    await until(lambda: fakes.whatsapp.sends)
    for _ in range(2):  # no digest is made while the last is being sent
        await servers[0].deliver(fakes.feishu.message("raise private words"))
    await servers[0].reaches("failed", "done", "failed", "failed")
    taken.set_result(None)
    await fakes.whatsapp.sees(2)
    await asyncio.sleep(2.5)
    first, second = fakes.whatsapp.shown
    assert ("feishu/main, failed messages: 1" in first, "failed messages: 3" in second) == (True, True)
    assert "private" not in first + second
    async with servers[0]._reader() as reader:
        later, earlier = await reader._store.page(Record, Filter(session=alerts.SESSION), 9)
    assert later.received - earlier.received >= 2
