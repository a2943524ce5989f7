import asyncio
import gc
import os
import resource
import sys
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from itertools import islice
from pathlib import Path

import click
import uvloop
from yarl import URL

from ..admin import console_link
from ..admin.views import View
from ..agents.base import ModelReport
from ..app import Gateway, load_config, origin
from ..channel.channel import Channel
from ..config.fields import format_duration
from ..config.load import load_server_settings, load_store_settings
from ..model.timetable import Timetable
from ..runtime import transcriber
from ..store import rewind
from ..support import logs
from ..support.errors import PlatformError, Refused
from . import common
from .listeners import serve_until_signal
from .output import print_json, print_outcome, print_table

READY_TIMEOUT = 5


@click.command()
@common.config_option
@click.option("--host", help="Take webhooks on this address, in place of server.host. The console stays on admin.host.")
def serve(path: Path, host: str | None) -> None:
    """Run the gateway until SIGTERM, SIGHUP or Ctrl-C."""
    config = load_config(path)
    logs.configure(config.settings.log.level, config.settings.log.format)
    gc.freeze()  # what has been imported is never garbage
    gc.set_threshold(20_000)  # at the default of 700, the objects of each batch in flight are scanned many times
    with suppress(ValueError, OSError):  # many systems start a process with 1,024 descriptors, and allow far more
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 10240, most))
    loop = uvloop.new_event_loop()
    serving = loop.create_task(serve_until_signal(config, host))
    while not serving.done():
        with suppress(SystemExit):  # raised by a callback that a handler scheduled
            loop.run_until_complete(serving)
    serving.result()
    # Everything has been stored. Exit even if a handler has left a task or a thread running.
    gc.freeze()
    last_resort = threading.Timer(2, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


@click.command()
@common.config_option
@click.option("--host", help="Ask at this address, in place of server.host.")
def ready(path: Path, host: str | None) -> None:
    """Check that the running gateway can take messages.

    The exit code is 0 if it can. Use this as a container's health check.
    """
    server = load_server_settings(path)
    url = URL(origin(host or server.host, server.port))
    try:
        with closing(HTTPConnection(url.host or "", url.port, timeout=READY_TIMEOUT)) as connection:
            connection.request("GET", "/readyz")
            response = connection.getresponse()
            status, said = response.status, response.read(200).decode(errors="replace")
    except (OSError, HTTPException) as error:
        raise Refused(f"no gateway answers at {url} ({error})") from None
    if status != 200:
        raise Refused(f"the gateway at {url} is not ready: {status} {said!r}")
    click.echo("ready")


@click.command()
@common.config_option
@common.json_option
def console(path: Path, as_json: bool) -> None:
    """Print the link to the running gateway's console.

    If the gateway generated the admin token, the link includes it.
    """
    link = console_link.read(console_link.path(path, load_store_settings(path)))
    print_outcome({"url": link}, as_json, link)


@click.command()
@common.config_option
@click.option("--live", is_flag=True, help="Also try each account's credentials, the model and the MCP servers.")
@common.json_option
@common.asynchronous
async def check(path: Path, live: bool, as_json: bool) -> None:
    """Check the configuration without changing anything.

    This also loads the agent, looks at the store and lists the accounts.
    """
    gateway = Gateway.from_file(path)
    async with gateway.opened_to_check() as exists:
        is_current = exists and not await gateway.store.is_outdated()
        if not exists:
            click.echo("There is no store there yet. `serve` creates it.", err=True)
        elif not is_current:
            click.echo("The store is of an older format. `serve` migrates it; stop older gateways first.", err=True)
        elif rewound := await rewind.pending_notice(gateway.store, gateway.marks_folder):
            click.echo(rewound, err=True)
        if failover := await gateway.store.describe_failover():
            click.echo(failover, err=True)
        changes = await gateway.check_store() if is_current else []
        for warning in filter(None, [*gateway.warnings(), gateway.marks_warning(), *changes]):
            click.echo(f"warning: {warning}", err=True)
        accounts = await asyncio.gather(*(_account(gateway, channel, live) for channel in gateway.channels.values()))
        tools = [tool for agent in gateway.agents.values() if live for tool in await agent.check_tools()]
        models = [model for agent in gateway.agents.values() if live and (model := await agent.check_model())]
        if live and (speech := gateway.config.settings.transcribe):
            models.append(ModelReport(speech.model, await transcriber.why_unusable(gateway.client, speech)))
    if as_json:
        for account in accounts:
            print_json(account)
        for model in models:
            print_json({**model._asdict(), "ok": not model.problem})
        for tool in tools:
            print_json({**tool._asdict(), "ok": not tool.problem})
    else:
        print_table(
            ("ACCOUNT", "WEBHOOK", "TTL", "CREDENTIALS"),
            [
                (
                    a["channel"],
                    a["url"] or f"none ({'schedule' if 'next' in a else 'stream'})",
                    format_duration(a["ttl"]),
                    a["credentials"],
                )
                for a in accounts
            ],
        )
        if schedules := [account for account in accounts if "next" in account]:
            rows = [(one["channel"], one["schedule"], ", ".join(one["next"])) for one in schedules]
            print_table(("SCHEDULE", "WHEN", "NEXT"), rows)
        if models:
            verdicts = [
                (m.model, f"FAILED: {m.problem}" if m.problem else f"ok, but {m.doubt}" if m.doubt else "ok")
                for m in models
            ]
            print_table(("MODEL", "STATE"), verdicts)
        if tools:
            states = [(t.server, t.tool, t.mode, f"FAILED: {t.problem}" if t.problem else "ok") for t in tools]
            print_table(("SERVER", "TOOL", "MODE", "STATE"), states)
    problems = [model.problem for model in models] + [tool.problem for tool in tools]
    sys.exit(0 if all(account["ok"] for account in accounts) and not any(problems) else 1)


async def _account(gateway: Gateway, channel: Channel, live: bool) -> View:
    try:
        ok, found = True, await channel.adapter.check() if live else "not tried (--live)"
    except PlatformError as error:
        ok, found = False, f"FAILED: {error}"
    url = gateway.url + channel.path if channel.path and not channel.adapter.streams else None
    view = {"channel": channel.id, "url": url, "ttl": channel.account.ttl, "ok": ok, "credentials": found}
    return view | (_schedule(ticker.timetable) if (ticker := gateway.tickers.get(channel.id)) else {})


def _schedule(timetable: Timetable) -> View:
    times = (datetime.fromtimestamp(at, timetable.zone) for at in islice(timetable.after(time.time()), 3))
    return {"schedule": timetable.in_words(), "next": [f"{at:%a %Y-%m-%d %H:%M}" for at in times]}
