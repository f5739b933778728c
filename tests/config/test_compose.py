import re
from pathlib import Path

import pytest
from hydra import compose, initialize

from runner.config.compose import flat_keys
from runner.config.groups import group_options
from runner.config.recipes import compose_tree
from runner.config.schema import check_run
from runner.extension import native

GROUPS = group_options()


def test_the_recipe_is_picked_by_itself_and_the_command_line_wins():
    plain, tuned = compose_tree(["recipe=none"]), compose_tree([])
    assert (plain["policy"]["scaling"]["kind"], tuned["policy"]["scaling"]["kind"]) == (
        "none",
        "fixed",
    )
    assert compose_tree(["algo.gamma=0.5"]) == tuned | {"algo": tuned["algo"] | {"gamma": 0.5}}
    assert compose_tree(["env=probe"])["policy"] == plain["policy"]


@pytest.mark.parametrize(("group", "option"), [(g, o) for g in GROUPS for o in GROUPS[g]])
def test_every_option_of_every_group_composes_and_is_valid(group, option):
    tree = compose_tree([f"{group}={option}"])
    assert check_run(tree, pytest.fail).tree == tree


@pytest.mark.parametrize("recipe", [recipe for recipe in GROUPS["recipe"] if "/" in recipe])
def test_every_recipe_trains_one_update(train, recipe):
    env = recipe.partition("/")[0]
    result = train(f"env={env}", f"recipe={recipe}", "total_steps=1", "eval.episodes=0")
    assert (result.summary["backend"], result.summary["notices"]) == ("fused", [])


@pytest.mark.parametrize("name", native.env_names())
def test_an_envs_yaml_has_its_headers_defaults(name):
    env = compose_tree([f"env={name}"])["env"]
    assert all(
        env[parameter.name] == parameter.initial for parameter in native.env_parameters(name)
    )


def test_a_device_may_have_an_index():
    assert compose_tree(["device=cuda:3"])["device"]["name"] == "cuda:3"


def test_floats_become_ints_by_the_schemas_types_and_it_is_said_once():
    said = []
    words = [
        "env=probe",
        "env.length=4.7",
        "policy.num_layers=2.11327",
        "policy.scaling.repeats=[3.2]",
    ]
    checked = check_run(compose_tree([*words, "env.prize=2.5"]), said.append)
    assert checked.config.env.parameters["length"] == 4
    assert checked.config.env.parameters["prize"] == 2.5
    assert checked.config.policy.config.num_layers == 2
    assert checked.tree["policy"]["scaling"]["repeats"] == [3]
    assert len(said) == 1


def test_it_works_inside_another_hydra_app():
    with initialize(version_base="1.3"):
        assert compose_tree([])["seed"] == 1
        assert compose(overrides=["+theirs=1"]) == {"theirs": 1}


def test_the_docs_explain_exactly_the_keys_that_exist():
    page = (Path(__file__).parents[2] / "docs" / "config.md").read_text()
    cells = re.findall(r"^\| (`[^|]*) \|", page.partition("## Keys")[2], re.MULTILINE)
    documented = {key for cell in cells for key in re.findall(r"`([\w.]+)`", cell)}
    assert {key for key in documented if not key.startswith("hydra.")} == set(
        flat_keys(compose_tree([]))
    )
