"""`gateway audit`."""

from typing import Any

import click

from ..admin import audit as trail
from ..admin import spreadsheet
from ..admin.operations import Operations
from ..admin.views import View
from ..model.queries import Filter
from . import common
from .output import inert, local, print_json, zone


@click.command()
@common.with_operations
@click.option("--since", type=common.since, metavar="TIME", help="Such as 30d (ago), 2026-12-01 or 2026-12-01T09:00.")
@click.option("--until", "before", type=common.until, metavar="TIME", help="A date includes the whole of that day.")
@click.option("--text", default="", metavar="WORDS", help="Only entries with all these words, in any field.")
@click.option("--person", default="", metavar="NAME_OR_ID", help="Only entries that name this person, in any role.")
@click.option("--kind", type=click.Choice(trail.KINDS), help="Only entries of this kind.")
@click.option("--key", default="", help="Only entries with exactly this action's key, or this message's key.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV for a spreadsheet.")
@common.json_option
async def audit(operations: Operations, as_csv: bool, as_json: bool, **filters: Any) -> None:
    """Print the audit trail, newest first.

    The trail has people's decisions, actions that are not idempotent, and operators' changes.
    """
    if as_csv and as_json:
        raise click.UsageError("give either --csv or --json")
    wanted = trail.Wanted(*(filters.pop(name) or "" for name in ("text", "person", "kind", "key")))
    rows = trail.rows(operations.store, Filter(**{name: value for name, value in filters.items() if value}), wanted)
    if as_csv:
        async for line in spreadsheet.lines(trail.COLUMNS, rows, zone()):
            click.echo(line, nl=False)
        return
    is_empty = True
    async for row in rows:
        is_empty = False
        print_json(row) if as_json else _print_entry(row)
    if is_empty and not as_json:
        click.echo("Nothing matches.", err=True)


def _person(id: str, name: str) -> str:
    return f"{name} ({id})" if name else id


def _print_entry(row: View) -> None:
    """Print one entry. Each line of text follows a bar, so that it cannot pass for another entry or field."""
    click.echo(inert(f"{local(row['time'])}  {row['kind']}  {row['name']}: {row['outcome']}  #{row['id']}"))
    is_action, is_decision = row["kind"] == "action", row["kind"] == "decision"
    details = {
        "by": "" if is_action else _person(row["by"], row["by_name"]),
        "via": row["via"] if row["kind"] == "change" else "",
        "asked": row["asked"] if is_decision and not row["by"] else "",
        "for": _person(row["requester"], row["requester_name"]),
        **{name: row[name] for name in ("shown", "answer", "subject", "key", "result", "old", "new", "reason")},
        "decision": row["decision"] and f"#{row['decision'].replace(' ', ' #')} ({row['decided']})",
        "needed no approval, since": row["rule"],
        "decided by": _person(row["decided_by"], row["decided_by_name"]) if is_action else "",
        "message": row["message_key"],
        "erased": "a person has been erased from this entry" if row["erased"] else "",
    }
    for label, text in details.items():
        for number, line in enumerate(text.split("\n") if text else ()):
            click.echo(f"    {'' if number else label:<10} | {inert(line)}".rstrip())
    click.echo()
