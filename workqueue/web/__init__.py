"""Flask: the API, the dashboard and the guards, for the two scripts and for any other app."""

from workqueue.web.mounting import mount, mount_metrics
from workqueue.web.reading import read_task

__all__ = ["mount", "mount_metrics", "read_task"]
