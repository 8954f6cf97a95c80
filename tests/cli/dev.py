import os
import re
import shlex
import signal

from tests.support.project import is_gone
from tests.support.servers import free_port
from tests.support.waiting import eventually

READY = "curl "


def free_ports():
    return {"PORT_PRODUCER": free_port(), "PORT_WORKER": free_port(), "WORKQUEUE_HTTP_PROCESSES": 1}


def post_the_suggested_task(dev):
    _, url, _, body = shlex.split(re.search(f"{READY}.*", dev.says(READY, timeout=90).output)[0])
    return dev.http.post(url, content=body)


def press_ctrl_c(program):
    """A terminal signals the whole process group. All that the program started must end."""
    family = program.descendants()
    os.killpg(program.pid, signal.SIGINT)
    assert program.exit_code() == 0, program.output
    eventually(lambda: all(map(is_gone, family)), explain=lambda: str(family))
    assert "Traceback" not in program.output
