import json
import os

SECRET_KEY = "for tests"
INSTALLED_APPS = ["workqueue.contrib.django", "shop"]
ROOT_URLCONF = "proj.urls"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
SQLITE = {"ENGINE": "django.db.backends.sqlite3"}
DATABASES = {"default": SQLITE | {"NAME": "db"}, "other": SQLITE | {"NAME": "other"}}
TASKS = {"default": {"BACKEND": "workqueue.contrib.django.Backend", "QUEUES": ["default", "Mail"]}}
WORKQUEUE = {"child_processes": 1}

globals().update(json.loads(os.environ.get("MORE_SETTINGS", "{}")))
