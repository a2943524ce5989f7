"""Makes a client's write, through the same code as a model's."""

import msgspec

from ...model.content import File, FileRef
from ...store.base import Store
from ...store.files import load_file
from ...support.errors import AgentError, AlreadyDone
from ...support.jsonio import encode
from ..model.prompt import Json
from ..model.tools import question
from ..model.tools.calls import ToolCalls
from ..model.tools.results import Result
from ..model.tools.toolbox import Tool, Toolbox

LARGEST_IN_ACTION = 16 * 2**10  # bytes of a result; a larger one is a file, which goes when its message does
LARGEST_KEPT = 16 * 2**20


class ServedCall(ToolCalls):
    async def carry_out(self, toolbox: Toolbox) -> None:
        name, given = self._message.raw["tool"], self._message.raw["arguments"]
        if name not in toolbox.tools:
            raise AgentError(f"the account no longer has the tool {name}")
        await self.make(name, toolbox.tools[name], given, "1")
        if self.foreign_keys:
            raise AlreadyDone(f"someone else has used the key for which this client asked: {self.foreign_keys[0]}")

    async def _question(self, name: str, tool: Tool, complete: Json, by: list[str]) -> tuple[str, str]:
        has_another = await self._has_another_request(name)
        return question.for_a_program(tool.title, complete, self._message, has_another, self._wording), ""

    async def _tell_sender(self, text: str, key: str) -> None:
        """Nothing can be sent to a client. It collects the outcome itself."""

    async def _to_keep(self, result: Result) -> Json:
        whole = encode(result)
        if len(whole) <= LARGEST_IN_ACTION:
            return {"whole": result}
        if len(whole) > LARGEST_KEPT:
            return {}
        return {"file": msgspec.to_builtins(await self._run.keep_file(File("result.json", whole)))}


async def kept_result(store: Store, kept: Json) -> Result | None:
    """The whole result, from what its action has stored. None if only its text was kept."""
    if "file" in kept:
        try:
            return Result(*msgspec.json.decode((await load_file(store, FileRef(**kept["file"]))).data))
        except LookupError:
            return None
    return Result(*kept["whole"]) if "whole" in kept else None
