"""django-tasks-rq: RQ's `SimpleWorker`, which does not fork and runs one task at a time; no
logging. Finished: in its registry of finished jobs.
"""

from bench.adapters import REDIS
from bench.adapters.django_site.adapter import DjangoAdapter


class DjangoRqAdapter(DjangoAdapter):
    worker_arguments = (
        *("django", "rqworker", "--job-class", "django_tasks_rq.Job"),
        *("--worker-class", "rq.SimpleWorker", "--verbosity", "0"),
    )

    def finished(self) -> int:
        return int(REDIS.zcard("rq:finished:default"))


ADAPTER = DjangoRqAdapter()
