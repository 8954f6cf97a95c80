import os
import pty
import subprocess
import sys
from contextlib import suppress


def run_in_terminal(project, *arguments, columns=80):
    """All that a `workqueue` command writes to a real terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "workqueue", *arguments],
        cwd=project.folder,
        env=project.environment(TERM="xterm", COLUMNS=columns),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
        os.close(ours)
    assert process.returncode == 0, output
    return output.decode()
