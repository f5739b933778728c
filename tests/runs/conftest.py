import signal

import pytest

from tests.processes import heed_ctrl_c


@pytest.fixture(autouse=True)
def ctrl_c_works():
    before = signal.getsignal(signal.SIGINT)
    heed_ctrl_c()
    yield
    signal.signal(signal.SIGINT, before)
