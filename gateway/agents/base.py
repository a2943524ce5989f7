"""The interface of an agent type."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from contextlib import AsyncExitStack
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar, cast

from aiohttp import web
from msgspec.structs import replace

from ..channel.channel import Channel
from ..channel.client import Client
from ..config.load import AgentConfig, Config
from ..config.schema import AgentSettings
from ..model.documents import Profile
from ..model.message import Message, spelling
from ..runtime.attachment_texts import AttachmentTexts
from ..runtime.run import Run
from ..runtime.runner import Middleware
from ..store.base import Store
from ..support.metrics import Metrics

S = TypeVar("S", bound=AgentSettings)


class Services(Protocol):
    """What an agent may use of the gateway."""

    config: Config
    client: Client
    store: Store
    metrics: Metrics
    texts: AttachmentTexts
    url: str
    served: dict[str, Channel]


class Erasable(Protocol):
    """What keeps a history outside the store: an agent, or the default checkpointer's threads. See `Agent.erase`."""

    async def erase(self, people: set[str], provider: str, messages: list[Message]) -> None: ...

    async def erase_sends(self) -> str: ...


class ToolReport(NamedTuple):
    server: str
    tool: str
    mode: str
    problem: str  # empty if it can be used


class ModelReport(NamedTuple):
    model: str
    problem: str = ""  # what failed, and what to change
    doubt: str = ""


class Agent(ABC, Generic[S]):
    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    has_commands: ClassVar[bool] = False  # whether /new and /stop are on by default; a handler may want those words
    remembers_apart = False  # it has a memory of its own for each member of a group

    def __init__(self, config: AgentConfig, gateway: Services) -> None:
        self.settings = cast("S", config.settings)
        self.place = config.place  # of its settings
        self.label = config.name  # under `agents`; empty for the default agent
        self.gateway = gateway
        self.name = config.settings.type  # for the log

    def rule(self, profile: Profile) -> Profile:
        """Return an account's profile with this agent's settings added."""
        words = {name: [f"/{name}"] * self.has_commands if own is None else own for name, own in self.settings.commands}
        return replace(
            profile,
            on_crash=self.settings.on_crash,
            question_timeout=self.settings.question_timeout,
            group_history=self.settings.group_history,
            remembers_apart=self.remembers_apart,
            commands={spelling(word): name for name in words for word in words[name]},
        )

    def wording(self, run: Run, notice: str) -> str:
        return self.gateway.config.settings.notices.wording(run.language)[notice]

    async def open(self, resources: AsyncExitStack) -> None:
        """Load the user's code and take what the agent needs. Raises `ConfigError`."""
        return

    async def open_to_check(self, resources: AsyncExitStack) -> None:
        """Like `open`, but it writes nothing."""
        await self.open(resources)

    def tool_terms(self) -> dict[str, str]:
        """Return a digest of each tool's settings. An open request that was made under other terms is closed."""
        return {}

    async def check_keys(self, accounts: Container[str]) -> list[str]:
        """Return warnings about the business keys that its accounts have used. Raises `ConfigError`."""
        return []

    async def check_tools(self) -> list[ToolReport]:
        """For `check --live`: ask each server about the tools that the configuration lists."""
        return []

    async def check_model(self) -> ModelReport | None:
        """For `check --live`: have an exchange with the agent's model, if it has one of its own."""
        return None

    async def keep_up(self) -> None:
        """Do any background work for as long as the gateway serves."""
        return

    async def erase(self, people: set[str], provider: str, messages: list[Message]) -> None:
        """Delete what the agent keeps about the person who has these ids."""
        return

    async def erase_sends(self) -> str:
        """Remove the agent's copies of sends that the store has erased. Returns what is left to do by hand, if any."""
        return ""

    def around(self, middleware: list[Middleware]) -> list[Middleware]:
        """Return the middleware through which its messages pass, given the user's."""
        return middleware

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        return ()

    @abstractmethod
    async def handle(self, message: Message, run: Run) -> str | None: ...
