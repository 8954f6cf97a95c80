"""When a worker's fetch reads ahead in the lists (see store/lua/lib/sorting.lua)."""

from workqueue.store.protocol import FetchReply

# A list that is draining fast needs little reading ahead, and its tasks should not pay for it.
_PAUSE_PER_CLAIM = 0.0002
# A worker with no free slot makes no other fetch, and only looks this often.
_POLL_WITH_RULES = 0.2
_POLL = 1.0


class ReadAhead:
    """A fetch may read ahead from `allowed_at`. At `due`, one is made for that alone."""

    def __init__(self) -> None:
        self.allowed_at = 0.0
        self.due = 0.0
        self.has_rules = False

    def note(self, reply: FetchReply, claimed: int, now: float) -> None:
        self.has_rules = reply.has_rules
        self.allowed_at = now + (0 if reply.has_sorted_some else claimed * _PAUSE_PER_CLAIM)
        poll = 0 if reply.has_unsorted else _POLL_WITH_RULES if reply.has_rules else _POLL
        self.due = max(self.allowed_at, now + poll)
