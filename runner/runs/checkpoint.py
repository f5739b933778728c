"""Checkpoints: one safetensors file, whose metadata holds the config that the tensors belong to."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from runner.errors import InputError
from runner.policies.policy import Policy
from runner.runs.folder import CHECKPOINTS, FORMAT_VERSION, write_whole

_FORMAT = "runner"
_POLICY = "policy."


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tree: dict[str, Any]  # the run's config
    spaces: str  # as JSON, so that loading needs no env
    tensors: dict[str, Tensor]

    def restore(self, policy: nn.Module) -> None:
        state = {
            k.removeprefix(_POLICY): v for k, v in self.tensors.items() if k.startswith(_POLICY)
        }
        try:
            policy.load_state_dict(state)
        except RuntimeError:
            raise self.misfit() from None

    def misfit(self) -> InputError:
        return InputError(f"the weights in {self.path} do not fit this policy and env.")


def weights_sha256(policy: nn.Module) -> str:
    """Of the policy's parameters and scaling."""
    digest = hashlib.sha256()
    for name, tensor in sorted(policy.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def save(
    folder: Path, step: int, tree: Mapping[str, Any], policy: Policy, algo: Mapping[str, Tensor]
) -> None:
    state = policy.state_dict(prefix=_POLICY) | {f"algo.{name}": t for name, t in algo.items()}
    # Copies, because safetensors refuses views of one flat buffer.
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }
    metadata = {
        "format": _FORMAT,
        "format_version": str(FORMAT_VERSION),
        "step": str(step),
        "config": json.dumps(tree),
        "spaces": json.dumps(asdict(policy.spaces)),
    }
    (folder / CHECKPOINTS).mkdir(exist_ok=True)
    path = folder / CHECKPOINTS / f"step_{step:016d}.safetensors"
    write_whole(path, safetensors.torch.save(tensors, metadata))


def read(run: Path) -> Checkpoint:
    """A run folder's newest checkpoint, or the file that `run` names."""
    run = run.expanduser()
    folder = run if run.name == CHECKPOINTS else run / CHECKPOINTS
    path = run if run.is_file() else max(folder.glob("step_*.safetensors"), default=None)
    if path is None:
        problem = "has no checkpoint" if run.exists() else "does not exist"
        raise InputError(f"{run} {problem}. Give the folder that a run printed when it ended.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT:
                raise InputError(f"{path} is not a checkpoint of runner.")
            if (version := int(metadata["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this runner reads up to "
                    f"{FORMAT_VERSION}. Upgrade runner."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
            return Checkpoint(
                path, dict(json.loads(metadata["config"])), metadata["spaces"], tensors
            )
    except InputError:
        raise
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no checkpoint ({error}).") from None
