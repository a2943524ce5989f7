from ..config.schema import AgentSettings
from ..model.message import Message
from ..runtime.run import Run
from .base import Agent, as_text


class Echo(Agent[AgentSettings]):
    """Says back what it was told."""

    async def handle(self, message: Message, run: Run) -> str:
        return as_text(message)
