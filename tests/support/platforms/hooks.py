"""Systems that post webhooks. Each makes the delivery of an event with a title, signed as the real system signs it."""

import base64
import hmac
import json
import time
import uuid
from datetime import UTC, datetime

from standardwebhooks import Webhook

from .base import Delivery

SECRET = "whsec_" + base64.b64encode(b"a hook's s3cret of enough length").decode()


def mac(secret, signed):
    return hmac.digest(secret.encode(), signed, "sha256")


class Sender:
    source, more_settings = "", {}

    def __init__(self, secret=SECRET, skew=0):
        self.secret, self.skew = secret, skew

    def settings(self):
        return {"source": self.source, "secret": self.secret, **self.more_settings}

    def event(self, title="Disk is full", id="1", **fields):
        return self.sign(json.dumps(self.body(title, id) | fields).encode(), id)

    def sign(self, body, id="1"):
        headers = {"Content-Type": "application/json", **self.headers(body, id, int(time.time()) + self.skew)}
        return Delivery("/webhooks/hook/main", body, headers, id)


class Alertmanager(Sender):
    source = "alertmanager"

    @staticmethod
    def alert(name, id="1", **fields):
        times = {"startsAt": "2026-03-01T10:00:00Z", "endsAt": "0001-01-01T00:00:00Z"}
        described = {"labels": {"alertname": name, "instance": "db1"}, "annotations": {"summary": "3% is left"}}
        return {"status": "firing", "fingerprint": f"f{id}", **times, **described, **fields}

    def body(self, title, id):
        group = {"receiver": "ops", "status": "firing", "groupKey": '{}:{team="db"}', "truncatedAlerts": 0}
        return {"version": "4", **group, "alerts": [self.alert(title, id)]}

    def headers(self, body, id, now):
        return {"Authorization": f"Bearer {self.secret}"}


class Grafana(Alertmanager):
    source, more_settings = "grafana", {"timestamp_header": "X-Time"}

    def headers(self, body, id, now):
        return {"X-Time": str(now), "X-Grafana-Alerting-Signature": mac(self.secret, b"%d:%b" % (now, body)).hex()}


class GitHub(Sender):
    source = "github"

    def body(self, title, id):
        item = {"number": 7, "title": title, "html_url": "https://github.example/acme/shop/pull/7"}
        return {"action": "opened", "pull_request": item, "repository": {"full_name": "acme/shop"}}

    def headers(self, body, id, now):
        signature = f"sha256={mac(self.secret, body).hex()}"
        return {"X-GitHub-Event": "pull_request", "X-GitHub-Delivery": id, "X-Hub-Signature-256": signature}


class GitLab(Sender):
    source = "gitlab"

    def body(self, title, id):
        attributes = {"title": title, "action": "open"}
        return {
            "object_kind": "issue",
            "project": {"path_with_namespace": "acme/shop"},
            "object_attributes": attributes,
        }

    def headers(self, body, id, now):
        return {"X-Gitlab-Event": "Issue Hook", "X-Gitlab-Token": self.secret, "Idempotency-Key": id}


class Stripe(Sender):
    source = "stripe"

    def body(self, title, id):
        data = {"object": {"id": "pi_1", "description": title}}
        event = {"id": f"evt_{id}", "type": "payment_intent.succeeded", "livemode": True}
        return {**event, "created": int(time.time()), "data": data}

    def headers(self, body, id, now):
        return {"Stripe-Signature": f"t={now},v1={mac(self.secret, b'%d.%b' % (now, body)).hex()},v0=00"}


class Standard(Sender):
    source = "standard"

    def body(self, title, id):
        return {"type": "contact.created", "data": {"name": title}}

    def headers(self, body, id, now):
        signature = Webhook(self.secret).sign(id, datetime.fromtimestamp(now, UTC), body.decode())
        return {"webhook-id": id, "webhook-timestamp": str(now), "webhook-signature": f"v1,b2xk {signature}"}


class SigningGitLab(GitLab):
    def headers(self, body, id, now):
        return {"X-Gitlab-Event": "Issue Hook", **Standard.headers(self, body, id, now)}


class Custom(Sender):
    source = "custom"

    def body(self, title, id):
        return {"type": "backup.failed", "title": title}

    def headers(self, body, id, now):
        return {"Authorization": f"Bearer {self.secret}", "Idempotency-Key": id}


class Shopify(Sender):
    def body(self, title, id):
        return {"id": 820982911946154508, "name": title, "total_price": "19.00"}

    def headers(self, body, id, now):
        signature = base64.b64encode(mac(self.secret, body)).decode()
        return {"X-Shopify-Hmac-SHA256": signature, "X-Shopify-Webhook-Id": id, "X-Shopify-Topic": "orders/paid"}


class Sentry(Sender):
    def body(self, title, id):
        return {"action": "triggered", "data": {"event": {"event_id": id, "issue_id": "9", "title": title}}}

    def headers(self, body, id, now):
        proof = {"Sentry-Hook-Signature": mac(self.secret, body).hex()}
        return {**proof, "Sentry-Hook-Resource": "event_alert", "Request-ID": uuid.uuid4().hex}
