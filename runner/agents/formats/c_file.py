"""Exports a policy as one C99 file. The only user text in it is names that were validated."""

import math
import re
import textwrap

import torch

from runner import __version__
from runner.agents.formats.c_code import Code
from runner.agents.formats.greedy import Greedy, action_leaves, observation_ports
from runner.engine.cells import LINE
from runner.engine.computation import Computation
from runner.engine.executable import Executable
from runner.engine.recording import Tensors
from runner.engine.refusal import UnsupportedError
from runner.engine.traced import Traced
from runner.envs.actions import Actions
from runner.envs.leaves import Leaf
from runner.errors import InputError
from runner.extension import native
from runner.policies.policy import Policy

_TYPES = {torch.float32: "float", torch.uint8: "unsigned char", torch.int64: "int"}
_MAX_STACK_BYTES = 128_000  # a thread's whole stack is 512 kB on macOS

_FILE = """\
/* A trained policy's greedy actions, written by runner {version}. C99; link with -lm.
 *
 * Call $act once a step, with arrays in C order:
{table}
 *
 * {memory}
 * For the declarations alone, define {NAME}_DECLARATIONS_ONLY and include this file.
 */

{sizes}

#ifdef __cplusplus
extern "C"
#endif
{signature};

#ifndef {NAME}_DECLARATIONS_ONLY
#include <math.h>

{definitions}
{signature} {{
{body}
}}
#endif
"""


def source(policy: Policy, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,31}", name, re.ASCII):
        raise InputError(f"the name {name!r} must be 1 to 32 letters, digits or _, a letter first.")
    space, ports = policy.spaces.actions, observation_ports(policy.spaces.observations)
    try:
        code, floats = _code(Greedy(policy).eval())
    except UnsupportedError as reason:
        raise InputError(
            f"{type(policy.network).__name__} cannot be written as C, because {reason}. "
            "Try --format onnx or --format torch."
        ) from None

    # Each argument's type, name, shape and meaning.
    arguments = [(f"const {_TYPES[p.dtype]}", p.name, p.shape, "as the env has it") for p in ports]
    if space.masked:
        arguments.append(("const unsigned char", "mask", (space.mask_size,), "not 0 where legal"))
    if policy.state_size:
        meaning = "the policy's memory: zero it before each episode"
        arguments.append(("float", "state", (policy.state_size,), meaning))
    for output, leaf in action_leaves(space).items():
        meaning = "the result, as the env takes it"
        arguments.append((_action_type(space, leaf), output, leaf.shape, meaning))

    upper, scratch = name.upper(), 4 * floats
    static = scratch > _MAX_STACK_BYTES
    # Keys that differ in case alone must not get one macro.
    names = [argument[1] for argument in arguments]
    labels = [x.upper() if [*map(str.upper, names)].count(x.upper()) == 1 else x for x in names]
    parameters = ", ".join(f"{kind}\0*{argument}" for kind, argument, _, _ in arguments)
    signature = textwrap.fill(f"void $act({parameters})", 96, subsequent_indent="    ")
    declaration = f"{'static ' * static}float x[{floats}];"
    # A cast to void keeps the compiler from warning of an argument that the network ignores.
    unused = [f"(void){x};" for x in names if not any(f"{x}[" in line for line in code.statements)]
    body = [declaration, *unused, *code.statements]
    return _FILE.format(
        version=__version__,
        NAME=upper,
        table="\n".join(
            f" *   {argument + ''.join(f'[{n}]' for n in shape or (1,)):<30} {meaning}"
            for _, argument, shape, meaning in arguments
        ),
        memory=f"It works in {scratch:,} bytes of "
        + ("static memory, so call it from one thread at a time." if static else "the stack."),
        sizes="\n".join(
            f"#define {upper}_{label}_SIZE {math.prod(shape)}"
            for label, (_, _, shape, _) in zip(labels, arguments, strict=True)
        ),
        signature=signature.replace("\0", " "),
        definitions=code.definitions(),
        body=textwrap.indent("\n".join(body), "  "),
    ).replace("$", f"{name}_")


def _action_type(space: Actions, leaf: Leaf) -> str:
    if leaf.kind != "rounded":
        return "int" if leaf.kind == "discrete" else "float"
    controls = space.controls_of(leaf)
    fits = min(space.low[controls]) >= -(2**31) and max(space.high[controls]) < 2**31
    return "int" if fits else "long long"


def _code(greedy: Greedy) -> tuple[Code, int]:
    """Compiles the policy as the engine would. Returns its C code and its scratch size."""

    @torch.no_grad()
    def act(inputs: Tensors) -> Tensors:
        results = greedy(*inputs.values())
        return dict(zip(greedy.outputs, results if greedy.outputs[1:] else [results], strict=True))

    inputs = {port.name: torch.zeros(1, *port.shape, dtype=port.dtype) for port in greedy.inputs}
    computation = Computation(act, inputs, greedy.outputs, [greedy], 0, independent_rows=True)
    engine = native.Engine(native.instruction_sets()[0], native.Pool(1))
    executable: Executable = Traced(computation, engine, lambda made: made).kernel(1)

    space = greedy.policy.spaces.actions
    actions = [(name, _action_type(space, leaf)) for name, leaf in action_leaves(space).items()]
    columns = [*((name, "float") for name in inputs), *actions, ("state", "float")]
    uniform = native.uniform_memory(engine, executable.native, executable.columns({}))
    code = Code(uniform, dict(enumerate(columns)))
    for instruction in executable.plan.passes[0].sweeps[0].body:
        code.add(instruction)
    return code, executable.plan.slots // LINE
