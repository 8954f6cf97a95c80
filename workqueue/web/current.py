"""What was mounted on a Flask app, and which mount this request is for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flask

from workqueue.admin import Admin
from workqueue.client.app import WorkQueue

# Where a Flask app keeps its mounts, and a request its own.
KEY = "workqueue"


@dataclass(eq=False)
class Mount:
    """`name` is its blueprint's."""

    wq: WorkQueue
    name: str
    prefix: str = ""
    own_token: str | None = None
    authorize: Callable[[], object] | None = None

    @property
    def token(self) -> str | None:
        setting = self.wq.settings.api_token
        return self.own_token or (setting.get_secret_value() if setting else None)

    @property
    def has_login(self) -> bool:
        return self.token is not None and self.authorize is None

    @property
    def root(self) -> str:
        """What a browser puts before our paths."""
        return flask.request.script_root + self.prefix


def mounts_of(app: flask.Flask) -> list[Mount]:
    mounts: list[Mount] = app.extensions.setdefault(KEY, [])
    return mounts


def mounted() -> Mount:
    mount: Mount = flask.request.environ[KEY]
    return mount


def admin() -> Admin:
    return mounted().wq.admin


def url_for(endpoint: str, **values: Any) -> str:
    return flask.url_for(f"{mounted().name}.{endpoint}", **values)
