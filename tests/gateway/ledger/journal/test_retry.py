"""What a retry forgets, as a table. `!` marks a `NotDone`, `?` another error, and `^` a call that began first."""

import pytest

from gateway.ledger.journal.retry import to_forget
from gateway.model.documents import Step, StoredError

ERRORS = {"!": StoredError(["gateway:NotDone"]), "?": StoredError(["builtins:OSError"])}


def step(text, position):
    strand, _, kind = text.strip("!?^").rpartition(":")
    error, began = ERRORS.get(text[-1]), 0 if text[0] == "^" else position
    state = "failed" if error else "done"
    return Step(strand=strand, kind=kind, position=position, began=began, state=state, error=error)


@pytest.mark.parametrize(
    ("journal", "forgotten", "when_not_started"),
    [
        ("read action read reply", [3, 4], None),
        ("read action! reply", [2, 3], None),
        ("action! action!", [1, 2], None),
        ("action! action", [], None),
        ("action! action?", [2], None),
        ("action! question", [], None),
        ("action! reply sleep action! sleep", [1, 2, 3, 4, 5], []),
        ("action! state.set sleep state.get", [4], None),
        ("action! state.get sleep action!", [4], None),
        ("reply sleep read?", [3], None),
        ("^1/:action! ^2/:action 2/:action", [1], None),
        ("^1/:action! 2/:action", [], None),
        ("^1/:action! ^2/:action action", [], None),
    ],
)
def test_a_retry_forgets_only_what_nothing_rests_on(journal, forgotten, when_not_started):
    steps = [step(text, position) for position, text in enumerate(journal.split(), 1)]
    found = [[step.position for step in to_forget(steps, past_sleeps=is_retry)] for is_retry in (True, False)]
    assert found == [forgotten, forgotten if when_not_started is None else when_not_started]
