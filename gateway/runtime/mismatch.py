"""Tells an operator how an entry has differed from its journal."""

from ..model.documents import Step

RETRY = "A retry may take another path, and then asks its questions anew"
MEND = f"Either its code has changed, or it depends on a value that it does not get from run.read. {RETRY}"


def reason(expected: Step, met: Step | None, texts: dict[str, str]) -> str:
    """`met` is None if the handler has ended. `texts` has the text of each reply and question, by its step's mark."""
    if expected.state == "erased":
        return f"what the handler got from {_describe(expected, texts)} has been erased. A retry reads it afresh"
    instead = f"came to {_describe(met, texts)}" if met else "ended"
    if met and (met.kind, met.name) == (expected.kind, expected.name) == ("read", ""):
        instead = "came to a read that was another task's, or came at another place"
    return (
        f"the replay expected {_describe(expected, texts)}, but the handler {instead}. Nothing new was started. {MEND}"
    )


def not_cancelled(step: Step, texts: dict[str, str]) -> str:
    return f"an earlier entry cancelled {_describe(step, texts)}, and this one has not. {MEND}"


def _describe(step: Step, texts: dict[str, str]) -> str:
    if step.kind == "sleep":
        length = f"of {float(step.name):,.15g} s" if step.name else "until a date"
        return f"a sleep {length}" + f" with the key {step.key!r}" * bool(step.key)
    if step.kind in ("reply", "question"):
        return f"the {step.kind} {texts[step.mark][:60]!r}" if texts.get(step.mark) else f"a {step.kind}"
    name = f"{step.name} {step.key}".strip()
    if step.kind == "action":
        return f"the action {name!r}"
    return f"run.{step.kind}({name!r})" if name else f"run.{step.kind}"
