"""The round trips in which a worker reports on tasks and claims more, and its waits in between."""

from functools import partial
from time import monotonic, sleep

from msgspec.structs import replace

from workqueue.client.app import WorkQueue
from workqueue.client.context import Claim
from workqueue.errors import RedisUnavailable
from workqueue.model.task import DEFAULT_QUEUE
from workqueue.store import Fetched, Session
from workqueue.store.protocol import Capacity, FetchRequest
from workqueue.worker.acks import AckBatch, Acks
from workqueue.worker.dispatcher import NEVER, Dispatcher
from workqueue.worker.fetch_requests import FetchRequests
from workqueue.worker.read_ahead import ReadAhead
from workqueue.worker.serial_executor import SerialExecutor
from workqueue.worker.step_calls import deliver_all
lazy from workqueue.worker.loop import Loop

# Other workers wait 3 s before they recover a task, so a claim younger than this is still ours.
_CLAIM_LIFETIME = 2.5


class Fetcher:
    """At any time either a wait claims, or the round trips do; never both.

    The wait sits in BLPOP on a thread of its own, so that reports still go out meanwhile.
    """

    def __init__(
        self,
        app: WorkQueue,
        loop: Loop,
        session: Session,
        dispatcher: Dispatcher,
        acks: Acks,
        *,
        peeks: bool,
    ) -> None:
        self._store = app.store
        self._loop = loop
        self._session = session
        self._dispatcher = dispatcher
        self._ack_batches = acks.batches
        self._requests = FetchRequests(app, dispatcher, session.profile)
        self._claim_lifetime = min(_CLAIM_LIFETIME, app.settings.lease * 0.8)
        self._wait_thread = SerialExecutor("idle-wait")
        self._wait_thread.add(app.store.reserve_connection)
        self._was_woken = self._was_idle_burst = False
        self._unfilled: Capacity | None = None
        self._has_more = False
        self._bare: tuple[str, int | None] | None = None
        self._read_ahead = ReadAhead()
        self.waiting: FetchRequest | None = None
        self._task_due = NEVER
        self._peek = app.store.peek(partial(loop.call_soon, self._note_bare)) if peeks else None

    @property
    def due(self) -> float:
        """When step() next has something to do, if nothing happens meanwhile."""
        return min(self._task_due, self._read_ahead_due)

    @property
    def _read_ahead_due(self) -> float:
        return NEVER if self.waiting or self._loop.stopping else self._read_ahead.due

    def step(self, now: float) -> bool:
        """Makes a round trip if there is reason to, and says whether it did."""
        if self._bare:
            self._dispatcher.dispatch()
            bare, self._bare = self._bare, None
            self._store.adopt(*bare)

        is_due, stopping = now >= self._task_due, self._loop.stopping
        fetch, wake = None, False
        if self.waiting:
            is_outdated = is_due or stopping or self._requests.outgrows(self.waiting)
            may_end_burst = self._loop.is_idle_burst and not self._was_idle_burst
            wake = (is_outdated or may_end_burst) and not self._was_woken
        elif not stopping and len(self._ack_batches) <= 1:
            must_read = now >= self._read_ahead_due
            if is_due or must_read or self._may_find_more():
                reads_ahead = now >= self._read_ahead.allowed_at
                fetch = self._requests.next(
                    prefetch=True, reads_ahead=reads_ahead, even_if_full=must_read
                )
            elif not self._ack_batches:
                self._begin_wait()
        if not (self._ack_batches or fetch or wake or is_due or self._has_more):
            return False

        sent_at = monotonic()
        reply = self._round_trip(fetch, wake)
        self._dispatcher.horizon.note_round_trip(monotonic() - sent_at)
        self._was_woken |= wake
        if is_due:
            self._task_due = NEVER
        self._take_claims(reply, fetch, sent_at)
        if not (reply[0].answers or self._ack_batches or self._has_more):
            self._let_reports_gather()
        return True

    def look_again(self) -> None:
        self._unfilled = None

    def report_all(self) -> None:
        while self._ack_batches:
            self._round_trip(None, wake=False)

    def close(self) -> None:
        self._wait_thread.close()

    def _let_reports_gather(self) -> None:
        """A round trip costs as much as thirty tasks, so a busy worker makes fewer of them."""
        dispatcher = self._dispatcher
        in_hand = max(pool.seconds_in_hand for pool in dispatcher.pools.values())
        if (pause := dispatcher.horizon.pause_for(in_hand)) > 0:
            dispatcher.dispatch()
            sleep(pause)

    def _note_bare(self) -> None:
        self._bare = self._bare or (DEFAULT_QUEUE, None)

    def _may_find_more(self) -> bool:
        may_free_slot = self._read_ahead.has_rules and bool(self._ack_batches)
        return self._unfilled is None or may_free_slot or self._requests.outgrows(self._unfilled)

    def _round_trip(self, fetch: FetchRequest | None, wake: bool) -> Fetched:
        batch = self._ack_batches.popleft() if self._ack_batches else AckBatch()
        try:
            # Handlers that started before the request is sent would hold the GIL and delay it.
            claimed = self._session.ack_and_fetch(
                meanwhile=self._dispatcher.dispatch,
                steps=[pending.call for pending in batch.step_calls],
                reports=batch.reports,
                completions=batch.completions,
                fetch=fetch,
                wake=wake,
                stopping=self._loop.stopping,
            )
        except RedisUnavailable:
            if batch.reports or batch.completions or batch.step_calls:
                self._ack_batches.appendleft(batch)
            raise
        if batch.step_calls:
            deliver_all(batch.step_calls, answers := claimed[0].answers)
            if unanswered := batch.step_calls[len(answers) :]:
                self._ack_batches.appendleft(AckBatch(step_calls=unanswered))
        self._dispatcher.held.difference_update(batch.attempts)
        return claimed

    def _begin_wait(self) -> None:
        self._dispatcher.dispatch()
        if not self._loop.may_rest():
            return
        if fetch := self._requests.next(prefetch=False, reads_ahead=True):
            self.waiting, self._was_woken = fetch, False
            self._was_idle_burst = self._loop.is_idle_burst
            self._wait_thread.add(partial(self._wait, fetch, monotonic()))

    def _wait(self, fetch: FetchRequest, began: float) -> None:
        try:
            outcome: Fetched | Exception = self._session.wait_and_fetch(fetch)
        except Exception as error:
            outcome = error
        self._loop.call_soon(partial(self._end_wait, outcome, began))

    def _end_wait(self, outcome: Fetched | Exception, began: float) -> None:
        fetch, self.waiting = self.waiting, None
        if isinstance(outcome, RedisUnavailable):
            self._loop.note_outage(outcome)
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            self._take_claims(outcome, fetch, began)
            self._dispatcher.dispatch()
            if not outcome[1]:
                for pool in self._dispatcher.pools.values():
                    pool.reset_prefetch()

    def _take_claims(self, claimed: Fetched, fetch: FetchRequest | None, sent_at: float) -> None:
        (reply, entries), now = claimed, monotonic()
        start_window = self._dispatcher.start_window
        start_window.note_clocks(reply.now, now)
        due = NEVER if reply.due is None else now + (reply.due - reply.now) / 1000
        self._has_more = reply.has_more
        if not reply.registered:
            self._loop.beat_soon()
        if fetch is None:
            # Only a fetch learns when a rate limit next opens, so that time is kept.
            self._task_due = min(due, self._task_due)
            return
        self._task_due, self._unfilled, self._requests.shares = due, reply.unfilled, reply.queues
        self._bare = reply.bare or self._bare
        if fetch.reads_ahead:
            self._read_ahead.note(reply, len(entries), now)
        if reply.default_is_empty and self._peek:
            self._peek.arm()
        claim = Claim(
            self._loop, fetch.token, reply.now * 1000, now, sent_at + self._claim_lifetime
        )
        claims = [*[replace(claim, queue=queue)] * count for queue, count in reply.runs]
        if reply.rated:
            start_window.note_booking()
            start_by = min(claim.start_by, start_window.local_time(reply.now + fetch.start_within))
            for at in reply.rated:
                claims[at] = replace(claims[at], start_by=start_by, promised_ms=fetch.start_within)
        for at, deadline in reply.expiring:
            start_by = min(claims[at].start_by, start_window.local_time(deadline))
            claims[at] = replace(claims[at], start_by=start_by)
        self._dispatcher.accept(entries, claims)
        if self._loop.stopping:
            self._dispatcher.give_back_waiting()
