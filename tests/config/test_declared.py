from dataclasses import fields, is_dataclass
from typing import get_type_hints

import pytest

from runner.config.declared import declared_type
from runner.config.recipes import compose_tree
from runner.config.schema import check_run
from runner.notices import unsaid
from runner.training.component import Part


def imported_types(config, prefix=""):
    """Of every key but the env's, by Python's own reading of the dataclasses."""
    if isinstance(config, Part):
        yield from imported_types(config.config, prefix)
        if hasattr(config, "scaling"):
            yield from imported_types(config.scaling, f"{prefix}scaling.")
        return
    hints = get_type_hints(type(config), include_extras=True)
    for name in {field.name for field in fields(config)} - {"env"}:
        if is_dataclass(value := getattr(config, name)):
            yield from imported_types(value, f"{prefix}{name}.")
        else:
            yield prefix + name, hints[name]


@pytest.mark.parametrize(
    "words", ["algo=ppo policy=lstm", "algo=rainbow policy=cnn", "algo=sac", "policy=mingru"]
)
def test_the_source_gives_each_key_the_type_that_an_import_does(words):
    tree = compose_tree([*words.split(), "recipe=none"])
    targets = {group: tree[group]["_target_"] for group in ("algo", "policy")}
    expected = dict(imported_types(check_run(tree, unsaid).config))
    assert len(expected) > 50
    assert {key: declared_type(key, targets) for key in expected} == expected


@pytest.mark.parametrize(
    ("key", "target"),
    [
        ("algo.gamma", "elsewhere.PPO"),
        ("algo.gamma", "runner.../etc.PPO"),
        ("algo.gamma", "runner.algos.ppo.Missing"),
        ("algo.gamma.deeper", "runner.algos.ppo.PPO"),
        ("algo.optimiser", "runner.algos.ppo.PPO"),
        ("algo.check", "runner.algos.ppo.PPO"),
        ("algo", "runner.algos.ppo.PPO"),
        ("env", ""),
        ("device", ""),
        ("hydra.run.dir", ""),
    ],
)
def test_what_cannot_be_read_is_left_to_the_schema(key, target):
    assert declared_type(key, {"algo": target}) is None
