from typing import Any
from urllib.parse import urlsplit

from bench.adapters import POSTGRES_URL, REDIS_URL, SCENARIO

_APPS, _BACKEND = {
    "django_workqueue": (["workqueue.contrib.django"], "workqueue.contrib.django.Backend"),
    "django_db": (["django_tasks_db"], "django_tasks_db.DatabaseBackend"),
    "django_rq": (["django_rq", "django_tasks_rq"], "django_tasks_rq.RQBackend"),
}[SCENARIO.adapter]

SECRET_KEY = "bench"
INSTALLED_APPS = [*_APPS, "bench.adapters.django_site"]
TASKS = {"default": {"BACKEND": _BACKEND}}
RQ_QUEUES = {"default": {"URL": REDIS_URL}}

# A real project has a database, whose connections a backend may look after.
DATABASES: dict[str, Any] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
if POSTGRES_URL:
    _address = urlsplit(POSTGRES_URL)
    DATABASES["default"] = {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": _address.hostname,
        "PORT": _address.port,
        "USER": _address.username,
        "NAME": _address.path.lstrip("/"),
        "CONN_MAX_AGE": None,
    }
