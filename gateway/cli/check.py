"""`gateway check`."""

import asyncio
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

import click

from ..admin.views import View
from ..agents.base import ModelReport, ToolReport
from ..app import Gateway
from ..channel.channel import Channel
from ..config.fields import format_duration
from ..model.timetable import Timetable
from ..runtime import transcriber
from ..store import rewind
from ..support.errors import PlatformError
from . import common
from .output import print_json, print_table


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
        await _print_warnings(gateway, exists)
        accounts = await asyncio.gather(*(_account(gateway, channel, live) for channel in gateway.channels.values()))
        tools = [tool for agent in gateway.agents.values() if live for tool in await agent.check_tools()]
        models = await _try_models(gateway) if live else []
    reports: list[ModelReport | ToolReport] = [*models, *tools]
    views = [*accounts, *({**report._asdict(), "ok": not report.problem} for report in reports)]
    if as_json:
        for view in views:
            print_json(view)
    else:
        _print_accounts(accounts)
        _print_any(("MODEL", "STATE"), [(one.model, _verdict(one.problem, one.doubt)) for one in models])
        _print_any(
            ("SERVER", "TOOL", "MODE", "STATE"), [(t.server, t.tool, t.mode, _verdict(t.problem)) for t in tools]
        )
    sys.exit(0 if all(view["ok"] for view in views) else 1)


async def _print_warnings(gateway: Gateway, has_store: bool) -> None:
    is_current = has_store and not await gateway.store.is_outdated()
    if not has_store:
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


async def _try_models(gateway: Gateway) -> list[ModelReport]:
    models = [model for agent in gateway.agents.values() if (model := await agent.check_model())]
    if speech := gateway.config.settings.transcribe:
        models.append(ModelReport(speech.model, await transcriber.why_unusable(gateway.client, speech)))
    return models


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


def _print_accounts(accounts: list[View]) -> None:
    def row(account: View) -> tuple[str, ...]:
        webhook = account["url"] or f"none ({'schedule' if 'next' in account else 'stream'})"
        return account["channel"], webhook, format_duration(account["ttl"]), account["credentials"]

    print_table(("ACCOUNT", "WEBHOOK", "TTL", "CREDENTIALS"), map(row, accounts))
    schedules = [(one["channel"], one["schedule"], ", ".join(one["next"])) for one in accounts if "next" in one]
    _print_any(("SCHEDULE", "WHEN", "NEXT"), schedules)


def _print_any(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print_table(headers, rows)


def _verdict(problem: str, doubt: str = "") -> str:
    return f"FAILED: {problem}" if problem else f"ok, but {doubt}" if doubt else "ok"
