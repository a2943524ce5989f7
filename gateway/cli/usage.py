"""`gateway usage`."""

from datetime import datetime
from typing import get_args

import click

from ..admin import usage as used
from ..admin.operations import Operations
from ..admin.views import View
from . import common
from .output import print_json, print_table


@click.command()
@common.with_operations
@click.option("--by", type=click.Choice(get_args(used.Grouping)), default="day", show_default=True)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Only this day, such as 2026-12-01.")
@common.json_option
async def usage(operations: Operations, by: used.Grouping, day: datetime | None, as_json: bool) -> None:
    """Print the models' turns and tokens for each day, newest first."""
    rows = used.rows(await used.read(operations.store, day.date().isoformat() if day else ""), by)
    if as_json:
        for row in rows:
            print_json(row)
    elif rows:
        whose = [name for name in ("day", "account", "sender", "sender_name") if name in rows[0]]
        headers = [*(name.replace("_", " ").upper() for name in whose), "TURNS", "TOKENS IN", "TOKENS OUT", "NOTE"]
        print_table(headers, [[*(row[name] for name in whose), *_figures(row)] for row in rows])
    else:
        click.echo("Nothing matches.", err=True)


def _figures(row: View) -> list[str]:
    notes = [f"{row['estimated_turns']:,} estimated"] * bool(row["estimated_turns"])
    if row["budget_spent"]:
        notes.append("budget used up")
    elif row["budget"]:
        notes.append(f"{(row['tokens_in'] + row['tokens_out']) / row['budget']:.0%} of the budget")
    return [*(f"{row[name]:,}" for name in ("turns", "tokens_in", "tokens_out")), ", ".join(notes)]
