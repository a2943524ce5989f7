"""What stands in for the platforms in a `Chat`."""

from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any, ClassVar

from ..channel.adapter import Adapter
from ..channel.http import Delivery
from ..channel.outgoing import Reply
from ..config.fields import Account
from ..config.load import adapter_of
from ..config.source import Source
from ..intake.schedule import Schedule
from ..model.address import Address, Destination
from ..model.content import File
from ..model.mentions import Mention
from ..model.message import Attachment, Message

# The sections that concern a deployment, and not what the bot does
_LEFT_OUT = ("store", "state_dir", "redis", "postgres", "server", "admin", "send", "alerts", "log", "transcribe")


class Shown(str):
    """One message that the bot has shown. As a string it is the message's text, or a file's name in brackets."""

    to: str  # the address of its chat
    file: File | None = None
    buttons: dict[str, str]  # each label with its id
    mentions: list[str]  # the ids of those that it notifies


class EventsSettings(Account):
    to: str | None = None


class Events(Adapter[Any]):
    """Stands in for an adapter that only receives, such as `hook`."""

    Settings: ClassVar[type[Account]] = EventsSettings
    shown: list[Shown]

    @property
    def reply_to(self) -> str | None:  # type: ignore[override]
        return getattr(self.settings, "to", None)

    def verify(self, delivery: Delivery) -> None:
        raise NotImplementedError

    async def parse(self, event: Message) -> list[Message]:
        return [event]


class Platform(Events):
    """Stands in for a chat platform. It sends by appending to a list."""

    Settings = Account
    reply_limit = 1_000_000

    def locate(self, address: Address) -> Destination:
        return Destination(address, {"to": str(address)})

    def mention(self, person: Mention) -> str:
        return f"@{person.id}"

    def phone_of(self, message: Message) -> str:
        return next((id for id in (message.sender, *message.sender_aliases) if id.startswith("+")), "")

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return b64decode(attachment.ref)

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        self._uploaded = file
        return file.name

    async def send(self, reply: Reply) -> None:
        shown = Shown(f"[{reply.file.name}]" if reply.file else reply.text)
        shown.to, shown.buttons = reply.route["to"], {choice.label: choice.id for choice in reply.choices}
        shown.file = self._uploaded if reply.file else None
        shown.mentions = [person.id for person in reply.mentions]
        self.shown.append(shown)

    send_file = send_buttons = send


def as_attachment(file: File) -> Attachment:
    """Its `ref` holds the content, so that it outlasts a restart."""
    return Attachment("image" if file.is_picture else "file", b64encode(file.data).decode(), file.name, file.mime_type)


def stand_in(source: Source, folder: Path, *, has_script: bool) -> None:
    """Turn a bot's configuration into one with stand-ins for its platforms, and a store in `folder`."""
    data = source.data
    for section in _LEFT_OUT:
        source.leave_out(data, (section,))
    data["store"] = str(folder / "gateway.db")
    adapters = {}
    for provider, accounts in _sections(data.get("channels")).items():
        if (real := adapter_of(source, provider, Adapter)) and real is not Schedule:  # that needs only the clock
            adapter = Events if real.send is Adapter.send else Platform
            adapters[provider] = f"{__name__}:{adapter.__name__}"
            for name, account in _sections(accounts).items():
                for setting in real.Settings.model_fields.keys() - adapter.Settings.model_fields.keys():
                    source.leave_out(account, ("channels", provider, name, setting))
    data["adapters"] = adapters
    agents = {("agents", name): agent for name, agent in _sections(data.get("agents")).items()}
    for place, agent in (agents | _sections({("agent",): data.get("agent")})).items():
        if has_script and agent.get("type") == "openai":
            for setting in ("base_url", "model", "api_key", "headers"):
                source.leave_out(agent, (*place, setting))
            agent |= {"base_url": "http://127.0.0.1", "model": "script"}


def _sections(section: Any) -> dict[Any, dict[str, Any]]:
    """The subsections of a section. Anything else is left for the usual checks to complain of."""
    items = section.items() if isinstance(section, dict) else ()
    return {name: value for name, value in items if isinstance(value, dict)}
