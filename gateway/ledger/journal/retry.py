"""Decides which steps an entry that tries a message again does not replay. It does no I/O."""

from ...model.documents import Step


def to_forget(steps: list[Step], *, past_sleeps: bool) -> list[Step]:
    """Return the failures to try again, and whatever else at the journal's end nothing rests on.

    A failure stands once the handler has built on it, as when a declined card has led to a transfer or a question.
    Replies and other failures are not building on it, and with `past_sleeps` neither is a pause before the next try.
    """
    later, forgotten = _Later(steps), []
    last_used = max((step.position for step in steps if step.kind == "action" or step.is_wait), default=0)
    for step in reversed(steps):
        is_between_tries = step.kind == "reply" or (step.kind == "sleep" and past_sleeps)
        if not later.may_rest_on(step) and (has_failed(step) or is_between_tries or step.position > last_used):
            forgotten.append(step)
            if not may_have_acted(step):
                continue
        later.add(step)
    # What lies before the first failure need not be tried again.
    first = min((step.position for step in forgotten if has_failed(step)), default=last_used + 1)
    return [step for step in reversed(forgotten) if step.position >= min(first, last_used + 1)]


def has_failed(step: Step) -> bool:
    return step.state in ("failed", "cancelled")


def may_have_acted(step: Step) -> bool:
    is_not_done = step.error is not None and any(name.endswith(":NotDone") for name in step.error.classes)
    return step.kind == "action" and not is_not_done


class _Later:
    """The steps that stand, as they are met from the journal's end backwards."""

    def __init__(self, steps: list[Step]) -> None:
        self._began = {step.strand: step.began for step in reversed(steps)}  # when each task made its first call
        self._strands: set[str] = set()
        self._latest_start = 0

    def add(self, step: Step) -> None:
        self._strands.add("" if step.is_wait else step.strand)
        self._latest_start = max(self._latest_start, self._began[step.strand])

    def may_rest_on(self, step: Step) -> bool:
        """Whether one may depend on this earlier step. Those of a task that was already running do not."""
        own_and_parents = (step.strand[:end] for end in range(len(step.strand) + 1))
        return self._latest_start > step.position or not self._strands.isdisjoint(own_and_parents)
