from ..config.schema import AgentSettings
from ..model.message import Message, as_text
from ..runtime.run import Run
from .base import Agent


class Echo(Agent[AgentSettings]):
    """Says back what it was told."""

    async def handle(self, message: Message, run: Run) -> str:
        return as_text(message)
