"""The matcher, as a table. A step is written `strand:kind name`, and `~` marks one that a later entry may leave out."""

import pytest

from gateway.ledger.journal.replay import Replay
from gateway.model.documents import Step


def step(text, position=0):
    strand, _, call = text.removeprefix("~").rpartition(":")
    kind, _, name = call.partition(" ")
    name, _, key = name.partition("#")
    fields = {"name": name, "key": key, "mark": key if kind == "sleep" else name, "optional": text.startswith("~")}
    node = strand[0] if strand[:1].isupper() else ""
    return Step(id=f"s{position}", strand=strand, node=node, position=position, kind=kind, state="done", **fields)


def replay_of(stored):
    return Replay(step(text, position) for position, text in enumerate(stored.split(", ") if stored else [], 1))


def verdicts(replay, calls):
    for text in calls.split(", "):
        call = step(text)
        verdict, found = replay.match(call)
        if verdict == "stored":
            replay.meet(found)
        yield "early" if verdict == "new" and replay.unmet(call.node) else verdict


@pytest.mark.parametrize(
    ("stored", "calls", "expected"),
    [
        ("", "action pay", "new"),
        ("read, action pay, sleep 60", "read, action pay, sleep 60, action mail", "stored stored stored new"),
        ("action pay", "action charge", "diverged"),
        ("action pay#A", "action pay#B", "diverged"),
        ("action pay", "look_up pay", "diverged"),
        ("read, action pay", "action pay", "diverged"),
        ("state.get a", "state.get b", "diverged"),
        ("sleep 3600", "sleep 1209600", "diverged"),
        ("sleep 3600#a", "sleep 3600#b", "diverged"),
        ("sleep", "sleep", "stored"),
        ("reply A, sleep 60", "reply B", "diverged"),
        # Tasks
        ("1/:read, 2/:action pay", "2/:action pay, 1/:read", "stored stored"),
        ("1/:read, 2/:action pay", "1/:read, 1/:action mail", "stored early"),
        ("1/:action a, 2/:action b", "1/:action b", "diverged"),
        ("~1/:read, sleep 60", "sleep 60, action pay", "stored new"),
        ("~read, sleep 60", "sleep 60", "stored"),
        # The replies before the latest question may change, until something follows it.
        ("reply A, question", "reply B, question", "held stored"),
        ("reply A, read, question", "read, reply A, question", "stored held stored"),
        ("reply A, question, action pay", "reply B", "diverged"),
        ("reply A, question, reply B, question", "reply C", "diverged"),
        ("reply A, question, reply B, question", "reply A, question, reply C", "stored stored held"),
        ("reply A, question", "action pay", "diverged"),
        ("1/:reply A, 2/:reply B, 2/:question", "2/:reply C, 1/:reply D", "held diverged"),
        # A graph's finished node is not met again.
        ("A/:action a, B/:action b", "B/:action b, B/:action c", "stored new"),
        ("A/:action a, A?:question", "A/:action a, A/:action b", "stored early"),
        # Loose steps
        ("~*:read turn, *:sleep 60#m", "read other, read turn, sleep 60#m, action pay", "early stored stored new"),
        ("*:sleep 3600#m", "sleep 1209600#m", "early"),
        ("*:question old", "question changed", "stored"),
        ("*:question old", "1/:question other, 2/:question old", "early stored"),
    ],
)
def test_each_call_gets_its_verdict(stored, calls, expected):
    assert " ".join(verdicts(replay_of(stored), calls)) == expected


def test_a_node_that_restarts_meets_its_steps_again_but_not_its_interrupts():
    stored = [step("A/:action a", 1), step("A?:question", 2)]
    replay = Replay(stored)
    assert [*verdicts(replay, "A/:action a, A?:question")] == ["stored", "stored"]
    replay.restart_nodes(stored)
    assert [*verdicts(replay, "A/:action a, A/:action b")] == ["stored", "new"]
