"""Waiting for something that another process does in its own time."""

import time


def eventually(check, *, seconds=60, ignoring=()):
    """Call `check` until it returns something true, and return that.

    An AssertionError, or an exception of a class in `ignoring`, counts as "not yet". The deadline
    only ends a test that would hang: it says nothing about speed.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
            last_error = None
        except (AssertionError, *ignoring) as error:
            last_error = error
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not so after {seconds} s: {check}") from last_error
        time.sleep(0.05)
