"""Each type's rate, failures and times, through every interface."""

import json
import random
import statistics

import pytest

from tests.engine.jobs import TARGET, move_clock
from tests.support.dashboard import dashboard_client, words
from workqueue.model.counters import Histogram


def run_all(project, tasks):
    project.wq.enqueue_many(tasks)
    assert project.run("worker", TARGET, "--burst").returncode == 0


def test_the_page_the_api_prometheus_and_the_command_agree(project, server, wq):
    slow = {"type": "<slow>", "payload": {"sleep": 0.2}}
    run_all(
        project, [slow] * 3 + [{"type": "nothing"}] * 50 + [{"type": "bad", "payload": {"fail": 1}}]
    )
    move_clock(server, 2 * 3600)
    run_all(project, [slow | {"payload": {"sleep": 0.4, "fail": n == 0}} for n in range(4)])

    (hour,) = wq.admin.types()
    assert (hour.type, hour.attempts, hour.failed, hour.failure_share) == ("<slow>", 4, 1, 0.25)
    assert hour.rate == pytest.approx(4 / 3600, rel=0.02)
    assert min(hour.run.median, hour.wait.p95) > 0.36 and hour.wait.median <= hour.wait.p95
    day = wq.admin.types("DAY", series=True)
    assert [(each.type, each.attempts) for each in day[:1]] == [("<slow>", 7)]
    assert {each.type: each.failure_share for each in day[1:]} == {"bad": 1, "nothing": 0}
    before, *after = (part.run.median for part in day[0].series if part.attempts)
    assert (len(day[0].series), 0.18 < before < min(after)) == (72, True)

    client = dashboard_client(server.url)
    from_api = client.get("/api/v1/types").json["types"]
    from_command = json.loads(project.run("types", "--json").stdout)["types"]
    assert from_api[0]["run"] == from_command[0]["run"] == hour.run.model_dump()
    sample = f'workqueue_type_run_seconds{{span="hour",stat="p95",type="<slow>"}} {hour.run.p95}'
    assert sample in client.get("/metrics/prometheus").text
    assert "25%" in project.run("types").stdout
    assert "<slow> is the slowest" in words(client.get("/ui/types"))
    assert "No attempt of bad has ended in the last hour" in words(client.get("/ui/types?type=bad"))
    assert "100%" in words(client.get("/ui/types?span=day&type=bad"))


def test_invented_types_cannot_crowd_out_a_registered_one(project, wq):
    run_all(project, [*({"type": f"junk {n}"} for n in range(300)), {"type": "nothing"}])

    attempts = {each.type: each.attempts for each in wq.admin.types()}

    assert (sum(attempts.values()), attempts["nothing"]) == (301, 1)
    assert len(attempts) < 210


def test_quantiles_are_within_a_tenth_at_any_scale():
    generator = random.Random(1)
    for scale in (1e-5, 0.003, 0.2, 45, 90_000):
        values = [scale * generator.lognormvariate(0, 1) for _ in range(2000)]
        histogram = Histogram.of(values[:500])
        histogram.add(Histogram.of(values[500:]))

        cuts = statistics.quantiles(values, n=20)
        found = [histogram.quantile(0.5), histogram.quantile(0.95)]
        assert found == pytest.approx([cuts[9], cuts[18]], rel=0.1)
