"""Converts the steps that the `openai` agent kept as actions until format 3. Their outcomes were plain texts."""

import re
from typing import Any

import msgspec

from ...ledger.consent.changes import ONE_TIME
from ...ledger.tx import Tx
from ...model.documents import Action, Question, Step
from ...support.jsonio import encode

NAME = re.compile(r"\d+ model|\d+\.\d+ (read|check|result|error) .+")


def convert(tx: Tx, steps: list[Step], actions: list[Action], questions: list[Question]) -> list[Step]:
    """Return the steps, with each tool step's value in today's form."""
    kept = []
    for step in steps:
        if step.kind == "read" and step.value and not step.mark.endswith(" model"):
            value = msgspec.json.decode(step.value)
            new = _outcome(value) if isinstance(value, str) else _plan(tx, step.mark, value, actions, questions)
            if new is None:
                continue
            step.value = encode(new).decode()
        kept.append(step)
    return kept


def _outcome(text: str) -> dict[str, Any]:
    state = "not_done" if text.startswith("Not called: ") else "error" if text.startswith("Error: ") else "done"
    return {"state": state, "text": text}


def _plan(tx: Tx, name: str, plan: Any, actions: list[Action], questions: list[Question]) -> Any:
    """A plan now holds its question. One that has led to neither a question nor a call is dropped, and made anew."""
    if "outcome" in plan:
        return {"outcome": _outcome(plan["outcome"])}
    number, _, title = name.split(" ", 2)
    if asked := [question for question in questions if question.key == number]:
        for question in asked:  # the notice before it has been sent, and is not made again
            question.covers[-1:] = [ONE_TIME + cover.removeprefix(ONE_TIME) for cover in question.covers[-1:]]
            tx.write(question)
        return plan | {"question": {"question": max(asked, key=lambda question: question.id).text}, "notice": ""}
    return plan if any((one.name, one.key) == (title, plan["action"]["key"]) for one in actions) else None
