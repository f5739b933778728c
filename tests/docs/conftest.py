import gc

import pytest


@pytest.fixture(autouse=True)
def rare_collections():
    """Keeps the garbage collector from scanning torch's many objects, which is slow."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    gc.freeze()
    yield
    gc.unfreeze()
    gc.set_threshold(*before)
