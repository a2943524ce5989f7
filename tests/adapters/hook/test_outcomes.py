"""A summary never hides the outcome."""

import random
import re
from collections import Counter

import pytest

from adapters.hook.event import Event, Headers
from adapters.hook.parse import Expressions, to_message
from adapters.hook.sources import SOURCES
from tests.adapters.hook.test_sources import GUIDE
from tests.support.platforms.hooks import Alertmanager, Custom, Grafana, Stripe

alert = Alertmanager.alert
CONCLUSIONS = ["success", "failure", "cancelled", "timed_out", "skipped", "neutral", "action_required", None]
STATES, SEVERITIES, FLAG = ["success", "failure", "error", "pending"], ["low", "high", "critical"], [True, False]
JOBS = ["success", "failed", "canceled", "running", "manual"]
OUTCOMES = {
    "github": {
        **{f"{name}.conclusion": CONCLUSIONS for name in ("check_run", "check_suite", "workflow_run", "workflow_job")},
        "state": STATES,
        "deployment_status.state": STATES,
        "review.state": ["approved", "changes_requested", "commented"],
        "issue.state_reason": ["completed", "not_planned"],
        "build.status": ["built", "errored"],
        "alert.resolution": ["revoked", "false_positive", "wont_fix"],
        **dict.fromkeys(["deleted", "forced", "created", "pull_request.merged", "release.prerelease"], FLAG),
        **{f"{name}.severity": SEVERITIES for name in ("security_advisory", "alert.rule", "alert.security_advisory")},
    },
    "gitlab": {
        **dict.fromkeys(["object_attributes.status", "build_status", "status"], JOBS),
        "object_attributes.state": ["opened", "merged", "closed"],
        "build_failure_reason": ["script_failure", "runner_system_failure", "unknown_failure"],
        "after": ["0" * 40, "a1" * 20],
    },
    "stripe": {
        "livemode": FLAG,
        "data.object.status": ["won", "lost", "succeeded", "failed", "past_due"],
        "data.object.payment_status": ["paid", "unpaid"],
        "data.object.last_payment_error.decline_code": ["insufficient_funds", "stolen_card"],
        "data.object.amount_refunded": [0, 500, 4000],
        "data.object.cancel_at_period_end": FLAG,
    },
    "standard": {"data.status": ["requires_payment_method", "requires_confirmation"], "data.job.success": FLAG},
    "custom": {"db": ["up", "down"], "exitCode": [0, 1, 137], "build.result": ["SUCCESS", "UNSTABLE"], "ok": FLAG},
}


def text_of(source, body, text=None):
    event, account = Event(body, Headers(), "", True), {"provider": "hook", "account_id": "main", "sender": source}
    return to_message(event, SOURCES[source], Expressions(None, None, text, None), **account).text


def prose(seeded):
    return " ".join(seeded.choices(["failure", "success", "(merged)", "the", "*", "\n"], k=seeded.choice([1, 9, 900])))


def body_with(path, value, seed):
    """Each object on the way to the outcome has long texts and many other fields before it."""
    seeded = random.Random(seed)
    for name in reversed(path.split(".")):
        texts = {text: prose(seeded) for text in ("title", "name", "description", "message") if seeded.random() < 0.5}
        others = {f"field{number}": number for number in range(seeded.choice([0, 30]))}
        value = {"amount": 4000, "currency": "usd", **texts, **others, name: value}
    return value


@pytest.mark.parametrize(("source", "path"), [(source, path) for source in OUTCOMES for path in OUTCOMES[source]])
def test_events_that_differ_in_outcome_never_have_the_same_text(source, path):
    values = OUTCOMES[source][path]
    for seed in range(8):
        assert len({text_of(source, body_with(path, value, seed)) for value in values}) == len(values)


@pytest.mark.parametrize("seed", range(30))
def test_every_alert_is_listed_or_counted_by_its_status_and_the_firing_come_first(seed):
    seeded = random.Random(seed)
    statuses = seeded.choices(["firing", "resolved"], [1, 5], k=seeded.choice([1, 11, 40]) if seed else 10_000)
    alerts = [alert(prose(seeded), status=one, annotations={"summary": prose(seeded)}) for one in statuses[:40]]
    alerts += [alert("A", status=one) for one in statuses[40:]]
    lines = text_of("alertmanager", {"alerts": alerts}).splitlines()
    counts = re.findall(r"(\d+) (firing|resolved)", lines.pop()) if lines[-1].startswith("and ") else []
    told = [line.partition(":")[0] for line in lines] + [status for count, status in counts for _ in range(int(count))]
    assert Counter(told) == Counter(statuses) and told == sorted(told)


def test_the_worst_alert_leads_with_its_severity_service_and_runbook():
    labels = {"alertname": "HostDown", "severity": "critical", "service": "pay"}
    down = alert("", labels=labels, annotations={"runbook_url": "https://a.example/down"})
    lines = text_of("alertmanager", {"alerts": [*[alert("A", status="resolved")] * 10, alert("B"), down]}).splitlines()
    assert lines[0] == "firing: HostDown (severity=critical, service=pay) — runbook: https://a.example/down"
    assert lines[-1] == "and 2 more (2 resolved)"


@pytest.mark.parametrize(("status", "lead"), [("firing", "firing"), ("resolved", "status unknown")])
def test_alerts_that_the_sender_left_out_do_not_read_as_all_clear(status, lead):
    body = {"status": status, "alerts": [alert("A", status="resolved")], "truncatedAlerts": 4}
    assert text_of("alertmanager", body).startswith(f"{lead}: 4 more left out by the sender, which may be firing\n")


STEPS = [*({"name": f"s{n}", "status": "success"} for n in range(50)), {"name": "lint", "status": "failed"}]
NO_DATA = {"status": "firing", "labels": {"alertname": "DatasourceNoData", "rulename": "Orders"}}
DISKS = [{"status": "firing", "labels": {"alertname": "Full", "job": "node", "device": one}} for one in "ab"]


@pytest.mark.parametrize(
    ("source", "body", "part"),
    [
        ("grafana", {"alerts": [NO_DATA]}, "firing: DatasourceNoData (rulename=Orders)"),
        ("alertmanager", {"alerts": DISKS}, "firing: Full (device=a)\nfiring: Full (device=b)"),
        ("github", {"security_advisory": {"summary": "RCE in x", "severity": "high"}}, "(severity=high): RCE in x"),
        ("gitlab", {"builds": STEPS}, "builds.lint.status=failed, and 50 more (50 status=success)"),
        ("stripe", {"data": {"object": {"amount": 4000, "currency": "jpy"}}}, "amount 4000 (in whole JPY)"),
        ("custom", STEPS, "lint.status=failed, and 50 more"),
        ("custom", {"title": "Backup", "message": "copied a file, " * 99 + "and gave up"}, "and gave up"),
        ("custom", {"error": "cannot reach pg://u:p@h with ghp_0123456789abcdef"}, "error=cannot reach … with …"),
    ],
)
def test_a_summary_names_what_went_wrong(source, body, part):
    assert part in text_of(source, body)


@pytest.mark.parametrize("text", [None, "'Mine'"])
@pytest.mark.parametrize(
    ("sender", "fields"),
    [
        (Stripe(), {"livemode": False}),
        (Custom(), {"test": True}),
        (Grafana(), {"alerts": [alert("", "2", labels={"alertname": "TestAlert", "instance": "Grafana"})]}),
    ],
)
async def test_only_a_test_event_is_marked(hook, sender, fields, text):
    world = await hook(sender, text=text)
    await world.post(sender.event(), sender.event(id="2", **fields))
    assert [shown.startswith("[TEST] ") for shown in world.texts] == [False, True]


async def test_the_guides_stripe_recipe_ships_only_for_a_real_payment(hook):
    shipped = []
    recipe = {"ship": lambda: shipped.append("parcel")}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S) if "ship" in code), recipe)
    world = await hook(Stripe(), recipe["handle"])
    await world.post(Stripe().event(livemode=False), Stripe().event(id="2", type="payment_intent.payment_failed"))
    assert (shipped, await world.states()) == ([], ["done", "done"])
    await world.post(Stripe().event(id="3"), Stripe().event(id="4"))
    assert shipped == ["parcel"]
