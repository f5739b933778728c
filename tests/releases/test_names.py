"""The names, arguments and config keys of release b8868d1 are still taken."""

import ast
import inspect
import json
import pkgutil
from importlib import import_module
from itertools import zip_longest

import pytest

from runner.cli.main import main
from tests.releases.material import CODE, STORED, read_json

KEYS = read_json(STORED / "config_keys.json")


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_all_that_a_released_algorithm_imports_can_be_imported(algo):
    statements = ast.parse((CODE / f"released_{algo}.py").read_text()).body
    imports = [node for node in statements if isinstance(node, ast.ImportFrom)]
    names = [(node.module, alias.name) for node in imports for alias in node.names]
    assert [pair for pair in names if not hasattr(import_module(pair[0]), pair[1])] == []


def calls(parameters):
    """The positional and keyword arguments of calls that a released signature took."""
    released = inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    named = [p for p in released if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    for given in (named, [p for p in named if p.default is p.empty]):
        keywords = {p.name: p.name for p in given}
        yield [], keywords
        yield (
            [p.name for p in given if p.kind is p.POSITIONAL_OR_KEYWORD],
            {p.name: p.name for p in given if p.kind is p.KEYWORD_ONLY},
        )


def test_each_released_call_fits_todays_signature():
    refused = {}
    for name, parameters in read_json(STORED / "signatures.json").items():
        try:
            signature = inspect.signature(pkgutil.resolve_name(name))
            for positional, keywords in calls(parameters):
                bound = signature.bind(*positional, **keywords).arguments
                if moved := [key for key in positional if bound.get(key, key) != key]:
                    refused[name] = f"{moved} have moved"
        except (AttributeError, ImportError, TypeError) as error:
            refused[name] = str(error)
    assert refused == {}


def option_sets():
    """Each option of each group once, in as few configs as hold them all."""
    groups = [
        [name for name in KEYS if name.startswith(f"{g}=")] for g in ("env", "algo", "policy")
    ]
    return [" ".join(options).strip() for options in zip_longest(*groups, fillvalue="")]


@pytest.mark.parametrize("options", ["", *option_sets()])
def test_each_released_key_takes_its_released_default(options, capsys):
    values = {key: value for name in options.split() or [""] for key, value in KEYS[name].items()}
    words = [f"{key}={json.dumps(value)}" for key, value in values.items()]
    status = main(["--cfg", "job", "recipe=none", *options.split(), *words])
    assert status == 0, capsys.readouterr().err
