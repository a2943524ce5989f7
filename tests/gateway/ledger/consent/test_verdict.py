"""The rules of consent, as a table."""

import itertools
from typing import get_args

import pytest

from gateway.ledger.consent.verdict import Facts, Names, Says, Verdict, decide

NAMED = {"says": "yes", "names": "question", "approval": True}
LONE = {"says": "yes", "is_asked": True, "own": True, "approval": True, "alone": True, "last_said": True}
LONE |= {"written_after": 2}
ASK = LONE | {"says": "text", "approval": False, "alone": False, "written_after": 0}

TABLE = [
    (NAMED, {}, Verdict.NAMED),
    (NAMED, {"is_spoken": True}, Verdict.SPOKEN),
    (LONE, {"is_spoken": True}, Verdict.SPOKEN),
    (NAMED, {"named_only": True}, Verdict.NAMED),
    (NAMED, {"may_answer": False}, Verdict.FORBIDDEN),
    (NAMED, {"is_open": False}, Verdict.CLOSED),
    (NAMED, {"delivered": False}, Verdict.UNDELIVERED),
    (NAMED, {"says": "text", "fits": False}, Verdict.UNDECIDED),
    (NAMED, {"says": "text", "fits": False, "own": True}, Verdict.UNDECIDED),
    (NAMED, {"says": "text", "fits": False, "own": True, "by_quote": True}, Verdict.REFUSES),
    (NAMED, {"says": "objection"}, Verdict.NAMED),
    (LONE, {"names": "several", "says": "text"}, Verdict.UNCLEAR),
    (LONE, {}, Verdict.ALONE),
    (LONE, {"is_asked": False, "own": False}, Verdict.ORDINARY),
    (LONE, {"own": False}, Verdict.NOT_THEIR_OWN),
    (LONE, {"own": False, "says": "no"}, Verdict.NOT_THEIR_OWN),
    (LONE, {"own": False, "says": "text"}, Verdict.ORDINARY),
    (LONE, {"named_only": True}, Verdict.NAMED_ONLY),
    (LONE, {"alone": False}, Verdict.NOT_ALONE),
    (LONE, {"written_after": 1.9}, Verdict.TOO_SOON),
    (LONE, {"delivered": False}, Verdict.UNDELIVERED),
    (LONE, {"names": "unclear"}, Verdict.UNCLEAR),
    (LONE, {"names": "unclear", "says": "no"}, Verdict.UNCLEAR),
    (LONE, {"names": "something_else"}, Verdict.ORDINARY),
    (LONE, {"says": "no", "alone": False, "written_after": 0}, Verdict.REFUSES),
    (LONE, {"says": "text", "named_only": True}, Verdict.REFUSES),
    (LONE, {"says": "text", "written_after": -1}, Verdict.ORDINARY),
    ({"in_other_thread": True}, {"says": "yes"}, Verdict.OTHER_THREAD),
    ({"in_other_thread": True}, {"says": "text"}, Verdict.ORDINARY),
    (ASK, {}, Verdict.FREE_TEXT),
    (ASK, {"says": "no"}, Verdict.FREE_TEXT),
    (ASK, {"says": "yes"}, Verdict.NOT_ALONE),
    (ASK, {"says": "choice"}, Verdict.NOT_ALONE),
    (ASK, {"says": "choice", "alone": True, "written_after": 2, "named_only": True}, Verdict.ALONE),
    (ASK, {"last_said": False}, Verdict.NOT_LAST),
    (ASK, {"written_after": -1}, Verdict.ORDINARY),
    (ASK, {"names": "unclear"}, Verdict.UNCLEAR),
    (ASK, {"names": "something_else"}, Verdict.ORDINARY),
]


@pytest.mark.parametrize(("base", "change", "verdict"), TABLE)
def test_the_verdict(base, change, verdict):
    assert decide(Facts(**base | change)) is verdict


def test_whatever_the_facts_a_yes_counts_only_if_it_names_its_question_or_that_stands_alone():
    flags = "is_asked own approval fits may_answer is_open delivered named_only alone last_said".split()  # noqa: SIM905
    for names, after, *values in itertools.product(get_args(Names), [-1, 1, 2], *[[True, False]] * len(flags)):
        f = Facts(says="yes", names=names, written_after=after, **dict(zip(flags, values, strict=True)))
        by_name = names == "question" and f.may_answer and f.is_open and f.fits
        alone = names == "nothing" and f.is_asked and f.own and f.alone and after >= 2
        allowed = f.delivered and (by_name or (alone and not (f.approval and f.named_only)))
        assert (decide(f) in (Verdict.NAMED, Verdict.ALONE, Verdict.FREE_TEXT)) == allowed, f


def test_the_table_shows_every_verdict_and_every_kind_of_answer():
    assert {verdict for _, _, verdict in TABLE} == set(Verdict)
    assert {(base | change)["says"] for base, change, _ in TABLE} == set(get_args(Says))
