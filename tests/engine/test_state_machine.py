"""Random sequences of every transition, against real Redis and a model of what should result."""

from collections import Counter
from contextlib import nullcontext
from copy import copy

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec import Raw

from chaos.leaks import lasting_keys
from tests.engine.jobs import move_clock
from tests.engine.model import LIFETIME, Clock, Model
from workqueue import Conflict, WorkQueue
from workqueue.model.jsontext import load_json
from workqueue.model.limit import LimitSpec
from workqueue.model.task import ENDED_STATES, STATES
from workqueue.store import encode_rule
from workqueue.store.protocol import (
    Completion,
    FetchRequest,
    Held,
    Profile,
    QueueShare,
    Report,
    decode_entry,
)

QUEUES = ["default", "high"]
WORKERS = ["a", "b"]
MAX_RUNNING = 2
HOUR = 3600
PERMANENT_KEYS = {
    "meta",
    "queues",
    "chart",
    "levels",
    "limits",
    "rules",
    "reserved",
    "pauses",
    "sorted",
}
picks = st.integers(0, 1000)

# An operator sets the limit of the type `limited`. These are from the workers' code.
IN_ORDER = {"order": LimitSpec(key="key", ordered=True)}
DECLARED = {
    "keyed": {"keyed": LimitSpec(key="key")},
    "first": IN_ORDER,
    "second": IN_ORDER,
    "double": {"limited": LimitSpec(max_running=9), "each": LimitSpec(max_running=1, key="key")},
}
RULES = {name: encode_rule(limits, lambda _: None, None) for name, limits in DECLARED.items()}
MOST = {"limited": MAX_RUNNING, "order": 1, "each": 1, "keyed": 1000, "plain": 1000}


def buckets(task):
    limits = DECLARED.get(task.type) or {task.type: None}
    return [(name, task.key if spec and spec.key else None) for name, spec in limits.items()]


class Queue(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        server.client.flushall()
        self.server = server
        self.wq = WorkQueue(server.url, keep_completed=1000 * HOUR)
        self.wq.admin.limits.put("limited", {"max_running": MAX_RUNNING})
        profile = Profile("host", 1, 0, 1000, QUEUES, [1, 1], [*RULES, "*"], {}, [], RULES)
        session, settings = self.wq.store.session, self.wq.settings
        self.sessions = {name: session(settings, name, profile) for name in WORKERS}
        self.tasks = []
        self.old_claims = []
        self.retries_at = {}
        self.lingering = []
        self.tokens = 0
        self.clock = Clock()
        self.paused = set()

    def in_state(self, *states):
        return [task for task in self.tasks if task.state in states]

    def unique_holder(self, task_type, key):
        live = (task for task in self.tasks if task.is_live and not task.follows)
        return next((t for t in live if key and (t.type, t.unique) == (task_type, key)), None)

    def beat(self, worker):
        self.sessions[worker].forget_silences()
        self.sessions[worker].heartbeat(stopping=False, join=True)

    def send(self, task_type, queue, key, retries, unique, expires, parents=(), **options):
        self.clock.step += 1
        payload = {"key": key, "version": next(self.clock.versions)}
        options |= {"queue": queue, "retries": retries, "unique": unique}
        options |= {"expires": LIFETIME * HOUR} if expires else {}
        handle = self.wq.enqueue(task_type, payload, depends_on=[p.id for p in parents], **options)
        is_delayed = bool(options.get("delay") or options.get("debounce"))
        fields = *payload.values(), retries, unique, parents, is_delayed, expires, self.clock
        priority = options.get("priority", 0)
        return Model(
            handle.id, task_type, queue, *fields, priority=priority, created=self.clock.hour
        )

    def add(self, task, *parents):
        self.tasks.append(task)
        for parent in parents:
            parent.children.append(task)
        task.start_over()

    def report(self, worker, reports=(), completions=()):
        self.sessions[worker].ack_and_fetch(reports=reports, completions=completions)

    @rule(
        task_type=st.sampled_from(["plain", "limited", *DECLARED]),
        queue=st.sampled_from(QUEUES),
        key=st.sampled_from("ab"),
        expires=st.sampled_from([False, False, True]),
        retries=st.integers(0, 2),
        unique=st.sampled_from([None, None, "key"]),
        is_delayed=st.sampled_from([False, False, True]),
        parent_picks=st.lists(picks, max_size=2),
        priority=st.sampled_from([0, 0, 0, 5, -5]),
        count=st.integers(1, 3),
    )
    def enqueue(self, is_delayed, parent_picks, count, **fields):
        known = self.in_state(*STATES)
        parents = [known[pick % len(known)] for pick in parent_picks if known]
        for _ in range(count):
            task = self.send(**fields, parents=parents, delay=HOUR if is_delayed else None)
            if holder := self.unique_holder(task.type, task.unique):
                assert task.id == holder.id
            else:
                self.add(task, *parents)

    @rule(
        task_type=st.sampled_from(["plain", "double"]),
        queue=st.sampled_from(QUEUES),
        key=st.sampled_from("ab"),
        expires=st.booleans(),
    )
    def debounce(self, **fields):
        holder = self.unique_holder(fields["task_type"], "key")
        old = holder and (holder.follow_up or (None if holder.has_started else holder))
        if old and old.created + 8 < self.clock.hour:
            return
        task = self.send(**fields, retries=1, unique="key", debounce=HOUR)
        if not old:
            task.follows = holder
            self.add(task, *filter(None, [holder]))
            return
        assert task.id == old.id
        old.key, old.version, old.expires = task.key, task.version, task.expires
        old.first_retries = old.retries = 1
        old.is_delayed, old.deadline = True, None
        old.state = "blocked" if old.state == "blocked" else "scheduled"

    @rule(
        worker=st.sampled_from(WORKERS),
        room=st.integers(1, 4),
        cohort=st.sampled_from([None, "other"]),
    )
    def claim(self, worker, room, cohort):
        self.beat(worker)
        while room:
            self.tokens += 1
            fetch = FetchRequest(
                token=str(self.tokens),
                room={"thread": room},
                queues=[QueueShare(name, 1) for name in QUEUES],
                fallback_pool="thread",
                start_within=50,
                max_tasks=room,
                has_fallback=True,
                pools=dict.fromkeys(RULES, "thread"),
                rules={name: Raw(rule) for name, rule in RULES.items()},
                reads_ahead=self.tokens % 3 > 0,
                cohort=cohort,
            )
            claims, entries = self.sessions[worker].ack_and_fetch(fetch=fetch)
            for entry in map(decode_entry, entries):
                (task,) = (task for task in self.tasks if task.id == entry.id)
                assert (task.state, task.retries) == ("pending", entry.retries)
                assert task.crashes == entry.crashes
                assert bool(entry.cohort) == (task.crashes >= 2)
                cohort = cohort or entry.cohort
                assert entry.cohort in (None, cohort)
                assert load_json(entry.payload)["version"] == task.version
                assert self.limits_admit(task)
                task.has_turn = task.type in ("first", "second")
                task.state, task.claim, room = "active", (worker, fetch.token), room - 1
                self.old_claims.append((task, task.claim))
                self.retries_at[task, task.claim] = task.retries
            if claims.unfilled:
                self.check_that_nothing_could_start(takes_suspect=not cohort)
                return

    def slots_in_use(self):
        runs = [*self.in_state("active"), *(task for task, _ in self.lingering)]
        return Counter(bucket for task in runs for bucket in buckets(task))

    def limits_admit(self, task):
        in_use = self.slots_in_use()
        if any(each in self.paused or in_use[each] >= MOST[each[0]] for each in buckets(task)):
            return False
        if task.has_turn or task.type not in ("first", "second"):
            return True
        same_key = [other for other in self.tasks if buckets(other) == buckets(task)]
        return not any(
            other.has_turn
            or (
                (other.state, other.queue, other.priority) == ("pending", task.queue, task.priority)
                and other.pending_since < task.pending_since
            )
            for other in same_key
        )

    def check_that_nothing_could_start(self, takes_suspect):
        """A suspect that must wait holds up the rest of its wait set."""
        waiting = self.in_state("pending")
        put_off = [task for task in waiting if task.crashes >= 2 and not takes_suspect]
        for task in waiting:
            is_behind = task.type != "plain" and buckets(task) in map(buckets, put_off)
            assert task in put_off or is_behind or not self.limits_admit(task)

    @precondition(lambda self: self.in_state("active"))
    @rule(
        pick=picks,
        outcome=st.sampled_from(
            [
                "complete",
                "complete",
                "fail",
                "back off",
                "pause",
                "time out",
                "release",
                "unstarted",
            ]
        ),
    )
    def finish(self, pick, outcome):
        self.clock.step += 1
        active = self.in_state("active")
        task = active[pick % len(active)]
        worker, token = task.claim
        if outcome == "complete":
            self.report(worker, completions=[Completion(token, [task.id], 100)])
            task.end("completed")
        elif outcome in ("release", "unstarted"):
            has_started = outcome == "release"
            self.report(worker, [Report(task.id, token, "release", has_started=has_started)])
            task.is_interrupted |= has_started and bool(task.deadline or task.unique)
            task.let_go("pending")
        else:
            self.fail(task, outcome)

    def fail(self, task, outcome):
        (worker, token), delay = task.claim, HOUR * 1000 if outcome == "back off" else 0
        verdict = "retry" if task.retries else "fail"
        report = Report(task.id, token, verdict, "error", group=task.type)  # a group has one type
        report.retries_left, report.delay = task.retries - 1, delay
        if outcome == "pause":
            report.pause = HOUR * 1000
            self.paused.update(buckets(task))
        if outcome == "time out" and task.type != "plain":
            report.runs_on = True
            self.lingering.append((copy(task), task.claim))
        self.report(worker, [report])
        task.failures, task.is_interrupted = task.failures + 1, False
        task.let_go("failed" if not task.retries else "retry" if delay else "pending")
        task.retries -= task.is_live
        if task.state == "pending":
            task.join_tail()

    @precondition(lambda self: self.lingering)
    @rule()
    def stop_lingering(self):
        task, (worker, token) = self.lingering.pop(0)
        self.report(worker, [Report(task.id, token, "release")])

    @precondition(lambda self: self.old_claims)
    @rule(pick=picks, outcome=st.sampled_from(["complete", "fail", "reclaim"]))
    def speak_of_a_stale_token(self, pick, outcome):
        revoked = [(task, claim) for task, claim in self.old_claims if claim in task.revoked]
        claims = revoked if revoked and pick % 3 else self.old_claims
        task, claim = claims[pick % len(claims)]
        (worker, token), still_counts = claim, claim in task.revoked
        if task.claim == claim:
            return
        self.clock.step += 1
        if still_counts and task.revoked[claim] and (task.pardons < 4 or outcome == "complete"):
            task.crashes, task.pardons = task.crashes - 1, task.pardons + 1
            task.failures -= 1
            task.revoked[claim] = False
        if outcome == "fail":
            self.report(worker, [Report(task.id, token, "fail", "error", group=task.type)])
        elif outcome == "complete":
            self.report(worker, completions=[Completion(token, [task.id], 100)])
            if still_counts and task.state == "active" and task.type != "plain":
                self.lingering.append((copy(task), task.claim))
            if still_counts:
                task.end("completed")
        else:
            self.reclaim(task, claim, still_counts)
        if outcome != "reclaim":
            self.lingering = [
                run for run in self.lingering if (run[0].id, run[1]) != (task.id, claim)
            ]

    def reclaim(self, task, claim, still_counts):
        session = self.sessions[claim[0]]
        self.beat(claim[0])
        is_overtaken = task.claim or self.retries_at[task, claim] != task.retries
        expected = "void" if not still_counts else "contested" if is_overtaken else "reclaimed"
        assert session.reclaim([Held(task.id, claim[1])]) == [expected]
        if expected == "reclaimed":
            task.state, task.claim = "active", claim
            del task.revoked[claim]

    @rule(dead=st.sampled_from(WORKERS))
    def crash(self, dead):
        (judge,) = set(WORKERS) - {dead}
        self.clock.step += 1
        for _ in range(5):
            move_clock(self.server, 0.4)
            self.sessions[judge].heartbeat(stopping=False, join=True)
        self.lingering = [run for run in self.lingering if run[1][0] != dead]
        for task in [task for task in self.in_state("active") if task.claim[0] == dead]:
            task.crashes, task.failures = task.crashes + 1, task.failures + 1
            task.is_interrupted = bool(task.deadline or task.unique)
            if not task.cancel_asked:
                task.revoked = dict([*task.revoked.items()][-4:]) | {task.claim: True}
            task.let_go("pending")

    @precondition(lambda self: self.in_state("scheduled", "retry", "pending"))
    @rule()
    def let_time_pass(self):
        move_clock(self.server, HOUR + 1)
        self.clock.hour, self.clock.step, self.paused = (
            self.clock.hour + 1,
            self.clock.step + 1,
            set(),
        )
        self.report("a")
        for task in self.tasks:
            task.is_delayed = False
            if task.state in ("scheduled", "retry"):
                task.join_tail()
        for task in self.tasks:
            task.expire_if_late()

    @precondition(lambda self: self.in_state(*STATES))
    @rule(pick=picks, action=st.sampled_from(["cancel", "retry", "delete"]))
    def act(self, pick, action):
        known = self.in_state(*STATES)
        task = known[pick % len(known)]
        self.clock.step += 1
        holder = self.unique_holder(task.type, task.unique)
        can_start_over = task.state in ("failed", "canceled") and not holder
        is_allowed = {
            "cancel": task.state not in ENDED_STATES,
            "retry": can_start_over or task.state in ("scheduled", "retry"),
            "delete": task.state != "active",
        }[action]
        if not is_allowed:
            with pytest.raises(Conflict):
                self.wq.admin.apply(action, task.id)
            return
        if action == "retry":
            task.expires, task.deadline = False, None
        if action == "retry" and can_start_over:
            task.start_over()
            with pytest.raises(Conflict) if task.state == "canceled" else nullcontext():
                self.wq.admin.apply(action, task.id)
            return
        self.wq.admin.apply(action, task.id)
        if action == "delete":
            task.end("deleted")
        elif action == "cancel" and task.state == "active":
            task.cancel_asked, task.revoked = True, {}
        elif action == "cancel":
            task.end("canceled")
        else:
            task.revoked = {}
            task.join_tail()

    @invariant()
    def each_task_is_listed_once_in_its_state_and_the_stats_agree(self):
        known = self.in_state(*STATES)
        listed = self.wq.admin.tasks(limit=1000).tasks
        assert Counter((t.id, t.state, t.retries) for t in listed) == Counter(
            (t.id, t.state, t.retries) for t in known
        )
        queues = self.wq.admin.queue_stats()
        counted = {
            (queue.name, state): getattr(queue, state) for queue in queues for state in STATES
        }
        assert sum(q.total_expired for q in queues) == sum(t.times_expired for t in self.tasks)
        assert all(0 <= queue.held_back <= queue.pending for queue in queues)
        assert +Counter(counted) == Counter((task.queue, task.state) for task in known)

    @invariant()
    def each_run_under_a_limit_has_a_slot(self):
        counted = self.server.client.hgetall("{task_queue}:running")
        counts = [int(count) for name, count in counted.items() if name != b"limit:plain"]
        expected = [count for (name, _), count in self.slots_in_use().items() if name != "plain"]
        assert sorted(counts) == sorted(expected)

    @precondition(lambda self: self.in_state("pending") and self.in_state("active"))
    @rule(queue=st.sampled_from(QUEUES))
    def empty_a_list(self, queue):
        key = "task_queue" if queue == "default" else f"{{task_queue}}:queue:{queue}"
        listed = {decode_entry(entry).id for entry in self.server.client.lrange(key, 0, -1)}
        held_back = self.server.client.zrange(f"{{task_queue}}:parked:{queue}", 0, -1)
        self.server.client.delete(key)
        self.clock.step += 1
        self.beat("a")
        while self.wq.store.tasks.cancel_cleared()[1]:
            pass
        for task in self.in_state("pending"):
            if task.id in listed and task.id.encode() not in held_back:
                task.end("canceled")

    def teardown(self):
        for session in self.sessions.values():
            session.leave()
        for _ in range(2):
            self.wq.admin.apply_to_matching("delete")
        keys = {key.removeprefix("{task_queue}:") for key in lasting_keys(self.server.client)}
        assert {key for key in keys if key.split(":")[0] not in PERMANENT_KEYS} == set()
        counters = self.server.client.hkeys("{task_queue}:meta")
        assert not [
            name
            for name in counters
            if name.decode().split(":")[0] in (*STATES, "bytes", "listed", "waiting")
        ]
        self.wq.close()


def test_every_task_is_in_exactly_one_state(server):
    run_state_machine_as_test(
        lambda: Queue(server),
        settings=settings(
            max_examples=60,
            stateful_step_count=50,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
