from django.apps import AppConfig


class WorkQueueConfig(AppConfig):
    name = "workqueue.contrib.django"
    label = "workqueue"
    verbose_name = "WorkQueue"
