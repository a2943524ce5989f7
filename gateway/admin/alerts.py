"""Sends a digest to a chat when something needs a person.

Each digest's key is derived from the digest before it, so two replicas cannot both send it.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

from ..config.load import Config
from ..intake.sends import KeyReused, Sends
from ..ledger.inbox import handovers
from ..ledger.tx import Tx
from ..model.documents import Action, Record, StoredReply
from ..model.queries import Filter
from ..model.states import IN_OUTBOX
from ..store.base import PAGE, Store
from ..support.errors import StoreUnavailable
from ..support.ids import derive
from . import health, usage

KEYS = "alerts"
SESSION = f"send|gateway|{KEYS}"
LOOK_EVERY = 2
STUCK_AFTER = 30
MAX_LINES = 20
NOT_RECEIVING = "receiving nothing but errors on its long connection"


async def watch(store: Store, sends: Sends, config: Config) -> None:
    while True:
        await asyncio.sleep(LOOK_EVERY)
        with suppress(StoreUnavailable, KeyReused):  # `KeyReused`: another replica has just sent this digest
            await _tell(store, sends, config)


async def _tell(store: Store, sends: Sends, config: Config) -> None:
    settings = config.settings.alerts
    told: set[str] = set()
    key = "first"
    for last, body in await store.with_bodies(await store.page(Record, Filter(session=SESSION), 1)):
        parts = await store.view(lambda tx: tx.owned_by(StoredReply, last.id))  # noqa: B023
        if abs(time.time() - last.received) < settings.every or any(part.state in IN_OUTBOX for part in parts):
            return
        key = f"after-{last.id}"
        if body.send and all(part.state != "failed" for part in parts):
            told = set(body.send.about)
    troubles = await _troubles(store)
    for total in await usage.spent_today(store, [agent.name for agent in config.agents], config.settings.zone_or_local):
        troubles[derive(total.id, total.budget)[:10]] = f"{total.agent or 'the agent'}, budget.total reached for today"
    if rewound := await health.rewound(store):
        troubles[derive(rewound)[:10]] = ""
    if troubles.keys() - told:
        counts = Counter(filter(None, troubles.values())).most_common(MAX_LINES)
        lines = "\n".join(f"- {what}: {count}{'+' * (count >= PAGE)}" for what, count in counts)
        news = rewound if derive(rewound)[:10] not in told else ""
        paragraphs = ["once-gateway needs a person:", news, lines, "See the console, or `gateway status`."]
        text = "\n\n".join(filter(None, paragraphs))
        await sends.admit(key, settings.to, text, keys=KEYS, about=sorted(troubles))


async def _troubles(store: Store) -> dict[str, str]:
    """Map a fingerprint of each trouble to its kind. Reasons are left out, because they may quote a message."""
    needy, found = Filter(needs_person=True), {}
    for record in await store.page(Record, needy, PAGE):
        found[derive(record.id, record.attempts)[:10]] = f"{record.channel}, {record.state} messages"
    for action in await store.page(Action, needy, PAGE):
        found[derive(action.id, action.record_id)[:10]] = f"{action.channel}, unknown actions"
    for reply in await store.page(StoredReply, needy, PAGE):
        if not reply.message_key.startswith(SESSION):
            found[derive(reply.id, reply.attempts)[:10]] = f"{reply.channel}, {reply.state} replies"
    for relay in await store.view(_waiting_in_console):
        found[derive(relay.id)[:10]] = f"{relay.channel}, customers who wait for a person in the console"
    for account in await health.accounts(store):
        if account["since"] and datetime.fromisoformat(account["since"]).timestamp() < time.time() - STUCK_AFTER:
            kind = "skipping its ticks" if "skips_ticks" in account else "stuck at its platform or agent"
            kind = kind if account["receiving"] else NOT_RECEIVING
            found[derive(account["id"], account["since"], kind)[:10]] = f"{account['id']}, {kind}"
    return found


async def _waiting_in_console(tx: Tx) -> list[Record]:
    """The records of the hand-overs that nobody has taken, and of which no desk's chat is told."""
    relays = await tx.get_many(Record, [one.record_id for one in await handovers.every(tx) if not one.taken])
    return [relay for relay in relays if relay.desk_work and not (relay.desk_work.card or relay.desk_work.pending)]
