"""Steps for tests to send to Ray. Each worker imports this module, so it stays clear of torch."""

import os
import signal

from explorer.errors import ExplorerError
from tests.waiting import until


def die_once(marker, compute, run):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return compute(run)


def note_the_worker(folder, run):
    """Ends only once two workers are here together."""
    (folder / f"worker-{os.getpid()}").touch()
    until(lambda: len(list(folder.glob("worker-*"))) >= 2, pause=0.1)
    return {}


def refuse(run):
    raise ExplorerError("Not today.")
