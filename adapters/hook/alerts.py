"""The summary of a notification from Alertmanager or Grafana: a line for each alert, the worst first."""

from typing import Any

from .event import Event
from .outcomes import counted
from .plain import MAX_TEXT, one_line, shortened
from .summaries import any_event, headline, mapping

MAX_ALERTS = 10  # that a summary lists
MAX_LABELS = 6  # that a line shows by name
MAX_LINE = 1200  # characters
ROOM = MAX_TEXT - 500  # for the lines, so that the counts after them are never cut off

_TITLE = ("alertname", "instance", "namespace", "pod")
_ALWAYS = ("severity", "rulename", "service")
_STATE = ("grafana_state_reason", "Error")  # annotations: Grafana also resolves an alert whose data or rule has gone
_SEVERITIES = {"critical": 0, "page": 0, "error": 1, "high": 1, "warning": 3, "low": 4, "info": 4, "none": 5}


def summary(event: Event) -> str:
    alerts = sorted(_alerts(event), key=_urgency)
    lines: list[str] = []
    for alert in alerts[:MAX_ALERTS]:
        line = _line(alert, alerts[:MAX_ALERTS])
        if sum(len(one) + 1 for one in lines) + len(line) > ROOM:
            break
        lines.append(line)
    if rest := alerts[len(lines) :]:
        lines.append(f"and {len(rest)} more ({counted(map(_status, rest))})")

    cut = mapping(event.body).get("truncatedAlerts")
    if type(cut) is int and cut > 0:
        # The group's status may cover only the alerts that were sent, so `resolved` says nothing about the others.
        note = f"{cut} more left out by the sender, which may be firing"
        if any(_status(alert) == "firing" for alert in alerts):
            lines.append(f"and {note}")
        else:
            lines.insert(0, f"{'firing' if event.body.get('status') == 'firing' else 'status unknown'}: {note}")
    return "\n".join(lines) or any_event(event)


def is_test(event: Event) -> bool:
    """Whether this is what the Test button of a Grafana contact point sends."""
    names = [[mapping(alert.get("labels")).get(name) for name in _TITLE[:2]] for alert in _alerts(event)]
    return names == [["TestAlert", "Grafana"]]


def _alerts(event: Event) -> list[dict[str, Any]]:
    alerts = mapping(event.body).get("alerts")
    return [alert for alert in alerts if isinstance(alert, dict)] if isinstance(alerts, list) else []


def _status(alert: dict[str, Any]) -> str:
    return one_line(alert.get("status")) or "status unknown"


def _urgency(alert: dict[str, Any]) -> tuple[bool, bool, int]:
    status, severity = _status(alert), one_line(mapping(alert.get("labels")).get("severity"))
    return status != "firing", status == "resolved", _SEVERITIES.get(severity.lower(), 2)


def _line(alert: dict[str, Any], listed: list[dict[str, Any]]) -> str:
    labels, notes = mapping(alert.get("labels")), mapping(alert.get("annotations"))
    namesakes = [
        others for one in listed if (others := mapping(one.get("labels"))).get("alertname") == labels.get("alertname")
    ]
    telling = [
        name for name in labels if name not in _TITLE and any(one.get(name) != labels[name] for one in namesakes)
    ]
    fields = {name: notes.get(name) for name in _STATE} | {name: labels.get(name) for name in (*_ALWAYS, *telling)}
    shown = [(name, value) for name, value in fields.items() if value][:MAX_LABELS]
    details = ", ".join(f"{one_line(name, 40)}={one_line(value, 120)}" for name, value in shown)
    name = headline([_status(alert)], "", [*map(labels.get, _TITLE)]) + (f" ({details})" if details else "")
    about = one_line(notes.get("summary") or notes.get("description") or notes.get("message"))
    runbook = one_line(notes.get("runbook_url") or notes.get("runbook"))
    return shortened(" — ".join(filter(None, (name, about, runbook and f"runbook: {runbook}"))), MAX_LINE)
