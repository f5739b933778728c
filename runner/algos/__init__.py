"""The algorithms. Start reading at ppo.py, pqn.py, dqn.py, sac.py, td3.py or fqi.py.

The code below only keeps the imports of earlier releases working.
"""

import sys
from functools import partial
from types import ModuleType

from runner import errors
from runner.algos import dqn, noise, ppo, sac, target_network
from runner.backends import steps


def _find_moved_name(algorithm: ModuleType, name: str) -> object:
    """Serves imports such as `from runner.algos.ppo import Rollout`."""
    own = (sys.modules[algorithm.__name__ + suffix] for suffix in ("_config", "_wiring"))
    for module in (*own, steps, errors):
        if name in vars(module):
            return vars(module)[name]
    raise AttributeError(name)


sys.modules[f"{__name__}.copies"] = target_network
sys.modules[f"{__name__}.noisy"] = noise
for _algorithm in (ppo, dqn, sac):
    vars(_algorithm)["__getattr__"] = partial(_find_moved_name, _algorithm)
