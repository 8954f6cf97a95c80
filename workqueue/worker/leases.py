"""Making a worker's view of the tasks that it holds agree with Redis's."""

from time import monotonic

from workqueue.client.context import Attempt
from workqueue.store import Session
from workqueue.store.protocol import Held, Report
from workqueue.worker.acks import Acks
from workqueue.worker.dispatcher import Dispatcher

_LOST = "this run no longer counts: the task has ended or started afresh"


def _run_of(attempt: Attempt) -> tuple[str, str]:
    return attempt.entry.id, attempt.claim.token


class Leases:
    def __init__(self, session: Session, dispatcher: Dispatcher, acks: Acks) -> None:
        self._session = session
        self._dispatcher = dispatcher
        self._acks = acks

    def reconcile(self, in_redis: list[Held], token_in_flight: str | None) -> None:
        mine = {_run_of(attempt): attempt for attempt in self._dispatcher.held}
        # A handler that runs on keeps its limit's slot, but a hung one must not for ever, unless
        # that would break an order.
        ended_since = monotonic() - self._session.profile.lease / 1000
        stuck = {_run_of(each): each.ended for each in self._dispatcher.stuck()}
        if any(held.is_recalled for held in in_redis):
            self._dispatcher.give_back_waiting()
        for held in in_redis:
            attempt = mine.pop((held.id, held.token), None)
            if attempt is None:
                ended = stuck.get((held.id, held.token))
                lingers = ended is not None and (held.keeps_turn or ended > ended_since)
                if held.token != token_in_flight and not lingers:
                    self._acks.add(Report(held.id, held.token, verdict="release"))
            elif held.is_over or held.cancel:
                self._dispatcher.cancel(attempt, _LOST if held.is_over else "canceled")
            else:
                attempt.is_revoked = False
                if held.is_recalled and attempt.started:
                    self._acks.add_news(attempt)
        self._reclaim(list(mine.values()))

    def _reclaim(self, lost: list[Attempt]) -> None:
        """A run that has started goes on for as long as its success would still count."""
        running = []
        for attempt in lost:
            if attempt.started and not (attempt.ended or attempt.canceled):
                running.append(attempt)
                continue
            attempt.is_revoked = True
            if not attempt.started:
                self._dispatcher.cancel(attempt, _LOST)
        answers = self._session.reclaim([Held(*_run_of(attempt)) for attempt in running])
        for attempt, answer in zip(running, answers, strict=True):
            attempt.is_revoked = answer != "reclaimed"
            if answer == "void":
                self._dispatcher.cancel(attempt, _LOST)
