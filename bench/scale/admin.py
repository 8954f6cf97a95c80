"""What operators do, with a large backlog and many failures."""

import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from unittest.mock import patch

import httpx

from bench.scale.rig import MILLION, Figures, Rig, median_ms, seconds_for
from workqueue.cli import main

_FAILED = 100_000


def look_ups_by_size(rig: Rig) -> Figures:
    with rig.producer() as url, httpx.Client(base_url=f"{url}/api/v1") as http:
        for size in (1000, MILLION):
            rig.clear()
            rig.fill(size // 2)
            ids = [handle.id for handle in rig.wq.enqueue_many([{"type": "job"}] * 500)]
            rig.fill(size // 2 - 500)
            calls = {
                "look-up": lambda ids=ids: http.get(f"/tasks/{ids[0]}"),
                "cancel": lambda ids=ids: http.post(f"/tasks/{ids.pop()}/cancel"),
                "stats": lambda: http.get("/queues/stats"),
            }
            times = (
                f"{name} {median_ms(lambda call=call: call().raise_for_status(), 400):.2f} ms"
                for name, call in calls.items()
            )
            yield f"Over HTTP with {size:,} waiting (medians)", ", ".join(times)


def _run_command(*arguments: str) -> None:
    """In this process, so that Python's start-up is left out."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if main(arguments, standalone_mode=False):
            sys.exit(f"workqueue {' '.join(arguments)} failed")


def _slowest(times: dict[str, float]) -> str:
    name = max(times, key=lambda each: times[each])
    return f"the slowest of {len(times)} is `{name}`, at {times[name]:.0f} ms"


def pages_and_commands(rig: Rig) -> Figures:
    rig.fill(_FAILED, "fail")
    with rig.worker(WORKQUEUE_FAILED_BYTES="1GiB"):
        rig.wait_for("failed", _FAILED)
    rig.fill(MILLION)
    admin = rig.wq.admin
    group = admin.failure_groups().groups[0]
    pages = [
        *("/", "/?span=day", "/metrics/prometheus"),
        *(
            f"/ui/{page}"
            for page in ("failures", "types", "workers", "schedules", "limits", "enqueue")
        ),
        *("/ui/retry/matching?state=failed", f"/ui/tasks/{group.latest_id}"),
        *(
            f"/ui/tasks?{query}"
            for query in ("", "state=failed", "type=none", "q=nowhere", f"group={group.id}")
        ),
        "/ui/tasks?state=failed&q=nowhere",
    ]
    with rig.producer() as url, httpx.Client(base_url=url, timeout=60) as http:
        times = {
            page: median_ms(lambda page=page: http.get(page).raise_for_status(), 5)
            for page in pages
        }
    yield "Dashboard pages, with 1,000,000 waiting and 100,000 failed", _slowest(times)

    commands = [
        *("stats", "workers", "schedules", "tasks", "tasks --state failed", "tasks --type none"),
        *(f"show {group.latest_id}", "enqueue job", "pause low", "resume low"),
    ]
    with patch.dict("os.environ", rig.environment), chdir(rig.folder):
        times = {line: median_ms(partial(_run_command, *line.split()), 5) for line in commands}
    yield "Commands, with the same (start-up aside)", _slowest(times)

    rig.longest_command()
    seconds = seconds_for(lambda: admin.apply_to_matching("retry", state="failed"))
    yield '"Retry all" on the 100,000', f"{seconds:.1f} s; {rig.longest_command()}"
