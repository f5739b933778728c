import json

import pytest
from hydra import compose, initialize

from runner.config.compose import compose_tree
from runner.config.groups import group_options
from runner.config.schema import PYTHON_ENVS, check_run
from runner.envs.native import built_in_names
from runner.extension import native

GROUPS = group_options()


def test_the_recipe_is_picked_by_itself_and_the_command_line_wins():
    plain, tuned = compose_tree(["recipe=none"]), compose_tree([])
    assert (plain["policy"]["scaling"]["kind"], tuned["policy"]["scaling"]["kind"]) == (
        "auto",
        "fixed",
    )
    assert compose_tree(["algo.gamma=0.5"]) == tuned | {"algo": tuned["algo"] | {"gamma": 0.5}}


def test_an_env_may_name_its_policy_and_the_command_line_wins():
    assert compose_tree(["env=memory"])["policy"]["cell"] == "mingru"
    assert "cell" not in compose_tree(["env=memory", "policy=mlp"])["policy"]


def test_an_overlay_is_for_one_policy_and_goes_with_the_envs_own_recipe():
    def shape(*words):
        tree = compose_tree(["policy=mingru", *words])
        return tree["env"]["num_envs"], tree["algo"]["horizon"], tree["algo"]["minibatch_size"]

    assert shape() == (4096, 64, 65536)
    assert shape("algo.horizon=8") == (4096, 8, 65536)
    assert shape("recipe=none") == (1024, 32, 512)


def env_for(recipe):
    """The overrides of an env that a recipe or overlay is for."""
    first, second, *rest = recipe.split("/")
    if first == "pettingzoo":
        pytest.importorskip("pettingzoo", "1.28")  # for its registry
    if first == "legacy" and second in GROUPS["env"]:
        return env_for(recipe.removeprefix("legacy/"))
    algo = [f"algo={word}" for word in (second, *rest) if word in GROUPS["algo"]]
    if first == "minatar":  # shared by five envs
        first = "minatar_breakout"
    if first == "mujoco":
        return [f"algo={second.partition('_')[0]}", "env=gym", "env.id=Pendulum-v1"]
    if first in ("untuned", "legacy"):
        if second == "turn_based":
            return [*algo, "env=tictactoe"]
        if "fqi" in rest:
            return [*algo, "env=chain", "env.swing_up=0", "env.action_cost=1", "algo.iterations=1"]
        continuous = "sac" in rest or "td3" in rest
        return [*algo, "env=probe", "env.pixels=16", f"env.continuous={int(continuous)}"]
    env_id = [f"env.id={'/'.join([second, *rest[:-1]])}"] if first in PYTHON_ENVS and rest else []
    return [*algo, f"env={first}", *env_id]


ON_POLICY = ("algo=ppo", "algo=pqn", "algo=fqi")
OWN_CODE = (*PYTHON_ENVS, "cpp", "python", "custom")  # each of these needs a key more


@pytest.mark.parametrize(
    ("group", "option"), [(g, o) for g in GROUPS for o in GROUPS[g] if o not in OWN_CODE]
)
def test_every_option_of_every_group_composes_and_is_valid(group, option):
    env = env_for(option) if "/" in option else []
    policy = [f"policy={option.rpartition('/')[2]}"] if group == "overlay" and env else []
    tree = compose_tree([*env, *policy, f"{group}={option}"])
    checked = check_run(tree, pytest.fail).tree
    assert checked == tree | {"curriculum": checked["curriculum"]}  # which gains its defaults


@pytest.mark.parametrize("recipe", [recipe for recipe in GROUPS["recipe"] if "/" in recipe])
@pytest.mark.long
def test_every_recipe_trains_one_update(train, recipe):
    for word, module in (("envpool/", "envpool"), ("LunarLander", "Box2D")):
        if word in recipe:
            pytest.importorskip(module)
    words = [*env_for(recipe), f"recipe={recipe}", "total_steps=1", "eval.episodes=0"]
    if any(word.startswith("algo=") and word not in ON_POLICY for word in words):
        words += ["algo.learning_starts=0", "algo.minibatch_size=8", "algo.capacity=5000"]
    result = train(*words)
    summary, record = result.summary, json.loads((result.run_dir / "metrics.jsonl").read_text())
    assert next(record[key] for key in ("epochs", "updates", "fit_error") if key in record) > 0
    notes = [note for note in summary["notices"] if not note.startswith("the curriculum sets")]
    assert "images" in recipe or (summary["backend"], notes) == ("fused", [])


@pytest.mark.parametrize("name", built_in_names())
def test_every_native_env_has_a_recipe(name):
    assert f"{name}/ppo" in GROUPS["recipe"], "start from conf/recipe/untuned/native/ppo.yaml"


@pytest.mark.parametrize("name", native.env_names())
def test_an_envs_yaml_has_its_headers_defaults(name):
    env = compose_tree([f"env={name}", "recipe=none"])["env"]
    assert all(
        env[parameter.name] == pytest.approx(parameter.initial)
        for parameter in native.env_parameters(name)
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
