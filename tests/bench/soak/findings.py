"""What the soak's checks read from the store, and what they give back."""

from collections.abc import Collection
from typing import NamedTuple


class Listed(NamedTuple):
    """What an operator is shown. Nothing else can excuse something that is missing."""

    held: list[dict]  # the messages that need a person
    in_doubt: list[dict]  # the actions and replies that do
    ignored: list[dict]
    waiting: list[dict]

    @classmethod
    async def by(cls, cluster):
        held, in_doubt = [await cluster.list(kind, "--needs-person") for kind in ("messages", "actions")]
        ignored, waiting = [await cluster.list("messages", "--state", state) for state in ("ignored", "waiting")]
        return cls(held, in_doubt, ignored, waiting)

    @property
    def replies(self):
        return [row for row in self.in_doubt if row["kind"] == "reply"]


class Findings(NamedTuple):
    counts: dict[str, int]
    wrong: dict[str, Collection]  # under each check, what has failed it


def doubled(counter):
    return {name for name, count in counter.items() if count > 1}
