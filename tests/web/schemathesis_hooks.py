"""Lets pass only what the document cannot state; see workqueue/web/api/openapi.py."""

import re

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

BEYOND_JSON_SCHEMA = re.compile(
    "which is unknown or no longer kept"
    "|depends_on forms a cycle"
    "|id and the Idempotency-Key header differ"
    "|is not a cron expression"
    "|tz must be a time zone"
    "|cursor must be the `next`"
    "|value needs under"
    "|give delay or run_at, not both"
    "|a limit needs rate_limit, max_running or key"
    "|debounce (needs unique|cannot be used)"
    "|backoff cannot be longer than max_backoff"
    "|ordered (needs a key|runs one at a time)"
    "|has no key, and so no values|a value takes rate_limit|is ordered by"
    "|value must be a number, or text"  # the tool sends null as an empty value
    "|a schedule needs either cron or every"
    "|cannot be used in a schedule"
)


@schemathesis.hook
def filter_failure(context, failure, case, response):
    if case.operation.path == "/api/v1/tasks/batch" and failure.title == "Allow header mismatch":
        # GET and DELETE do work there, on a task whose id is "batch". OpenAPI cannot say so.
        return False
    is_refusal = isinstance(failure, RejectedPositiveData)
    return not (is_refusal and BEYOND_JSON_SCHEMA.search(response.text))


@schemathesis.hook
def before_call(context, case, kwargs):
    """A valid long poll on a task that no worker runs would take up to 30 s."""
    wait = (case.query or {}).get("wait")
    if type(wait) in (int, float, str) and re.fullmatch(r"[12]?\d(\.\d+)?|30(\.0+)?", str(wait)):
        case.query["wait"] = min(float(wait), 0.01)
