"""Rule 3 of consent: whether a question, or what it covers, has changed since it was asked."""

from ...model.documents import Question

MAX_REPEATS = 2  # how often in a row a question is asked anew for having changed
ONE_TIME = "~"  # in `Question.covers`, it marks a reply that a later entry need not make again
REORDERED = "the replies before it, which are now fewer, more or in another order"


def of_terms(earlier: Question, wanted: Question) -> str:
    """Describe how a question differs from its earlier asking, given that it does."""
    if earlier.text != wanted.text:
        return f"its text (now {wanted.text[:60]!r})"
    if earlier.choices != wanted.choices:
        return "its choices"
    return "its kind, its key, who may answer it, or where it is asked"


def of_covered(earlier: Question, wanted: Question, openings: dict[str, str]) -> str:
    """Describe how the replies that a question covers have changed. Empty if they have not.

    `openings` has the start of each covered reply, by its digest.
    """
    made = [digest.removeprefix(ONE_TIME) for digest in wanted.covers]
    shown = {digest.removeprefix(ONE_TIME) for digest in earlier.covers}
    if new := next((digest for digest in made if digest not in shown), None):
        return f"a reply before it (now {openings[new]!r})"
    required = [digest for digest in earlier.covers if not digest.startswith(ONE_TIME)]
    return REORDERED if required != [digest for digest in made if digest in earlier.covers] else ""
