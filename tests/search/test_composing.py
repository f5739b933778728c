import pytest

import runner
from runner.cli.main import main
from runner.config.compose import compose_tree
from runner.config.groups import sweep_files
from runner.config.schema import check_run
from runner.errors import InputError
from runner.notices import Notices, ignore_note
from runner.search.composing import define
from runner.search.file import find, read_sweep
from runner.search.settings import Settings
from tests.search.sweeping import RATE, TINY, write_sweep

GAMMA = {"algo.gamma": {"distribution": "logit", "low": 0.9, "high": 0.99}}


def defined(path, *words, notice=ignore_note, config_dir=None, **settings):
    file = read_sweep(path, notice)
    return define(file, Settings(**file.settings | settings), words, config_dir, notice)[0]


@pytest.mark.parametrize("name", sweep_files())
def test_a_shipped_sweep_has_every_key_that_it_needs(name):
    assert len(defined(find(name)).space) >= 7


def test_the_general_sweep_leaves_out_what_an_algorithm_lacks_and_says_so():
    notices = Notices(aloud=False)
    keys = defined(find("General"), "env=pendulum", "algo=sac", notice=notices).start
    assert "algo.n_step" in keys
    assert "algo.clip" not in keys
    assert "algo.clip" in notices.notes[-1]


def test_the_command_line_wins_over_the_file_and_brings_the_envs_own_recipe_and_target():
    definition = defined(find("control"), "env=acrobot")
    assert definition.tree == check_run(compose_tree(["env=acrobot"]), ignore_note).tree
    assert definition.settings.target == -100


def test_an_item_of_a_list_is_searched_by_its_index(tmp_path):
    words = "policy.scaling.kind=fixed", "policy.scaling.scale=[1,2,3]"
    axis = {"distribution": "log", "low": 1, "high": 9}
    definition = defined(write_sweep(tmp_path, {"policy.scaling.scale.1": axis}), *words)
    assert definition.start == {"policy.scaling.scale.1": 2}
    filled = definition.bases[0].filled({"policy.scaling.scale.1": 7.5})
    assert filled["policy"]["scaling"]["scale"] == [1, 7.5, 3]
    with pytest.raises(InputError, match=r"unknown key 'policy.scaling.scale.3'"):
        defined(write_sweep(tmp_path, {"policy.scaling.scale.3": axis}), *words)


def test_a_given_value_is_where_the_search_starts_unless_it_is_fixed(tmp_path):
    path, notices = write_sweep(tmp_path, RATE | GAMMA), Notices(aloud=False)
    assert defined(path, "algo.gamma=0.5", notice=notices).start["algo.gamma"] == 0.5
    assert "sweep.fixed=[algo.gamma]" in notices.notes[-1]
    held = defined(path, "algo.gamma=0.5", fixed=("algo.gamma",))
    assert list(held.start) == list(RATE)
    assert held.tree["algo"]["gamma"] == 0.5


def test_a_trials_config_is_what_hydra_would_compose_with_groups_and_interpolations(tmp_path):
    space = GAMMA | {"policy": {"distribution": "choice", "choices": ["mlp", "lstm"]}}
    link = "algo.gae_lambda=${algo.gamma}"
    tree = defined(write_sweep(tmp_path, space), link).tree_for(
        {"algo.gamma": 0.91, "policy": "lstm"}
    )
    composed = compose_tree([*TINY, link, "algo.gamma=0.91", "policy=lstm"])
    assert tree == check_run(composed, ignore_note).tree
    assert tree["algo"]["gae_lambda"] == 0.91


@pytest.fixture
def conf(tmp_path):
    files = {
        "env/mine.yaml": "defaults: [probe, _self_]\nlength: 9\n",
        "size/small.yaml": "# @package _global_\nwidth: 8\npolicy:\n  hidden_size: ${width}\n",
        "size/large.yaml": "# @package _global_\npolicy: {hidden_size: 48}\n",
        "size/grid.yaml": "# @package _global_\nhydra: {mode: MULTIRUN}\n",
    }
    for name, text in files.items():
        (tmp_path / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf" / name).write_text(text)
    return tmp_path / "conf"


def test_a_sweep_sees_all_that_a_run_sees_in_the_users_folder(conf):
    words = "env=mine", "size=small"
    definition = defined(find("general"), *words, config_dir=conf)
    assert definition.tree == check_run(compose_tree(words, conf), ignore_note).tree
    assert (definition.tree["env"]["length"], definition.bases[0].recipe) == (9, "probe/ppo")
    with pytest.raises(InputError, match="does not go with sweep=NAME"):
        defined(find("general"), "size=grid", config_dir=conf)


def test_a_users_own_group_can_be_searched(tmp_path, conf):
    space = {"size": {"distribution": "choice", "choices": ["small", "large"]}}
    definition = defined(write_sweep(tmp_path, space), config_dir=conf)
    assert definition.start == {"size": "small"}
    trees = [definition.tree_for({"size": name}) for name in ("small", "large")]
    assert [tree["policy"]["hidden_size"] for tree in trees] == [8, 48]


def test_the_recipe_adapts_to_the_users_values_as_in_a_run():
    tree = defined(find("general"), "env=cartpole", "env.num_envs=1").tree
    assert tree["algo"]["minibatch_size"] == tree["algo"]["horizon"]


def test_a_no_break_space_after_a_key_is_named_with_its_line(tmp_path):
    (path := tmp_path / "pasted.yaml").write_text("seeds: 3\ntrials:\xa05\nspace: {}\n", "utf-8")
    with pytest.raises(InputError, match="line 2: there is a no-break space"):
        read_sweep(path, ignore_note)


def test_a_users_sweep_wins_over_ours(tmp_path):
    (tmp_path / "sweeps").mkdir()
    own = write_sweep(tmp_path).rename(tmp_path / "sweeps" / "control.yaml")
    assert find("control", tmp_path) == own


@pytest.mark.parametrize(
    ("key", "low", "high", "message"),
    [
        ("algo.gama", 0.1, 0.9, r"line 11: unknown key 'algo.gama'. Did you mean 'algo.gamma'"),
        ("algo.gamma", 0.1, 2, r"line 11: algo.gamma=2.0 is not allowed"),
        ("seed", 1, 9, "seed cannot be searched"),
    ],
)
def test_a_key_that_cannot_take_its_range_is_refused_with_its_line(
    tmp_path, key, low, high, message
):
    with pytest.raises(InputError, match=message):
        defined(write_sweep(tmp_path, {key: {"distribution": "uniform", "low": low, "high": high}}))


@pytest.mark.parametrize(
    ("settings", "words", "message"),
    [
        ({"trails": 5}, [], "unknown key 'trails'. Did you mean 'trials'?"),
        ({"format_version": 2}, [], "Upgrade runner"),
        ({"storage": "postgresql://a:hunter2@localhost/b"}, [], "no place for a password"),
        ({}, ["sweep.sampler=tep"], "Did you mean 'tpe'?"),
        ({}, ["sweep.trials=0"], "sweep.trials=0 is not allowed"),
        ({}, ["sweep.trials=null"], "no budget"),
        ({}, ["sweep.objective=front", "sweep.prune=true"], "needs one objective"),
        ({}, ["sweep.objective=time"], "sweep.target=SCORE"),
        ({}, ["sweep.storage=mysql://a:hunter2@localhost/b"], "takes a PostgreSQL address"),
        ({}, ["storage=postgresql://a:hunter2(@localhost/b"], "postgresql://a@localhost/b"),
        ({}, ["seed=1,2"], "several values"),
        ({}, ["-m"], "-m does not go with"),
        ({}, ["sweep=other"], "needs one sweep=NAME"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    tmp_path, capsys, settings, words, message
):
    assert main([f"sweep={write_sweep(tmp_path, **settings)}", *words]) == 2
    said = capsys.readouterr().err
    assert message in said
    assert "hunter2" not in said
    assert not (tmp_path / "outputs").exists()


def test_a_resume_finds_a_sweep_below_a_tilde(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "definition.json").write_text("{}")
    with pytest.raises(InputError, match=r"definition\.json is damaged"):
        runner.resume_sweep("~")
