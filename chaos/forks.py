"""`python -m chaos.forks`: enqueues from children that ran no fork hook, as under uWSGI.

It prints the id of each task that was accepted.
"""

import ctypes
import os

from workqueue import WorkQueue

CHILDREN = 4
TASKS_EACH = 50


def main() -> None:
    wq = WorkQueue()
    wq.admin.ping()  # so that the children inherit a connection
    for _ in range(CHILDREN):
        if ctypes.PyDLL(None).fork() == 0:
            for _ in range(TASKS_EACH):
                os.write(1, f"{wq.enqueue('sync').id}\n".encode())
            os._exit(0)
    for _ in range(CHILDREN):
        os.wait()


if __name__ == "__main__":
    main()
