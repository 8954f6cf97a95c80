"""Carries an OpenTelemetry trace from the caller to the handler (the extra `otel`)."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# An application that has not imported it has no spans, and need not have it installed.
_MODULE = "opentelemetry.trace"


def current_traceparent() -> str | None:
    if _MODULE not in sys.modules:
        return None
    span = sys.modules[_MODULE].get_current_span().get_span_context()
    if not span.is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def span_maker() -> Callable[[str, str, str | None], AbstractContextManager[None]] | None:
    """Makes the context manager around a handler, if the application has set up a tracer."""
    if _MODULE not in sys.modules:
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
