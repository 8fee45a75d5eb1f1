"""The threads that are running Python code, whether or not `threading` knows of them."""

import sys
import time


def running():
    return set(sys._current_frames())


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
