"""Wait for another thread or process."""

import time


def until(condition, pause=0.02):
    for _ in range(3000):
        if condition():
            return
        time.sleep(pause)
    raise TimeoutError
