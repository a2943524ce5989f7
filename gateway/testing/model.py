"""A script that stands in for the model of an `openai` agent."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from ..agents.model.completions import Completion

Json = dict[str, Any]
Call = tuple[str, Json]  # a tool's name and its arguments
Turn = str | Call | list[str | Call]
Script = Iterable[Turn] | Callable[[list[Json]], Turn]


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        self.requests: list[Json] = []
        self.mistake: Exception | None = None  # the gateway would only list it as a failed message
        self._script = script if callable(script) else iter(script)

    async def complete(self, body: Json, run: object) -> Completion:
        self.requests.append(body)
        try:
            turn = self._script(body["messages"]) if callable(self._script) else next(self._script, None)
            assert turn is not None, f"the model's script has no turn to follow {body['messages'][-1]}"
            return self._completion(turn if isinstance(turn, list) else [turn])
        except Exception as error:
            self.mistake = error
            raise

    def _completion(self, parts: list[str | Call]) -> Completion:
        calls = [
            {"id": f"call{len(self.requests)}-{place}", "function": {"name": part[0], "arguments": json.dumps(part[1])}}
            for place, part in enumerate(parts)
            if not isinstance(part, str)
        ]
        message = {"content": "\n\n".join(part for part in parts if isinstance(part, str)), "tool_calls": calls}
        choice = {"message": message, "finish_reason": "tool_calls" if calls else "stop"}
        completion = Completion()
        completion.take({"choices": [choice]}, streamed=False)
        return completion
