"""Prometheus metrics. Labels hold only configured accounts and models, and fixed words."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

_ACK_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 3, 10)
_RUN_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Totals(Protocol):
    backlog: int
    oldest_age: float
    messages_needing_person: int
    actions_needing_person: int


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.summary: Totals | None = None  # read from the store for each scrape
        self.store_counts: Mapping[str, int] = {}
        self.deliveries = Counter(
            "gateway_deliveries", "Messages and requests, by outcome", ["channel", "outcome"], registry=registry
        )
        self.replies = Counter(
            "gateway_replies", "Attempts to send, by outcome", ["channel", "outcome"], registry=registry
        )
        self.ack_seconds = Histogram(
            "gateway_ack_seconds",
            "Time from verifying a delivery to storing it",
            ["channel"],
            buckets=_ACK_BUCKETS,
            registry=registry,
        )
        self.run_seconds = Histogram(
            "gateway_run_seconds",
            "Time in the agent, by the state it led to",
            ["state"],
            buckets=_RUN_BUCKETS,
            registry=registry,
        )
        self.model_tokens = Counter(
            "gateway_model_tokens", "Tokens of turns", ["channel", "model", "direction", "source"], registry=registry
        )
        self.model_seconds = Histogram(
            "gateway_model_seconds", "Time of a turn", ["channel", "model"], buckets=_RUN_BUCKETS, registry=registry
        )
        self.connected = Gauge(
            "gateway_stream_connected", "1 while a long connection is up or on standby", ["channel"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        yield GaugeMetricFamily("gateway_store_up", "1 if the store takes writes", int(self.summary is not None))
        for name, count in self.store_counts.items():
            yield CounterMetricFamily(f"gateway_store_{name}", "A count of this process's work on PostgreSQL", count)
        if summary := self.summary:
            yield GaugeMetricFamily("gateway_backlog", "Unfinished messages", summary.backlog)
            yield GaugeMetricFamily(
                "gateway_backlog_oldest_seconds", "Age of the oldest queued message", summary.oldest_age
            )
            needs = GaugeMetricFamily("gateway_needs_person", "Records that wait for an operator", labels=["kind"])
            needs.add_metric(["message"], summary.messages_needing_person)
            needs.add_metric(["action"], summary.actions_needing_person)
            yield needs
