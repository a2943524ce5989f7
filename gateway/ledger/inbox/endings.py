"""Tells the sender of a message that ends early which of its actions were done, and which are in doubt."""

import re

from ...model.documents import Action, Body, Record
from ...support.ids import derive
from ..outbox import replies
from ..outbox.replies import Content
from ..tx import Tx

ACTIONS_NAMED = 10


async def begun_by(tx: Tx, records: list[Record]) -> list[Action]:
    """The actions of these messages that have happened or may have, and the unknown ones that they stopped at."""
    own = await tx.owned_by(Action, *(record.id for record in records if record.attempts))
    blocking = await tx.get_many(Action, [id for record in records for id in record.blocked_on])
    return [action for action in (*own, *blocking) if action.state != "failed" and action.substate != "needless"]


async def tell(tx: Tx, record: Record, notice: str) -> list[str]:
    """Send the notice of a message's ending. Returns the ids of its parts."""
    return await post(tx, record, notice, await begun_by(tx, [record]))


async def post(tx: Tx, to: Record, notice: str, actions: list[Action], heading: str = "") -> list[str]:
    """Send a notice that names these actions. A message never gets the same words twice.

    `heading` is a notice that takes the place of `notice`, and that the names of the begun actions follow directly.
    """
    profile = await tx.profile(to.channel)
    if profile.only_receives:
        return []
    in_doubt = ("unknown",) if heading else ("unknown", "started")
    unsure = [action for action in actions if action.state in in_doubt or action.is_error]
    sure = [action for action in actions if not (action.state in in_doubt or action.is_error)]
    in_both = {action.name for action in sure} & {action.name for action in unsure}
    certain, doubtful = _names(sure, in_both), _names(unsure, in_both)
    names = [heading] if heading and certain else [notice, *(["steps_done"] if certain else [])]
    texts = [*(part for name in names for part in profile.notice(name, to.language)), *certain]
    texts += [*profile.notice("steps_in_doubt", to.language), *doubtful] if doubtful else []
    if to.kind == "reminder":  # its person may have many, and may have set this one months ago
        texts += (await tx.need(Body, to.id)).message.raw["parts"]
    step = derive(notice, *certain, "", *doubtful)
    return await replies.post(tx, to, Content("notice", step, [*replies.joined(profile, *texts)]))


def _names(actions: list[Action], with_keys: set[str]) -> list[str]:
    """One line that names the actions, without markup; or no line if there are none."""
    labels = (f"{a.name[:40]} {a.key[:40]}".strip() if a.name in with_keys else a.name[:40] for a in actions)
    names = [*dict.fromkeys(re.sub(r"[^\w -]", "?", label) for label in labels)]
    return [", ".join(names[:ACTIONS_NAMED] + ["…"] * (len(names) > ACTIONS_NAMED))] if names else []
