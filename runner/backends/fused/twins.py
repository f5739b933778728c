"""Whether a function is still the one that its kernel was written from.

Comparing results on a sample would miss a small edit, or one that only some inputs reach.
"""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from types import CodeType
from typing import Any

from runner.backends.fused.network import NoTwinError

# After changing one of these functions, change its kernel to match, and then the digest here.
# tests/backends/test_verify.py prints the new one.
DIGESTS = {
    "gae": "1f8eba08b605",
    "ppo_loss": "af74c4346503",
    "discounted_moments": "c66b014471e0",
    "prioritise": "b7102b215013",
    "moments": "88b144d30e96",
    "standardise": "c5ec870d2f56",
    "td_loss": "3e4d66601241",
    "project": "e5a0bdd6d058",
    "c51_loss": "682d74a784a6",
    "squashed_sample": "10620e1e3016",
    "critic_loss": "ee9afbd395d4",
    "actor_loss": "a8b8c2d32f32",
    "blend": "245adf9cff66",
    "perturb": "d11a409a9284",
    "by_deviations": "0369493736ae",
    "_factorised": "f23cd11bec31",
    "normals": "f973a58dec44",
    "uniforms": "98b4a68fea17",
    "advanced": "410b1101bba1",
    "Actions.for_env": "2450ee9db7a1",
    "Scaling.forward": "15e9797d5b33",
    "Policy.forward": "ed4e60eda337",
    "Policy.choice": "426e01a2ae92",
    "Estimator.forward": "353fec2c3444",
    "Stack.forward": "74dbfb36b944",
    "through": "bc62a8366557",
    "Memory.take": "44a40207b914",
    "Chain.forward": "8b5e2f162e00",
    "Branches.forward": "f1af4ec41d95",
    "Constants.forward": "36a00e662781",
    "MinGRU.forward": "d05087146a7f",
    "LSTM.forward": "3fc396edeb6c",
    "distribution": "3b1a765b3662",
    "normal_quantile": "b3bfbd2a3ed7",
    "Categorical.__init__": "944b0949f3c5",
    "Categorical.sample": "d77501fd46b9",
    "Categorical.likeliest": "1cfb7ca9f6b0",
    "Categorical._legal": "01bd21caf3b1",
    "Categorical.log_prob": "9bde3ea11ebd",
    "Categorical.entropy": "cd27aa66c50b",
    "Gaussian.__init__": "9ae2338139db",
    "Gaussian.sample": "dc5e7d656a65",
    "Gaussian.likeliest": "5e13de6e7335",
    "Gaussian.log_prob": "766da5af5d11",
    "Gaussian.entropy": "9c6f45e9a1a9",
    "ActionValues.__init__": "0bb7daaa234c",
    "ActionValues.values": "8dea1dd3ee2d",
    "ActionValues.likeliest": "eb0c9935edb9",
    "ActionValues.sample": "2df3a15fe777",
    "ActionValues.taken": "be1cf5dc2c24",
    "Squashed.__init__": "bc9d1dadca78",
    "Squashed.likeliest": "5524a7496208",
    "Squashed.sample": "b757f5638c8a",
    "Squashed.at": "4e8f43d97193",
    "Optimiser.step": "71922dd37587",
    "orthogonalise": "1394dd603e4d",
    "_one_minus_power": "db594dad0cb0",
}


def digest(function: Callable[..., Any]) -> str | None:
    """Of the source, without comments, docstrings and layout."""
    try:
        return _digest(function.__code__)  # of the code, so that a wrapper counts
    except (AttributeError, OSError):
        return None


@functools.cache  # finding the source takes longer than a short trial's whole self-check
def _digest(code: CodeType) -> str:
    bare = re.sub(r'(?s)""".*?"""|#[^\n]*|\s', "", inspect.getsource(code))
    return hashlib.sha256(bare.encode()).hexdigest()[:12]


def require_unedited(*functions: Callable[..., Any]) -> None:
    """And those of our plain functions that they call by name."""
    for function in functions:
        name = getattr(function, "__qualname__", type(function).__name__)
        if name not in DIGESTS or digest(function) != DIGESTS[name]:
            raise NoTwinError(f"{name} is not the Python that its kernel was written from")
        named = map(function.__globals__.get, function.__code__.co_names)
        require_unedited(
            *(f for f in named if inspect.isfunction(f) and f.__module__.startswith("runner."))
        )
