"""Carries an OpenTelemetry trace from the caller to the handler (the extra `otel`)."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def _is_in_use() -> bool:
    # An application that has not imported it has no spans, and need not have it installed.
    return "opentelemetry.trace" in sys.modules


def valid_traceparent(header: str | None) -> str | None:
    return header if header and _TRACEPARENT.fullmatch(header) else None


def current_traceparent() -> str | None:
    if not _is_in_use():
        return None
    span = sys.modules["opentelemetry.trace"].get_current_span().get_span_context()
    if not span.is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def span_maker() -> Callable[[str, str, str | None], AbstractContextManager[None]] | None:
    """Makes the context manager around a handler, if the application has set up a tracer."""
    if not _is_in_use():
        return None
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    tracer, propagator = trace.get_tracer("workqueue"), TraceContextTextMapPropagator()

    @contextmanager
    def span(task_type: str, task_id: str, traceparent: str | None) -> Iterator[None]:
        with tracer.start_as_current_span(
            f"process {task_type}",
            context=propagator.extract({"traceparent": traceparent or ""}),
            kind=trace.SpanKind.CONSUMER,
            attributes={"messaging.system": "workqueue", "messaging.message.id": task_id},
        ):
            yield

    return span
