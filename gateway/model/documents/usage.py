"""What the models' turns have used."""

from .base import ExpiringDocument


class Usage(ExpiringDocument):
    """One day's turns of one agent: those for one sender on one account, or with no `channel`, all of them."""

    id: str
    day: str  # in the gateway's time zone
    agent: str
    channel: str = ""
    sender: str = ""  # empty once they are erased
    name: str = ""
    turns: int = 0
    estimated_turns: int = 0  # whose tokens the endpoint did not report
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0
    budget: int = 0  # as it was at the latest turn or refusal; 0 for none
    is_told: bool = False  # the sender knows that the bot will not answer today

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out

    @property
    def is_spent(self) -> bool:
        return 0 < self.budget <= self.tokens
