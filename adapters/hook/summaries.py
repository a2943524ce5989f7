"""A short text for each source's events: what happened, how it went, to what, and where to look.

The outcome stands before the title, where a title can neither push it out of the text nor pose as it.
"""

import json
import re
from typing import Any

from . import outcomes
from .event import Event
from .expressions import evaluate
from .plain import one_line

MAX_OTHER_FIELDS = 5  # that are shown of an event with no title
MAX_COMMENT = 600  # characters

# What a GitHub event can be about. An event that has several of these is about the first.
_GITHUB_SUBJECTS = (
    *("review", "workflow_job", "deployment_status", "deployment", "pull_request", "issue", "discussion", "release"),
    *("workflow_run", "check_run", "check_suite", "alert", "security_advisory", "repository_advisory", "build"),
    "milestone",
)
# Fields whose states are not the event's outcome: they describe its surroundings, or the time before it.
_GITHUB_CONTEXT = {
    *("repository", "head_repository", "forkee", "head", "base", "organization", "installation", "app", "hook"),
    *("changes", "label", "labels", "milestone", "workflow", "check_suite", "commit", "mergeable_state"),
    *("vulnerabilities", "inputs"),
}
_GITLAB_CONTEXT = {"project", "repository", "changes", "labels", "commit", "runner", "variables", "user"}
_STRIPE_CONTEXT = {"address", "metadata", "automatic_tax", "lines", "items", "plan", "payment_method_details"}
# Stripe counts ISK and UGX in hundredths, though they have none.
_ZERO_DECIMAL = {
    *("BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"),
}
_SECRET_NAME = re.compile(
    r"secret|token|key|pass|pw|auth|sig|cred|cookie|session|private|hash|salt|nonce|otp|pin|code|card|cvv|ssn|jwt", re.I
)
_MAY_BE_SECRET = re.compile(r"\S{16}|[@=]|://")  # a long word, an address or a URL
_CONSTANT = re.compile(r"[a-z]{1,15}(?:[_.-][a-z]{1,15})+|[A-Z]{1,15}(?:_[A-Z]{1,15})+|(?:[A-Z][a-z]{2,14})+:?")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def headline(kind: list[Any], outcome: str, title: list[Any]) -> str:
    """Such as `pull_request closed (merged): acme/shop Fix the totals`. What is missing is left out."""
    before = _words(kind) + (f" ({outcome})" if outcome else "")
    return ": ".join(filter(None, (before.strip(), _words(title))))


def _words(fields: list[Any]) -> str:
    return " ".join(filter(None, map(one_line, fields)))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines)) or "event"


def _summary(
    kind: list[Any], fields: dict[str, Any], skip: set[str], title: list[Any], *details: Any, comment: str = ""
) -> str:
    own, of_parts = outcomes.summarise(fields, _words(kind).replace(".", " ").split(), skip)
    return _lines(headline(kind, own, title), of_parts, comment, *map(one_line, details))


def _comment(kind: str, author: Any, sign: str, number: Any, text: Any) -> str:
    """Such as `comment by ada on #7: "It is broken"`."""
    who, where, words = one_line(author, 80), one_line(number, 20), one_line(text, MAX_COMMENT)
    label = kind + (who and f" by {who}") + (where and f" on {sign}{where}")
    return f'{label}: "{words}"' if words else label if who or where else ""


def _github_comment(event: Event) -> str:
    name = next((name for name in ("comment", "review", "answer") if mapping(mapping(event.body).get(name))), "")
    if not name:
        return ""
    author, number, text = evaluate(
        f"body.[{name}.user.login, issue.number || pull_request.number || discussion.number, {name}.body]", event
    )
    return _comment(name, author, "#", number, text)


def _gitlab_comment(event: Event) -> str:
    if not (text := evaluate("body.object_attributes.note", event)):
        return ""
    author, request, issue = evaluate("body.[user.username || user.name, merge_request.iid, issue.iid]", event)
    return _comment("comment", author, "!" if request else "#", request or issue, text)


def github(event: Event) -> str:
    body = mapping(event.body)
    name = next((name for name in _GITHUB_SUBJECTS if mapping(body.get(name))), "")
    fields = {key: value for key, value in body.items() if key != name} | mapping(body.get(name))
    about = event._replace(body=fields)
    title = (
        "body.[repository.full_name, environment, head_branch || ref || branches[0].name,"
        " context || title || pull_request.title || name || tag_name || summary || security_advisory.summary"
        " || rule.description || secret_type_display_name || affected_package_name || head_commit.message || app.name,"
        " dependency.package.name]"
    )
    return _summary(
        evaluate('[headers."x-github-event", body.action]', event),
        fields,
        _GITHUB_CONTEXT,
        evaluate(title, about) if body else [],
        evaluate("body.output.title || ((body.context || body.environment) && body.description)", about),
        evaluate("body | comment.html_url || html_url || log_url || target_url || compare", about),
        comment=_github_comment(event),
    )


def gitlab(event: Event) -> str:
    """The hooks of jobs, deployments and releases have their fields at the top, and no `object_attributes`."""
    kind = (
        '[headers."x-gitlab-event" || body.object_kind, body.object_attributes.action'
        " || body.object_attributes.status || body.build_status || body.status || body.action]"
    )
    title = (
        "[body.project.path_with_namespace || body.project_name, body.ref || body.object_attributes.ref,"
        " body.object_attributes.title || body.merge_request.title || body.issue.title || body.commits[-1].title"
        " || body.build_name || body.environment || body.name || body.tag || body.object_attributes.name]"
    )
    link = "body.object_attributes.url || body.deployable_url || body.url"
    body = mapping(event.body)
    # A push names a commit of zeros where the branch or tag does not exist.
    ref = {flag: set(one_line(body.get(end))) == {"0"} for flag, end in (("created", "before"), ("deleted", "after"))}
    fields = body | ref | mapping(body.get("object_attributes")) | {"object_attributes": None}
    return _summary(
        evaluate(kind, event),
        fields,
        _GITLAB_CONTEXT,
        evaluate(title, event),
        evaluate(link, event),
        comment=_gitlab_comment(event),
    )


def stripe(event: Event) -> str:
    """Amounts stay as Stripe sends them, which is how its API takes them back."""
    title = "[body.data.object.id || body.related_object.id, body.data.object.description]"
    fields = mapping(evaluate("body.data.object", event))
    amounts = ", ".join(
        f"{name} {value}"
        for name, value in fields.items()
        if name.startswith("amount") and value and type(value) is int
    )
    currency = one_line(fields.get("currency")).upper()
    unit = "whole" if currency in _ZERO_DECIMAL else "minor units of"
    money = f"{amounts} (in {unit} {currency})" if amounts and currency else ""
    return _summary(evaluate("[body.type]", event), fields, _STRIPE_CONTEXT, evaluate(title, event), money)


def any_event(event: Event) -> str:
    kind = evaluate("[body.type || body.event || body.event_type, body.action]", event)
    texts = "[body.title, body.name, body.message, body.text, body.data.title, body.data.name, body.data.message]"
    title, *details = list(dict.fromkeys(filter(None, map(one_line, evaluate(texts, event))))) or [
        one_line(evaluate("body.data.id", event))
    ]
    own, of_parts = outcomes.summarise(event.body, _words(kind).split(), clean=_without_secrets)
    if title:
        return _lines(headline(kind, own, [title]), of_parts, *details)
    fields = ", ".join(filter(None, (own, _other_fields(event.body))))
    return _lines(": ".join(filter(None, (_words(kind), fields))), of_parts)


def _without_secrets(text: str) -> str:
    """An error's text can quote a token or a URL. A constant such as `requires_payment_method` is no secret."""
    return " ".join(
        "…" if _MAY_BE_SECRET.search(word) and not _CONSTANT.fullmatch(word) else word for word in text.split()
    )


def _other_fields(body: Any) -> str:
    """Such as `monitor=api, region=eu`. A field whose name or value suggests a secret is left out."""
    fields = [
        (name, json.dumps(value) if type(value) is bool else value)
        for name, value in mapping(body).items()
        if type(value) in (str, int, float, bool)
        and name not in ("type", "event", "event_type", "action")
        and not (value == "" or _SECRET_NAME.search(name) or _MAY_BE_SECRET.search(str(value)))
        and not outcomes.is_outcome(name, value)
    ]
    shown = [f"{one_line(name, 40)}={one_line(value, 120)}" for name, value in fields[:MAX_OTHER_FIELDS]]
    more = len(fields) - len(shown)
    return ", ".join(shown + [f"and {more} more"] * (more > 0))
