from django.tasks import task

from bench.trial import handlers
from bench.trial.payloads import Data


@task
def job(data: Data) -> None:
    handlers.run(data)
