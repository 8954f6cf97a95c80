"""What an arq worker does beside its jobs: it holds a pool, fires cron jobs and records health."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

from arq.cron import CronJob
from arq.jobs import JobResult
from arq.worker import Retry, RetryJob

from workqueue import Conflict, WorkQueue
from workqueue.contrib.arq.envelope import epoch_ms, queue_for, task_id_for
from workqueue.contrib.arq.jobs import Job
from workqueue.contrib.arq.options import CRON_REST, Options, seconds
from workqueue.contrib.arq.pool import Pool, connections_for
from workqueue.contrib.arq.running import JobRunner

logger = logging.getLogger("workqueue")

RETRY_ERRORS = (Retry, RetryJob)
_CRON_SECONDS = 0.1
# While another worker replaces an ended job, there is briefly none with its id.
_REPLACING_SECONDS = 0.2
_PAUSE_AFTER_ERROR = 1.0


class Services:
    """Cron jobs keep arq's own calendar, in which no tick is made up after a stop."""

    def __init__(self, wq: WorkQueue, options: Options, runner: JobRunner) -> None:
        self._wq = wq
        self._options = options
        self._runner = runner
        self._zone = options.timezone or datetime.now().astimezone().tzinfo
        self._records_health = bool(options.redis_settings or options.redis_pool)
        self._health_key = options.health_check_key or f"{options.queue}:health-check"
        self._health_seconds = seconds(options.health_check_interval)
        self._duties: list[asyncio.Task[None]] = []

    async def connect(self) -> None:
        options = self._options
        connections = (
            options.redis_pool.connection_pool
            if options.redis_pool
            else await connections_for(self._wq, options.redis_settings)
        )
        self._pool = Pool(self._wq, connections, options.queue, options.expires_extra_ms)
        self._runner.ctx["redis"] = self._pool

    async def start(self) -> None:
        """The first round comes before any job, or a burst could end without it."""
        if self._options.cron_jobs:
            await self._repeat(self._fire_due_jobs, _CRON_SECONDS)
        if self._records_health:
            await self._repeat(self._record_health, self._health_seconds)

    async def stop(self) -> None:
        for duty in self._duties:
            duty.cancel()
        if self._records_health:
            await self._pool.delete(self._health_key)

    async def close(self) -> None:
        await self._pool.connection_pool.disconnect()

    async def _repeat(self, duty: Callable[[], Awaitable[None]], interval: float) -> None:
        has_failed = False

        async def round_and_pause() -> float:
            nonlocal has_failed
            try:
                await duty()
            except Exception as error:
                if not has_failed:
                    logger.warning("arq's upkeep failed, and will be tried again: %s", error)
                has_failed = True
                return _PAUSE_AFTER_ERROR
            has_failed = False
            return interval

        async def go_on(pause: float) -> None:
            while True:
                await asyncio.sleep(pause)
                pause = await round_and_pause()

        self._duties.append(asyncio.create_task(go_on(await round_and_pause())))

    async def _fire_due_jobs(self) -> None:
        now = datetime.now(self._zone)
        for job in self._options.cron_jobs or ():
            if job.next_run is None and not job.run_at_startup:
                job.calculate_next(now)
            elif (due := job.next_run or now) <= now:
                await self._fire(job, due)
                job.calculate_next(due)

    async def _fire(self, job: CronJob, due: datetime) -> None:
        if job.job_id:
            await self._fire_under_id(job.name, job.job_id)
        elif not job.unique:
            await self._pool.enqueue_job(job.name)
        else:
            # Every worker sends this same task, so Redis takes the others for resends.
            task_id = task_id_for(f"{job.name}:{epoch_ms(due)}")
            with suppress(Conflict):
                await self._wq.aenqueue(job.name, id=task_id, queue=queue_for(self._options.queue))

    async def _fire_under_id(self, name: str, job_id: str) -> None:
        """Every worker does this at once, and the job may end meanwhile."""
        job = Job(job_id, self._pool)
        if (last := await job.info()) is None:
            await asyncio.sleep(_REPLACING_SECONDS)
            last = await job.info()
        if last is None:
            await self._pool.enqueue_first(name, job_id)
        elif isinstance(last, JobResult):
            rested_at = last.finish_time + CRON_REST
            await self._pool.enqueue_job(name, _job_id=job_id, _defer_until=rested_at)

    async def _record_health(self) -> None:
        """For `arq --check`."""
        stats = await asyncio.to_thread(self._wq.admin.queue_stats, with_ages=False)
        own = [each for each in stats if each.name == queue_for(self._options.queue).lower()]
        queued = sum(each.pending + each.scheduled + each.retry + each.active for each in own)
        counts = " ".join(
            f"j_{name}={self._runner.counts[name]}"
            for name in ("complete", "failed", "retried", "ongoing")
        )
        text = f"{datetime.now():%b-%d %H:%M:%S} {counts} queued={queued}"
        await self._pool.set(self._health_key, text, px=round((self._health_seconds + 1) * 1000))
