"""A webhook request: read within limits, verify, store, and only then acknowledge."""

from aiohttp import web

from ..channel.http import problem, read_delivery
from ..support.errors import Rejected, StoreUnavailable
from .intake import Intake


async def handle(intake: Intake, request: web.Request) -> web.StreamResponse:
    try:
        delivery = await read_delivery(request)
        event = intake.adapter.verify(delivery)
        if isinstance(event, web.StreamResponse):
            return event
        return await intake.adapter.acknowledge(delivery, await intake.take(event))
    except Rejected as rejection:
        intake.reject(rejection.status, str(rejection))
        return problem(rejection.status, str(rejection), rejection.headers)
    except StoreUnavailable:
        return problem(503, "the message cannot be stored now; deliver it again")
