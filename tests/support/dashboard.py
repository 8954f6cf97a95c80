import html
import re

from workqueue import WorkQueue
from workqueue.runner.starter import flask_app


def dashboard_client(redis_url, **settings):
    """A producer in this process. Its client keeps cookies, as a browser does."""
    return flask_app("producer", WorkQueue(redis_url, **settings), None).test_client()


def words(reply):
    """What a reader sees of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())


def link(reply, label):
    found = re.search(rf'href="([^"]*)"[^>]*>{label}</a>', reply.text)
    return found and html.unescape(found[1])


def hidden_fields(reply):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', reply.text)
    return {name: html.unescape(value) for name, value in found}


def listed_ids(reply):
    return re.findall(r'<tr id="task-([^"]+)"', reply.text)
