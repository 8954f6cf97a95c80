"""A span around each attempt, by OpenTelemetry's messaging conventions (the extra `otel`)."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic, time_ns

lazy from opentelemetry import trace
lazy from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from workqueue.client.context import Attempt
from workqueue.client.tracing import TRACE_MODULE


def has_tracer() -> bool:
    return TRACE_MODULE in sys.modules and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider
    )


class Spans:
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("workqueue")
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def around(self, attempt: Attempt) -> Iterator[Callable[[], None]]:
        with trace.use_span(span := self._start(attempt)):
            yield partial(_end, span, attempt)

    def _start(self, attempt: Attempt) -> trace.Span:
        # One that was lost with its child process began some time ago.
        entry, age = attempt.entry, attempt.started and monotonic() - attempt.started
        return self._tracer.start_span(
            f"process {entry.type}",
            context=self._propagator.extract({"traceparent": entry.trace or ""}),
            kind=trace.SpanKind.CONSUMER,
            start_time=time_ns() - int(age * 1e9),
            attributes={
                "messaging.system": "workqueue",
                "messaging.operation.name": "process",
                "messaging.operation.type": "process",
                "messaging.destination.name": attempt.claim.queue,
                "messaging.message.id": entry.id,
            },
        )


def _end(span: trace.Span, attempt: Attempt) -> None:
    failure = attempt.failure
    is_retried = failure and failure.is_deliberate and attempt.retries >= failure.uses_retry
    if failure and not (failure.is_cancel or is_retried):
        span.set_attribute("error.type", failure.kind)
        span.set_status(trace.StatusCode.ERROR, failure.message)
        if failure.exception:
            span.record_exception(failure.exception)
    span.end()
