"""A policy as one C99 file. Of the user's text, only checked names go into it."""

import math
import re
import textwrap

import torch

from runner import __version__
from runner.envs.actions import Actions
from runner.errors import InputError
from runner.exports.c_code import Array, Code, literal
from runner.exports.c_layers import emit, unknown_layer
from runner.exports.greedy import Port, observation_ports, one_hot_codes
from runner.policies.choices import ActionValues
from runner.policies.policy import Policy
from runner.policies.stack import Stack

_TYPES = {torch.float32: "float", torch.uint8: "unsigned char", torch.int64: "int"}
_MOST_STACK_BYTES = 128_000  # a thread's whole stack is 512 kB on macOS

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
{routines}
{tables}
{signature} {{
{body}
}}
#endif
"""


def source(policy: Policy, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,31}", name, re.ASCII):
        raise InputError(
            f"the name {name!r} must be up to 32 letters, digits and _, a letter first."
        )
    network, space, code = policy.network, policy.spaces.actions, Code()
    if not isinstance(network, Stack) or type(network).forward is not Stack.forward:
        raise unknown_layer(network)
    ports = observation_ports(policy.spaces.observations)
    _choose(code, space, emit(code, network.layers, _scaled(code, policy, ports), space.outputs))

    # Each argument's type, name, shape and meaning.
    arguments = [(f"const {_TYPES[p.dtype]}", p.name, p.shape, "as the env has it") for p in ports]
    if space.masked:
        arguments.append(("const unsigned char", "mask", (space.mask_size,), "not 0 where legal"))
    if code.state_size:
        meaning = "the policy's memory: zero it before each episode"
        arguments.append(("float", "state", (code.state_size,), meaning))
    kind = "int" if space.choices else "float"
    arguments.append((kind, "action", space.shape, "the result, as the env takes it"))

    upper, scratch = name.upper(), 4 * sum(array.size for array in code.scratch)
    static = scratch > _MOST_STACK_BYTES
    # Keys that differ in case alone must not get one macro.
    labels = [argument[1] for argument in arguments]
    labels = [x.upper() if [*map(str.upper, labels)].count(x.upper()) == 1 else x for x in labels]
    parameters = ", ".join(f"{kind}\0*{argument}" for kind, argument, _, _ in arguments)
    signature = textwrap.fill(f"void $act({parameters})", 96, subsequent_indent="    ")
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
        routines=code.routines(),
        tables="\n".join(code.tables),
        body=code.body("static " * static),
    ).replace("$", f"{name}_")


def _scaled(code: Code, policy: Policy, ports: list[Port]) -> Array:
    seen, scaling = policy.spaces.observations, policy.scaling
    row = code.floats(seen.size)
    for field, part, port in zip(seen.fields, seen.slices, ports, strict=True):
        value = f"(float){port.name}[i]"
        if field.kind == "one_hot":
            elements, codes = (code.table(numbers).at("i") for numbers in one_hot_codes(field))
            value = f"{port.name}[{elements}] == {codes} ? 1.0f : 0.0f"
        code.fill(row.part(part.start, field.size), value)
    offset, scale = (code.table(values).at("i") for values in (scaling.offset, scaling.scale))
    code.fill(row, f"({row.at('i')} - {offset}) * {scale}")
    if scaling.limited:
        limit = literal(scaling.limit.item())
        code.fill(row, f"fminf(fmaxf({row.at('i')}, -{limit}), {limit})")
    return row


def _choose(code: Code, space: Actions, outputs: Array) -> None:
    """As `likeliest`, and then into the env's units."""
    readout, atoms = space.readout, space.readout.atoms
    if not space.choices:
        mean = outputs.part(space.parts, space.parts).at("i")
        mean = f"tanhf({mean})" if readout.kind == "squashed" else mean
        low, high, centre, radius = (code.table(row).at("i") for row in space.inner_bounds())
        inside = f"fminf(fmaxf({centre} + {radius} * {mean}, {low}), {high})"
        code.fill(Array("action", space.parts), inside)
        return
    if atoms > 1:
        support = code.table(ActionValues(space, torch.zeros(1, space.outputs)).support)
    start = 0
    for part, count in enumerate(space.choices):
        scores = outputs.part(start * atoms, count * atoms)
        if readout.duelling:
            code.call("duel", scores, outputs.part(space.outputs - atoms, atoms), count, atoms)
        if atoms > 1:
            logits, scores = scores, code.floats(count)
            code.call("expect", scores, logits, support, count, atoms)
        legal = Array("mask", count, start) if space.masked else 0
        first = f" + {space.firsts[part]}" if any(space.firsts) else ""
        code.statements.append(f"action[{part}] = $best({scores}, {legal}, {count}){first};")
        start += count
