"""A summary says what happened, to what, and where to look."""

import pytest

from adapters.hook.event import Event, Headers
from adapters.hook.sources import SOURCES

LINK = "https://a.example/1"
FAILED = {"name": "test", "conclusion": "failure", "html_url": LINK}
POD = {"alertname": "CrashLooping", "namespace": "prod", "pod": "api-1"}
REFUND = {"id": "ch_1", "amount": 4000, "amount_refunded": 500, "currency": "usd"}
SECRETS = {"api_key": "a", "Password": "b", "x": "ghp_0123456789abcdef", "db": "pg://u:p@h"}
SAID = {"body": "It is\nbroken", "user": {"login": "ada"}}
NOTE = {"user": {"username": "ada"}, "object_attributes": {"note": "No"}}
CASES = [
    ("github", {"issue": {"number": 7, "title": "T"}, "comment": SAID}, 'T\ncomment by ada on #7: "It is broken"'),
    (
        "github",
        {"pull_request": {"number": 7}, "review": SAID | {"state": "approved", "body": None}},
        "(state=approved)\nreview by ada on #7",
    ),
    ("github", {"comment": {"body": "x" * 9000, "html_url": LINK}}, f'comment: "{"x" * 600}…"\n{LINK}'),
    ("gitlab", NOTE | {"merge_request": {"iid": 7}}, 'comment by ada on !7: "No"'),
    ("gitlab", NOTE | {"issue": {"iid": 7}}, 'comment by ada on #7: "No"'),
    ("github", {"action": "completed", "workflow_job": FAILED}, f"completed (conclusion=failure): test\n{LINK}"),
    ("github", {"action": "completed", "check_run": FAILED}, f"completed (conclusion=failure): test\n{LINK}"),
    ("github", {"alert": {"html_url": LINK, "security_advisory": {"summary": "RCE in x"}}}, f"RCE in x\n{LINK}"),
    ("github", {"action": "published", "release": {"name": None, "tag_name": "v1.2"}}, "published: v1.2"),
    ("github", {"action": "closed", "pull_request": {"title": "Fix", "merged": True}}, "closed (merged): Fix"),
    ("github", {"action": "closed", "pull_request": {"title": "Fix", "merged": False}}, "closed: Fix"),
    ("github", {"ref": "main", "head_commit": {"message": "Fix"}}, "main Fix"),
    ("gitlab", {"object_kind": "build", "build_name": "test", "build_status": "failed"}, "build failed: test"),
    ("gitlab", {"status": "failed", "environment": "prod", "deployable_url": LINK}, f"failed: prod\n{LINK}"),
    ("gitlab", {"action": "create", "name": "v1.1", "url": LINK}, f"create: v1.1\n{LINK}"),
    (
        "alertmanager",
        {"alerts": [{"status": "firing", "labels": POD, "annotations": {"message": "It restarts"}}]},
        "firing: CrashLooping prod api-1 — It restarts",
    ),
    (
        "stripe",
        {"type": "charge.refunded", "data": {"object": REFUND}},
        "charge.refunded: ch_1\namount 4000, amount_refunded 500 (in minor units of USD)",
    ),
    ("custom", {"status": "down", "monitor": "api"}, "status=down, monitor=api"),
    ("custom", {"type": "ping", **SECRETS, "nested": {"a": 1}, "up": False}, "ping: up=false"),
    ("custom", dict.fromkeys("abcdefg", 0), "a=0, b=0, c=0, d=0, e=0, and 2 more"),
]


@pytest.mark.parametrize(("source", "body", "summary"), CASES)
def test_a_summary_has_what_matters(source, body, summary):
    assert SOURCES[source].text(Event(body, Headers(), "", is_json=True)) == summary


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("body", [{}, [1, 2], "text", None])
def test_a_body_of_any_shape_has_a_summary(source, body):
    assert SOURCES[source].text(Event(body, Headers(), "", is_json=True)) == "event"
