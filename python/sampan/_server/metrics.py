"""What `/metrics` tells Prometheus."""

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram
from starlette.responses import Response

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """The figures of one server, and of its process."""

    def __init__(self) -> None:
        self._registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)
        self.requests = Counter(
            "sampan_requests", "Answered requests.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "sampan_request_seconds",
            "The time from a request's headers to its response.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_inputs = Histogram(
            "sampan_batch_inputs",
            "The inputs in a batch.",
            buckets=[2**power for power in range(11)],
            registry=registry,
        )
        self.queued = Gauge(
            "sampan_queued_requests", "Requests that arrive, wait or run.", registry=registry
        )

    def response(self) -> Response:
        """Return them all, in Prometheus's text format."""
        text = prometheus_client.generate_latest(self._registry)
        return Response(text, media_type="text/plain; version=0.0.4")
