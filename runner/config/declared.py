"""A key's type, read from the source of its dataclass: importing that would wait for torch.

It only brings an error forward. What it cannot read is left to the schema, which checks all keys.
"""

import ast
import functools
import operator
import typing
from pathlib import Path
from typing import Any

from runner import ranges

_PACKAGE = Path(ranges.__file__).parent
_ROOT, _SCALING = (
    ("runner.training.run_config", "RunConfig"),
    ("runner.policies.scaling", "ScalingConfig"),
)
_NAMES: dict[str, Any] = {kind.__name__: kind for kind in (int, float, bool, str, tuple)}
_NAMES |= {"Annotated": typing.Annotated, "Literal": typing.Literal} | vars(ranges)
_OPERATORS = {ast.BitOr: operator.or_, ast.Pow: operator.pow, ast.Sub: operator.sub}

Found = tuple[str, ast.AST]  # a node, and the module that it stands in


def declared_type(key: str, targets: dict[str, str]) -> Any | None:
    """`targets` has the `_target_` of each group that has one."""
    group, _, rest = key.partition(".")
    try:
        if key.startswith("policy.scaling."):
            found, key = _named(*_SCALING), rest.partition(".")[2]
        elif group in targets:
            module, _, name = targets[group].rpartition(".")
            found, key = _member(_named(module, name), "Config"), rest
        else:
            found = _named(*_ROOT)
        for name in key.split("."):
            found = _member(found, name)
        return _value(*found)
    except LookupError:
        return None


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    package, *path = module.split(".")
    file = _PACKAGE.joinpath(*path).with_suffix(".py")
    if package != "runner" or not all(map(str.isidentifier, path)) or not file.is_file():
        raise LookupError(module)
    return ast.parse(file.read_bytes()).body


def _defined(body: list[ast.stmt], name: str) -> ast.AST | None:
    """A class, a field's type, an alias's value, or the import of one."""
    for node in body:
        match node:
            case ast.ClassDef() if node.name == name:
                return node
            case ast.ImportFrom() if any(alias.name == name for alias in node.names):
                return node
            case ast.AnnAssign(target=ast.Name(id=found)) if found == name:
                return node.annotation
            case ast.Assign(targets=[ast.Name(id=found)]) if found == name:
                return node.value
    return None


def _named(module: str, name: str) -> Found:
    node = _defined(_statements(module), name)
    if node is None:
        raise LookupError(name)
    return _named(str(node.module), name) if isinstance(node, ast.ImportFrom) else (module, node)


def _member(owner: Found, name: str) -> Found:
    module, node = owner
    if isinstance(node, ast.Name):
        return _member(_named(module, node.id), name)
    if isinstance(node, ast.ClassDef):
        if (own := _defined(node.body, name)) is not None:
            return module, own
        if len(node.bases) == 1:
            return _member((module, node.bases[0]), name)
    raise LookupError(name)


def _value(module: str, node: ast.AST) -> Any:
    read = functools.partial(_value, module)
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return _NAMES[node.id] if node.id in _NAMES else _value(*_named(module, node.id))
        case ast.Tuple():
            return tuple(map(read, node.elts))
        case ast.Subscript():
            return read(node.value)[read(node.slice)]
        case ast.UnaryOp(op=ast.USub()):
            return -read(node.operand)
        case ast.BinOp():
            return _OPERATORS[type(node.op)](read(node.left), read(node.right))
        case ast.Call(func=ast.Name(id="Range")):
            keywords = {str(each.arg): read(each.value) for each in node.keywords}
            return ranges.Range(*map(read, node.args), **keywords)
    raise LookupError(node)
