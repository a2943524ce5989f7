"""Another agent's writes through the `mcp` channel, counted by the MCP server behind it.

Each is made twice at once, repeated until there is an answer, and made once more when all faults are over.
Every tenth is a refund, which a manager in a group answers twice. Every fourth refund is refused.
"""

import asyncio
import re
from collections import Counter, defaultdict
from contextlib import suppress

import aiohttp

from tests.support.shop import code

from . import plan
from .findings import Findings, doubled
from .whatsapp import address

GROUP, MANAGER, TOKEN = "managers", 9_000_003, "soak-token"
PATIENCE = 300  # seconds for which a client repeats a call that gets no answer


def orders_in(text):
    return {int(number) for number in re.findall(r'"order": "(\d+)"', text)}


class Calls:
    def __init__(self, whatsapp, cluster, shop, http):
        self._whatsapp, self._cluster, self._shop, self._http = whatsapp, cluster, shop, http
        self._ids, self._states, self._attempts = defaultdict(set), {}, 0
        self._questions, self._approved = Counter(), set()

    @property
    def accounts(self):
        refund = {"mode": "approve", "to": address(GROUP), "by": [f"US.{MANAGER:016}"]}
        servers = {"shop": self._shop.settings(ticket="write", refund=refund)}
        return {"agent": {"token": TOKEN, "servers": servers, "wait": 1, "ttl": "1d"}}

    def __len__(self):
        return len(self._states)

    def begin(self, number):
        self._states[number] = "no answer"
        for _ in range(2):
            self._whatsapp.meanwhile(self._call(number))

    async def collect(self):
        async def collect_some():
            for number in numbers:
                await self._call(number)

        numbers = iter([*self._states])
        await asyncio.gather(*(collect_some() for _ in range(16)))

    async def _call(self, number):
        name, argument = ("refund", "order") if plan.is_a_refund(number) else ("ticket", "text")
        params = {"name": name, "arguments": {argument: str(number)}}
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while not (call := await self._attempt(params)):
                    await asyncio.sleep(0.5)
            self._ids[number].add(call["id"])
            self._states[number] = call["state"]

    async def _attempt(self, params):
        self._attempts += 1
        url = f"http://127.0.0.1:{self._cluster.any_port()}/mcp/agent"
        body = {"jsonrpc": "2.0", "id": self._attempts, "method": "tools/call", "params": params}
        headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json, text/event-stream"}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(5), self._http.post(url, json=body, headers=headers) as response:
                return (await response.json()).get("result", {}).get("_meta", {}).get("once-gateway/call")

    def see(self, shown):
        if "To answer, send" in shown.text:
            (number,) = orders_in(shown.text)
            self._questions[number] += 1
            if not plan.is_refused(number):
                self._approved.add(number)
            answer = f"{'no' if plan.is_refused(number) else 'yes'} {code(shown.text)}"
            for _ in range(2):
                self._whatsapp.meanwhile(self._whatsapp.write(MANAGER, answer, group=GROUP))

    def count(self, listed):
        made = Counter(int(arguments.get("order") or arguments["text"]) for _, arguments in self._shop.calls)
        held = {row["id"] for row in listed.held}
        unasked = {number for row in listed.replies for number in orders_in(row["text"])} - self._questions.keys()

        def is_accounted_for(number, state):
            is_refused = state == "refused" and number in self._questions.keys() - self._approved
            return state == "done" or is_refused or self._ids[number] & held or number in unasked

        def is_true(number, state):
            return state == "unknown" or (state == "done") == (number in made)

        counts = {"calls": len(self), "attempts at calls": self._attempts, "calls that reached the server": len(made)}
        counts |= {f"calls that ended as {state}": count for state, count in Counter(self._states.values()).items()}
        wrong = {
            "calls doubled": doubled(made) | {number for number, ids in self._ids.items() if len(ids) > 1},
            "calls without a yes": {*filter(plan.is_a_refund, made)} - self._approved,
            "calls with a false outcome": {n for n, state in self._states.items() if not is_true(n, state)},
            "calls neither made nor listed": {n for n, state in self._states.items() if not is_accounted_for(n, state)},
        }
        return Findings(counts, wrong)
