import gc
import itertools
import os
import signal

import pytest
from hypothesis import settings

import runner
from runner.extension import native
from tests.processes import heed_ctrl_c

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.register_profile("few", settings.get_profile("seeded"), max_examples=8)  # for sanitizers
settings.load_profile("seeded")

# No test may reach W&B's service, whatever the developer's own settings are.
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_BASE_URL="http://127.0.0.1:9")
# Nor a cloud's metadata address, which the client's survey of the machine may ask.
os.environ.update(WANDB_X_DISABLE_STATS="true", WANDB_X_DISABLE_MACHINE_INFO="true")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The processes of one test run share a cache, so that each env is compiled once."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["RUNNER_CACHE"] = str(base / "cache")


@pytest.fixture(autouse=True)
def rare_collections():
    """Keeps the garbage collector from scanning torch's many objects, which is slow."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    gc.freeze()
    yield
    gc.unfreeze()
    gc.set_threshold(*before)


@pytest.fixture(autouse=True)
def ctrl_c_works():
    before = signal.getsignal(signal.SIGINT)
    heed_ctrl_c()
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session", params=native.instruction_sets())
def instruction_set(request):
    return request.param


@pytest.fixture(params=["torch", "fused"])
def backend(request):
    return request.param


@pytest.fixture
def train(tmp_path):
    """`runner.train` on the probe env and one core, quietly, into a new folder."""
    numbers = itertools.count()

    def run(*overrides, **keywords):
        folder = tmp_path / f"run{next(numbers)}"
        fixed = (
            "device=cpu",
            "threads=1",
            "log.console=quiet",
            "log.curve=false",
            f"hydra.run.dir={folder}",
        )
        probe = [] if "env" in keywords else ["env=probe"]
        return runner.train(*probe, *fixed, *overrides, **keywords)

    return run
