"""django-tasks-db, on Postgres: a connection that stays open, a poll every 10 ms when idle, no
logging. Its worker runs one task at a time. Finished: `SUCCESSFUL` in its table.
"""

from django.core.management import call_command

from bench.adapters.django_site.adapter import DjangoAdapter
from bench.adapters.on_postgres import PostgresAdapter


class DjangoDbAdapter(DjangoAdapter, PostgresAdapter):
    worker_arguments = (
        *("django", "db_worker", "--interval", "0.01", "--no-startup-delay"),
        *("--verbosity", "0"),
    )

    async def connect(self) -> None:
        await super().connect()
        call_command("migrate", verbosity=0)

    def finished(self) -> int:
        return self.count("django_tasks_database_dbtaskresult WHERE status = 'SUCCESSFUL'")


ADAPTER = DjangoDbAdapter()
