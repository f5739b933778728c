"""Reads a plain torch state dict, and checks one against a policy."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from runner.errors import InputError, first_line

_NETWORK = "network."


def read_state_dict(path: Path) -> Mapping[str, Any] | None:
    """Returns None unless `torch.save` wrote the file, or it is a plain safetensors file."""
    if not path.is_file():
        return None
    if zipfile.is_zipfile(path):
        try:
            loaded: Mapping[str, Any] = torch.load(path, "cpu", weights_only=True)  # runs no code
        except (pickle.UnpicklingError, RuntimeError) as error:
            raise InputError(
                f"{path} does not hold a plain state dict ({first_line(error)}). Write it with "
                "torch.save(module.state_dict(), PATH)."
            ) from None
        return loaded
    try:
        with safe_open(path, "pt") as file:
            if (file.metadata() or {}).get("format") == "runner":
                return None
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError):
        return None  # reading it as a checkpoint will say what is wrong


def is_of_network(given: Mapping[str, Any]) -> bool:
    """A state dict is either that of a whole policy, or that of the network inside it."""
    return "scaling.offset" not in given


def fitted(policy: nn.Module, given: Mapping[str, Any]) -> dict[str, Tensor]:
    """Returns the policy's state dict with the given tensors, or names the first that differs."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"a state dict maps names to tensors, but this is a {type(given).__name__}"
        )
    whole, prefix = policy.state_dict(), _NETWORK if is_of_network(given) else ""
    needed = {name.removeprefix(prefix): t for name, t in whole.items() if name.startswith(prefix)}
    for name in needed | dict(given):
        there, here = (_described(tensors.get(name)) for tensors in (given, needed))
        if there != here:
            extra = next((other for other in given if other not in needed), None)
            hint = f", although it has {extra}" if name not in given and extra else ""
            raise InputError(f"{name} is {there} there{hint}, and {here} here")
    return whole | {prefix + name: given[name].detach().to(needed[name]) for name in needed}


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"of shape {[*value.shape]}"
    return "missing" if value is None else f"a {type(value).__name__}"
