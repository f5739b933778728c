"""Whether a function is still the one that its kernel was written from.

Comparing results on a sample would miss a small edit, or one that only some inputs reach.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from typing import Any

from runner.backends.fused.network import NoTwinError

# After changing one of these functions, change its kernel to match, and then the digest here.
# tests/backends/test_verify.py prints the new one.
DIGESTS = {
    "gae": "50c4dd5311f8",
    "ppo_loss": "d86a3a5cadc8",
    "moments": "370291d52eba",
    "standardise": "c5ec870d2f56",
    "Scaling.forward": "ed84914f74c9",
    "Policy.forward": "d95f5c41daea",
    "Categorical.__init__": "8d69a427c877",
    "Categorical.sample": "c501c1d613ec",
    "Categorical.likeliest": "5d2390e7fdf2",
    "Categorical._in_range": "e3c3a354c87d",
    "Categorical.log_prob": "41f85312eb26",
    "Categorical.entropy": "adcf1d1c7193",
    "Optimiser.step": "91d4ac863631",
    "orthogonalise": "1394dd603e4d",
}


def digest(function: Callable[..., Any]) -> str | None:
    """Of the source, without comments, docstrings and layout."""
    try:
        source = inspect.getsource(function.__code__)  # of the code, so that a wrapper counts
    except (AttributeError, OSError):
        return None
    bare = re.sub(r'(?s)""".*?"""|#[^\n]*|\s', "", source)
    return hashlib.sha256(bare.encode()).hexdigest()[:12]


def require_unedited(*functions: Callable[..., Any]) -> None:
    for function in functions:
        name = getattr(function, "__qualname__", type(function).__name__)
        if name not in DIGESTS or digest(function) != DIGESTS[name]:
            raise NoTwinError(f"{name} is not the Python that its kernel was written from")
