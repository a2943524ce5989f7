"""Checks the budget before each request to the model, and records what the request has used."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import PositiveInt

from ...config.fields import Settings
from ...ledger.inbox.usage import Budget, Used
from ...runtime.run import Run
from ...support.errors import AgentError, NotStarted
from ...support.logs import log
from ...support.metrics import Metrics
from .completions import Completion
from .prompt import Json

BYTES_PER_TOKEN = 4
PICTURE_TOKENS = 1000


class BudgetSettings(Settings):
    """Tokens a day."""

    person: PositiveInt | None = None
    total: PositiveInt | None = None


class Meter:
    def __init__(self, model: str, budget: Budget, metrics: Metrics) -> None:
        self._model, self._budget, self._metrics = model, budget, metrics

    async def check(self, run: Run) -> None:
        """Raises `OverBudget`."""
        if self._budget.person or self._budget.total:
            await run.check_budget(self._budget)

    async def measure(self, complete: Callable[[Json], Awaitable[Completion]], run: Run, body: Json) -> Completion:
        await self.check(run)
        began = time.monotonic()
        try:
            completion = await complete(body)
        except BaseException as error:  # a request that breaks off, or is stopped, has cost something too
            if not (isinstance(error, NotStarted) or (isinstance(error, AgentError) and error.status)):
                await self._count(run, body, Completion(), began)
            raise
        await self._count(run, body, completion, began)
        return completion

    async def _count(self, run: Run, body: Json, completion: Completion, began: float) -> None:
        written = [completion.text, completion.refusal, completion.calls, completion.thoughts]
        tokens = completion.tokens or (estimate([body["messages"], body.get("tools")]), estimate(written))
        used = Used(completion.model or self._model, time.monotonic() - began, *tokens, not completion.tokens)
        source = "estimated" if used.is_estimate else "reported"
        for direction, number in zip(("in", "out"), tokens, strict=True):
            self._metrics.model_tokens.labels(run.account, self._model, direction, source).inc(number)
        self._metrics.model_seconds.labels(run.account, self._model).observe(used.seconds)
        if await run.count_turn(self._budget, used):
            log.error("budget_spent", agent=self._budget.agent, tokens=self._budget.total)


def estimate(value: Any) -> int:
    """Roughly how many tokens the texts and pictures in a JSON value take."""
    if isinstance(value, str):
        return -(-len(value.encode(errors="replace")) // BYTES_PER_TOKEN)
    if isinstance(value, dict):
        return PICTURE_TOKENS if value.get("type") == "image_url" else estimate([*value, *value.values()])
    return sum(map(estimate, value)) if isinstance(value, list) else 0
