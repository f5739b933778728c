import signal

import pytest


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell ignores it in a job that it starts in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
