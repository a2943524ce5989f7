"""A `run` that makes each call through the run API, as an agent in another language would."""

from types import SimpleNamespace

from gateway import NotDone
from tests.support.replay.programs import ERRORS


class Waiting(BaseException):
    """The gateway will post the message again."""


class Over(BaseException):
    """The gateway has stopped the run."""


class HttpRun:
    def __init__(self, http, run, outside):
        self._http, self._url, self._outside = http, run["url"], outside
        self._headers = {"Authorization": f"Bearer {run['token']}"}

    async def _post(self, path, **fields):
        body = {name: value for name, value in fields.items() if value is not None}
        async with self._http.post(self._url + path, json=body, headers=self._headers) as response:
            if response.status == 424:
                raise NotDone("it failed here before")
            if response.status not in (200, 409):
                self._outside.faults.append(("call refused", f"{path} {body}: {await response.text()}"))
            if not response.ok:
                raise Over
            answer = await response.json()
        if answer.get("waiting"):
            raise Waiting
        return answer

    async def once(self, name, fn, key, scope, idempotent, retries):
        while (action := await self._post("/actions", name=name, key=key, scope=scope, idempotent=idempotent))["call"]:
            path = f"/actions/{action['id']}"
            try:
                result = await fn()
            except ERRORS as error:
                state = "failed" if isinstance(error, NotDone) else "unknown"
                if "retry_after" in await self._post(path, state=state, retries=retries):
                    continue
                if state == "unknown" and not idempotent:
                    raise Over from None
                raise
            await self._post(path, state="done", result=result)
            return result
        return action["result"]

    async def read(self, fn):
        return (await self._post("/reads", key=str(fn.__self__.call), value=await fn()))["value"]

    async def history(self):
        return (await self._post("/history"))["messages"]

    async def reply(self, text, key):
        await self._post("/replies", text=text, key=key)

    async def send(self, address, text, key):
        await self._post("/replies", text=text, key=key, to=address)

    async def ask(self, text, key):
        return (await self._post("/questions", text=text, key=key))["answer"]

    async def decide(self, text, key):
        return SimpleNamespace(**await self._post("/questions", text=text, key=key, approval=True))

    async def approve(self, text, key):
        return (await self.decide(text, key)).approved

    async def sleep(self, duration=None, until=None, key=None):
        await self._post("/sleep", duration=duration, until=until and until.isoformat(), key=key)
