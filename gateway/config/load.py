"""Loads the configuration file and checks all of it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..support.errors import ConfigError
from .fields import Account
from .imports import import_object
from .schema import AccountWithAgent, AgentSettings, FileSettings, ServerSettings, StoreSettings
from .source import Place, Source, suggest

_NAME = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class AccountConfig:
    provider: str
    name: str
    adapter: Any  # its class
    settings: Account
    ttl: float

    @property
    def id(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def agent(self) -> str:
        """The name of its agent. An agent of its own is named after the account."""
        return self.id if isinstance(self.settings, AccountWithAgent) else self.settings.agent or ""


@dataclass(frozen=True)
class AgentConfig:
    name: str  # empty for the default
    type: Any  # its class
    settings: AgentSettings

    @property
    def place(self) -> Place:
        if "/" in self.name:
            return ("channels", *self.name.split("/"))
        return ("agents", self.name) if self.name else ("agent",)


@dataclass(frozen=True)
class Config:
    source: Source
    settings: FileSettings
    agents: list[AgentConfig]  # only the agents that some account uses
    accounts: list[AccountConfig]

    @property
    def folder(self) -> Path:
        return self.source.folder

    def error(self, place: Place, text: str) -> ConfigError:
        return ConfigError(self.source.describe(place, text))

    def load(self, place: Place, reference: str) -> Any:
        """The Python object that the setting at `place` names."""
        try:
            return import_object(reference, self.folder)
        except ConfigError as error:
            raise self.error(place, str(error)) from None


def read_config(source: Source, agents: Mapping[str, str], adapter_base: Any) -> Config:
    """Raises `ConfigError` with every mistake in the file, one to a line.

    `agents` names the class of each agent type, and every adapter must extend `adapter_base`.
    """
    data = _sections(source)
    settings = source.validate(FileSettings, data, ())
    named = data["agents"] if isinstance(data.get("agents"), dict) else {}
    configured = [_agent(source, *item, agents) for item in {**named, "": data.get("agent", {})}.items()]
    accounts = _accounts(source, data, adapter_base, settings.dedupe.ttl if settings else None)
    if settings and settings.server.port == settings.admin.port != 0:
        source.complain(("admin", "port"), "is also server.port; the console needs a port of its own")
    for account in accounts:
        place, name = ("channels", account.provider, account.name), account.settings.agent
        if isinstance(account.settings, AccountWithAgent):
            configured.append(AgentConfig(account.agent, *account.settings.own_agent()))
        elif name and name not in named:
            source.complain((*place, "agent"), f"is not under `agents`; {suggest(name, named) if named else 'add it'}")
        elif named and not name and "agent" not in data:
            source.complain(place, f"add `agent:` with one of {', '.join(named)}, or set a default `agent` at the top")
    source.check()
    assert settings
    used = {account.agent for account in accounts}
    return Config(source, settings, [agent for agent in configured if agent and agent.name in used], accounts)


def load_store_settings(path: Path) -> StoreSettings:
    return _load_only(path, StoreSettings.model_fields)


def load_server_settings(path: Path) -> ServerSettings:
    return _load_only(path, ["server"]).server


def _load_only(path: Path, sections: Iterable[str]) -> FileSettings:
    """Load only these sections, so that the variables and files that other sections name need not exist."""
    source = Source(path)
    others = FileSettings.model_fields.keys() - sections
    data = {name: value for name, value in _sections(source).items() if name not in others}
    settings = source.validate(FileSettings, data, ())
    source.check(data)
    assert settings
    return settings


def _sections(source: Source) -> dict[str, Any]:
    """The file's sections, without those that are empty because all their lines are commented out."""
    sections = FileSettings.model_fields.keys() - {"store", "history", "audit"}
    return {name: value for name, value in source.data.items() if value is not None or name not in sections}


def _agent(source: Source, name: str, data: Any, types: Mapping[str, str]) -> AgentConfig | None:
    if not isinstance(data, dict):
        return None
    place: Place = ("agents", name) if name else ("agent",)
    kind = str(data.get("type", "echo"))
    if name and not _NAME.fullmatch(name):
        source.complain(place, "an agent's name has letters, digits, - and _")
    if kind not in types:
        source.complain((*place, "type"), f"unknown agent type; {suggest(kind, types)}")
        return None
    if "type" not in data and data.keys() - AgentSettings.model_fields.keys():
        source.complain((*place, "type"), f"is required; choose from {', '.join(types)}")
        return None
    try:
        agent_type = import_object(types[kind], None)
    except ConfigError as error:
        source.complain((*place, "type"), f"{error}; install once-gateway with its `{kind}` extra")
        return None
    settings = source.validate(agent_type.Settings, data, place)
    return AgentConfig(name, agent_type, settings) if settings else None


def _installed_adapters() -> dict[str, str]:
    """Map each adapter's name to its class. Another package's adapter wins over a built-in of the same name."""
    points = entry_points(group="gateway.adapters")
    built_in_first = sorted(points, key=lambda point: not (point.dist and point.dist.name == "once-gateway"))
    return {point.name: point.value for point in built_in_first}


def _accounts(source: Source, data: dict[str, Any], base: Any, shared_ttl: float | None) -> list[AccountConfig]:
    channels = data.get("channels")
    if not channels:
        source.complain(("channels",), "no account is set up; add one as in config.example.yaml")
    accounts = []
    for provider, named in channels.items() if isinstance(channels, dict) else ():
        adapter = adapter_of(source, provider, base)
        if adapter is None or not isinstance(named, dict):
            continue
        for name, values in named.items():
            place = ("channels", provider, name)
            if name in adapter.Settings.model_fields and not isinstance(values, dict):
                source.replace(place, "a setting belongs under an account; add a name such as `main:` above it")
            elif not _NAME.fullmatch(name):
                source.complain(place, "an account's name is part of its URL; use letters, digits, - and _")
            elif settings := source.validate(adapter.Settings, values, place):
                ttl = settings.ttl or adapter.ttl_for(settings, shared_ttl)
                accounts.append(AccountConfig(provider, name, adapter, settings, ttl))
    return accounts


def adapter_of(source: Source, provider: str, base: Any) -> Any | None:
    """Return the class of a provider's adapter, or else complain."""
    installed, by_path = _installed_adapters(), source.data.get("adapters")
    references, place, folder = installed, ("channels", provider), None
    if isinstance(by_path, dict) and provider in by_path:
        references = installed | {provider: str(by_path[provider])}
        place, folder = ("adapters", provider), source.folder
    if provider not in references or not _NAME.fullmatch(provider):
        source.complain(place, f"no adapter has this name; {suggest(provider, references)}")
        return None
    try:
        adapter = import_object(references[provider], folder)
    except ConfigError as error:
        source.complain(place, str(error))
        return None
    extends_base = isinstance(adapter, type) and issubclass(adapter, base)
    if not (extends_base and issubclass(adapter.Settings, Account)):
        source.complain(place, "must name a subclass of gateway.Adapter whose Settings extends gateway.Account")
    elif adapter.__abstractmethods__:
        source.complain(place, f"the adapter must define {', '.join(sorted(adapter.__abstractmethods__))}")
    else:
        return adapter
    return None
