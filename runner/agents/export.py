"""Exports a saved agent for use without runner. See docs/agents.md."""

import os
import re
from pathlib import Path

from runner.errors import InputError, unknown

_SUFFIXES = {"onnx": ".onnx", "torch": ".pt2", "c": ".c"}


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,
    name: str | None = None,
    role: str | None = None,
    force: bool = False,
    allow_import: bool = False,
) -> Path:
    """Writes a saved agent's greedy policy, as `python -m runner export` does. Returns the file.

    `format` is onnx, torch or c, and defaults to the suffix of `out`. `name` prefixes the C names.
    `role` chooses the policy, if the run has one for each role.
    """
    from runner.agents.formats import c_file, programs
    from runner.agents.formats.greedy import require_finite
    from runner.agents.loading import load_agent
    from runner.devices.compute import torch_defaults
    from runner.storage.output_file import destination

    if format is not None and (format := str(format).lower()) not in _SUFFIXES:
        raise unknown("format", format, _SUFFIXES)
    agent = load_agent(Path(run), None, allow_import)
    if role is None and agent.roles:
        raise InputError(
            f"the run has a policy for each role. Give role= {' or '.join(agent.roles)}."
        )
    if role is not None and role not in agent.roles:
        raise unknown("role", role, agent.roles, None if agent.roles else "The run has no roles.")
    policy = (agent if role is None else agent.roles[role]).policy
    # The env chose the role's name, so only its letters and digits go into a path.
    ending = "" if role is None else "_" + re.sub(r"\W", "_", role)
    suffixes = [_SUFFIXES[format]] if format else [*_SUFFIXES.values()]
    target = destination(Path(run), out, "policy", suffixes, force, ending)
    if name is not None and target.suffix != ".c":
        raise InputError("--name is for the names in a C file. Add --format c, or leave it out.")
    target.require_extra()
    require_finite(policy)
    with torch_defaults():
        if target.suffix == ".c":
            content = c_file.source(policy, "policy" if name is None else name).encode("ascii")
        else:
            content = (programs.onnx if target.suffix == ".onnx" else programs.archive)(policy)
    with target.writing() as path:
        path.write_bytes(content)
    return target.path
