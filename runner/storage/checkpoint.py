"""Names, finds and reads checkpoints. Each is a safetensors file that holds its own config."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from runner import __version__
from runner.envs.batch import Spaces
from runner.errors import DamageError, InputError
from runner.notices import Notices
from runner.storage import run_folder, tensor_file
from runner.storage.run_folder import BEST, CHECKPOINTS, FORMAT_VERSION

POLICY = "policy."
_FORMAT = "runner"
_NAME = re.compile(r"step_(\d{16})\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """Holds the header and the policy. The rest, which may be large, stays in the file."""

    path: Path
    step: int
    runner_version: str
    tree: dict[str, Any]  # the run's config
    spaces: str  # as JSON, so that loading needs no env
    tensors: dict[str, Tensor]  # the policy's
    entries: dict[str, tensor_file.Entry]  # of all tensors
    training: dict[str, Any] | None  # the counters for a resume; None if it has only a policy
    score: dict[str, Any] | None  # of the best policy

    def restore(self, policy: nn.Module) -> None:
        try:
            policy.load_state_dict({k.removeprefix(POLICY): v for k, v in self.tensors.items()})
        except RuntimeError:
            raise self.mismatch_error() from None

    def mismatch_error(self) -> InputError:
        return InputError(f"the weights in {self.path} do not fit this policy and env.")


def policy_tensors(policy: nn.Module) -> dict[str, Tensor]:
    return policy.state_dict(prefix=POLICY)


def weights_sha256(policy: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(policy.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor_file.bytes_of(tensor).numpy().data)
    return digest.hexdigest()


def metadata(step: int, tree: Mapping[str, Any], spaces: Spaces, **more: object) -> dict[str, str]:
    as_json = {"config": tree, "spaces": asdict(spaces), **more}
    return {
        "format": _FORMAT,
        "format_version": str(FORMAT_VERSION),
        "runner_version": __version__,
        "step": str(step),
    } | {key: json.dumps(value) for key, value in as_json.items()}


def path_at(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"step_{step:016d}.safetensors"


def by_step(run: Path) -> dict[int, Path]:
    paths = sorted((run / CHECKPOINTS).glob("step_*"))
    return {int(match[1]): path for path in paths if (match := _NAME.fullmatch(path.name))}


def read_file(path: Path, check_all: bool = False) -> Checkpoint:
    """Verifies the checksums of the header and the policy, or with `check_all` of everything."""
    with tensor_file.opened(path) as file:
        found = file.metadata
        if found.get("format") != _FORMAT:
            raise DamageError(f"{path} is not a checkpoint of runner.")
        run_folder.require_readable_version(path, int(found["format_version"]))
        file.check_header()
        if check_all:
            file.check_tensors()
        training, score = (
            dict(json.loads(found[key])) if key in found else None for key in ("training", "score")
        )
        return Checkpoint(
            path=path,
            step=int(found["step"]),
            runner_version=found["runner_version"],
            tree=dict(json.loads(found["config"])),
            spaces=found["spaces"],
            tensors={name: file.tensor(name) for name in file.entries if name.startswith(POLICY)},
            entries=file.entries,
            training=training,
            score=score,
        )


def newest_first(
    run: Path, notice: Callable[[str], None], check_all: bool = False
) -> Iterator[Checkpoint]:
    """Skips damaged checkpoints with a note, but raises if the oldest is damaged."""
    paths = list(by_step(run).values())
    while paths:
        try:
            yield read_file(paths.pop(), check_all)
        except DamageError as damage:
            if not paths:
                raise
            notice(f"{damage} Falling back to {paths[-1].name}")


def read(run: Path, notice: Callable[[str], None] | None = None) -> Checkpoint:
    """Reads a run folder's newest undamaged checkpoint, or the file that `run` names."""
    run = run.expanduser()
    if run.is_file():
        return read_file(run)
    for found in newest_first(run_folder.containing(run), notice or Notices()):
        return found
    if run.name == BEST and run.parent.exists():
        raise InputError(f"{run} does not exist: the run has logged no return.")
    problem = "has no checkpoint" if run.exists() else "does not exist"
    raise InputError(f"{run} {problem}. Give the folder that a run printed when it ended.")
