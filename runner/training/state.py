"""All the live tensors of a run, on all its ranks, into one checkpoint and out of it again.

The leader alone touches the file, so ranks need not share a file system. The others' tensors travel
a piece at a time.
"""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor

from runner.algos.algorithm import joined
from runner.devices.group import Group
from runner.errors import InputError
from runner.storage import tensor_file
from runner.storage.checkpoint import POLICY, Checkpoint
from runner.storage.tensor_file import Entry, bytes_of, fill, in_file_order, pieces, room_for
from runner.training.build_parts import Parts

Tensors = dict[str, Tensor]


def learning_state(parts: Parts) -> Tensors:
    """One rank's. "random" is a copy of torch's generator, which a network with dropout uses."""
    return joined(algo=parts.algo.state()) | {"random": torch.get_rng_state()}


def playing_state(parts: Parts) -> Tensors:
    """One rank's episodes under way, where they can be saved. The actors must have settled."""
    if (arrays := parts.envs.state()) is None:
        return {}
    actors = {f"actor{number}": actor.state() for number, actor in enumerate(parts.backend.actors)}
    return joined(env={name: torch.from_numpy(array) for name, array in arrays.items()}, **actors)


def _of_all_ranks(own: Tensors, group: Group) -> dict[str, tuple[int, Tensor]]:
    """By its name in the file: whose each tensor is, and this rank's tensor of that kind."""
    return {
        f"rank{rank}.{name}": (rank, tensor)
        for rank in range(group.ranks.count)
        for name, tensor in own.items()
    }


def save(path: Path, parts: Parts, metadata: Mapping[str, str]) -> str | None:
    """Every rank calls it. Returns why the file could not be written, if it could not."""
    group = parts.backend.group
    owned = _of_all_ranks(learning_state(parts) | playing_state(parts), group)
    owned |= {name: (0, t) for name, t in parts.policy.state_dict(prefix=POLICY).items()}
    tensors = in_file_order({name: tensor for name, (_, tensor) in owned.items()})

    def content() -> Iterator[tuple[str, Tensor]]:
        for name, tensor in tensors.items():
            owner = owned[name][0]
            for piece in pieces(tensor):
                if group.ranks.leads:
                    yield name, group.receive(room_for(piece), owner) if owner else bytes_of(piece)
                elif owner == group.ranks.index:
                    group.send(bytes_of(piece), 0)

    stream, problem = content(), None
    if group.ranks.leads:
        try:
            path.parent.mkdir(exist_ok=True)
            tensor_file.write(path, tensors, metadata, stream)
        except OSError as error:
            problem = error.strerror or str(error)
    for _ in stream:  # the others send here; after a failure, the leader must still receive
        pass
    return group.gather(problem)[0]


def misfit(checkpoint: Checkpoint, own: Tensors, group: Group) -> str | None:
    """The first of these tensors that the checkpoint cannot fill."""
    for name, (_, tensor) in _of_all_ranks(own, group).items():
        if (stored := checkpoint.entries.get(name)) != Entry.of(tensor):
            return f"{name} is {stored or 'missing'} there, and {Entry.of(tensor)} here"
    return None


def restore(checkpoint: Checkpoint, own: Tensors, group: Group) -> None:
    """Every rank calls it, with the tensors that are to be filled."""
    if problem := misfit(checkpoint, own, group):
        raise InputError(
            f"{checkpoint.path} does not fit this code: {problem}. "
            "To take the policy alone, start a run with init_from=RUN."
        )
    with tensor_file.opened(checkpoint.path) if group.ranks.leads else nullcontext() as file:
        for name, (owner, tensor) in _of_all_ranks(own, group).items():
            if file:
                for piece, data in zip(pieces(tensor), file.read(name, tensor), strict=True):
                    group.send(data, owner) if owner else fill(piece, data)
            elif owner == group.ranks.index:
                for piece in pieces(tensor):
                    fill(piece, group.receive(room_for(piece), 0))
