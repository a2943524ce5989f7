import json
import time
from contextlib import AsyncExitStack

import pytest

from gateway import Gateway
from gateway.testing.driver import Driver, StoppedClock


@pytest.fixture
def fake(fakes):
    return fakes.telegram


@pytest.fixture
def gateway_with(tmp_path, fake):
    def gateway_with(agent=None, **settings):
        account = {name: value for name, value in (fake.settings() | settings).items() if value is not None}
        config = {"notices": {"language": "en"}, "channels": {"telegram": {"main": account}}}
        (tmp_path / "config.yaml").write_text(json.dumps(config | ({"agent": agent} if agent else {})))
        return Gateway.from_file(tmp_path / "config.yaml")

    return gateway_with


@pytest.fixture
async def adapter(gateway_with):
    gateway = gateway_with()
    async with gateway.opened(serve=False):
        yield gateway.channels["telegram/main"].adapter


@pytest.fixture
async def bot(gateway_with):
    """Opens a gateway in this process. It gives a function that takes deliveries and does the work they cause."""

    async def bot(handler, **settings):
        gateway = gateway_with(**settings)
        gateway.store.clock = clock = StoppedClock()
        clock.now = time.time()  # the fake dates its messages by the real clock
        gateway.agents[""].handle = handler
        await stack.enter_async_context(gateway.opened(serve=True))
        driver = Driver(gateway)

        async def take(delivery):
            await gateway.intakes["telegram/main"].take(json.loads(delivery.body))

        async def deliver(*deliveries):
            for delivery in deliveries:
                await take(delivery)
            for _ in range(2):
                await driver.work()
                clock.now += 2

        deliver.store, deliver.take, deliver.work = gateway.store, take, driver.work
        deliver.adapter = gateway.channels["telegram/main"].adapter
        return deliver

    async with AsyncExitStack() as stack:
        yield bot
