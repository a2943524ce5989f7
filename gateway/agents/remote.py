"""What the agents behind an HTTP endpoint share: one POST for a run, and no repeat unless it provably never began."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..channel.client import Client, Response
from ..config.fields import Secret, one_or_many
from ..config.schema import AgentSettings
from ..support.errors import AgentError, NotStarted, Retry, Unknown


class Unreachable(NotStarted, AgentError):
    pass


class RemoteSettings(AgentSettings):
    headers: dict[str, Secret] = {}
    retry_on: Annotated[list[Annotated[int, Field(ge=400, le=599)]], BeforeValidator(one_or_many)] = []


async def post(client: Client, settings: RemoteSettings, url: str, body: Any, headers: dict[str, str]) -> Response:
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()} | headers
    try:
        response = await client.request("POST", url, json=body, headers=headers, timeout=None)  # the run has one
    except Retry as error:
        raise Unreachable(str(error)) from None
    except Unknown as error:
        raise AgentError(str(error)) from None
    if not 200 <= response.status < 300:
        failure = Unreachable if response.status in settings.retry_on else AgentError
        raise failure(f"the agent's endpoint answered HTTP {response.status}")
    return response
