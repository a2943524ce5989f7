import asyncio

from gateway.runtime.isolation import Sandbox, isolate_handlers, sandbox
from gateway.runtime.strands import Strands


async def test_an_applications_task_factory_still_makes_every_task():
    """Both outside a run and inside one."""
    made = []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    asyncio.get_running_loop().set_task_factory(factory)
    isolate_handlers()
    outside = asyncio.create_task(asyncio.sleep(0))
    token = sandbox.set(Sandbox(Strands()))
    inside = asyncio.create_task(asyncio.sleep(0))
    sandbox.reset(token)
    await asyncio.gather(outside, inside)
    assert made == [outside, inside]
