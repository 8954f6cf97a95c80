"""Reading what the handlers and hooks in tests/python/apps have written down."""

from tests.support.waiting import eventually


def details(project, handle, event):
    """The detail of each such event for the task, so far."""
    start = f"{handle.id} {event} "
    return [line.removeprefix(start) for line in project.lines("events") if line.startswith(start)]


def wait_for(project, handle, event):
    return eventually(lambda: details(project, handle, event), 30, explain=project.outputs)[0]
