"""Config files as people save them."""

import re

import pytest

import runner
from runner.config.compose import compose_tree
from runner.config.limits import require_bounded
from runner.config.schema import check_run
from runner.config.yaml_file import read_file
from runner.errors import InputError

CLEAN = "seed: 10\nalgo:\n  learning_rate: 0.001\nwandb:\n  name: café\n"


def checked(*words, own=None):
    return check_run(compose_tree(words, own), lambda _: None).tree


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
        CLEAN.replace("0.001", "1e-3").encode(),
        CLEAN.replace("0.001", ".1E-2").encode(),
        CLEAN.replace("10", "1_0").encode(),
        CLEAN.replace("10", "010").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "a.yaml").write_bytes(content)
    expected = {"seed": 10, "algo": {"learning_rate": 0.001}, "wandb": {"name": "café"}}
    assert repr(read_file(path).tree) == repr(expected)


def test_what_only_looks_like_a_mistake_is_read(tmp_path):
    text = "a: &a {x: 1,y: [16,3,1]}\nb: {<<: *a, x: '0,5'}\nc: 1:30\nd: 2026-01-05\ne: 1,2 go"
    (path := tmp_path / "a.yaml").write_text(text)
    assert read_file(path).tree == {
        "a": {"x": 1, "y": [16, 3, 1]},
        "b": {"x": "0,5", "y": [16, 3, 1]},
        "c": "1:30",
        "d": "2026-01-05",
        "e": "1,2 go",
    }


def doubling(line, first="x"):
    return f"a0: &a0 {first}\n" + "".join(line.format(n=n + 1, m=n) + "\n" for n in range(18))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo:\n\tgamma: 0.9", "line 2: YAML takes no tab here"),
        ("a: 1\r\nb:\t2", "line 2: YAML takes no tab here"),
        ("algo:\n  gamma: 0,99  # high", "line 2: 0,99 has a comma"),
        ("a: 1\nalgo: {gamma: 0,99}", "line 2: 0,99 has a comma"),
        ("a: [0,5, 1,5]", "line 1: 0,5 has a comma"),
        ("total_steps: 1,000,000", "line 1: 1,000,000 has a comma"),
        ("a:\n  b: 1\n  c: 1\n  'b': 2", "line 4: duplicate key a.b, first given in line 2"),
        ("a:\xa01", "line 1: there is a no-break space"),
        ("a: 1\nb: \x07", "line 2: the character U+0007"),
        ("a: 1\nb: caf\udce9 x", "line 2: this is not UTF-8"),
        ("a: 1\n---\nb: 2", "line 2: expected a single document"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: could not determine a constructor"),
        ("a: 1\nb: !!bool x", "line 2: the value does not fit its tag !!bool"),
        ("- 1", "must hold lines of the form"),
        ("a: &a [*a]", "line 1: the alias *a is inside its own anchor"),
        pytest.param("a: " + "[" * 5000, "line 1: the file is nested more than 20", id="deep"),
        pytest.param("#" * 1_000_001, "is longer than 1,000,000 bytes", id="long"),
        pytest.param(doubling("a{n}: &a{n} [*a{m}, *a{m}]"), "than 10,000 values", id="aliases"),
        pytest.param(
            doubling("a{n}: &a{n} {{<<: [*a{m}, *a{m}, *a{m}]}}", "{x: 1}"), "10,000", id="merges"
        ),
        pytest.param(doubling("a{n}: &a{n} [[*a{m}]]"), "nested more than 20", id="deep aliases"),
    ],
)
def test_a_mistake_or_a_file_past_a_limit_is_named_by_file_and_line(tmp_path, text, message):
    (path := tmp_path / "a.yaml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}.*{re.escape(message)}"):
        read_file(path)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"a": "${b}", "b": "x${a}"}, "cycle: a -> b -> a"),
        ({"a": {"x": "${b}"}, "b": {"y": ["${a}"]}}, "cycle: a -> a.x -> b -> b.y -> b.y.0 -> a"),
        ({"a": {"x": "${.y}", "y": "${oc.select:a.x,1}"}}, "cycle: a.x -> a.y -> a.x"),
        ({f"a{n}": f"${{a{n + 1}}}" * 9 for n in range(15)}, "config holds more than 10,000"),
        ({"a": "x" * 400_000, "b": "${a}${a}"}, "longer than 1,000,000"),
        ({f"a{n}": f"${{a{n + 1}}}" for n in range(50)}, "nested more than 20"),
        ({"a": "${x:" * 500 + "}" * 500}, "nested more than 20"),
    ],
)
def test_interpolations_are_measured_before_they_are_carried_out(tree, message):
    with pytest.raises(InputError, match=re.escape(message)):
        require_bounded(tree)


def test_a_sloppy_recipe_and_a_sloppy_command_line_equal_clean_ones(tmp_path):
    (folder := tmp_path / "mes expériences" / "recipe").mkdir(parents=True)
    text = """\
---
# Tuned.
# @package _global_
seed: "9_007_199_254_740_993"
total_steps: 2_000_000
device: CPU
backend: Torch
algo: {learning_rate: '1e-3', gamma: '${.gae_lambda}'}
"""
    (folder / "mine.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    clean = "seed=9007199254740993 total_steps=2000000 device=cpu backend=torch recipe=none"
    expected = checked(*clean.split(), "algo.learning_rate=0.001", "algo.gamma=0.95")
    assert checked("recipe=mine", own=folder.parent) == expected
    sloppy = "seed='9_007_199_254_740_993' total_steps=2_000_000 device=CPU backend=TORCH"
    rest = "recipe=None", 'algo.learning_rate="1e-3"', "algo.gamma=.95"
    assert checked(*sloppy.split(), *rest) == expected


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({"env/a": "x: 1\nb: ${env.c}\nc: ${.b}"}, "env=a", r"a.yaml, line 3: env.c is in an"),
        ({"recipe/a": "seed: 1\nb: ${oops"}, "recipe=a", "a.yaml, line 2: "),
        ({"recipe/a": "seed: ${total_steps}"}, "recipe=a total_steps=${seed}", "cycle: seed ->"),
        ({"recipe/a": "defaults: [a]"}, "recipe=a", "has a cycle"),
        ({}, "seed=" + "[" * 30, "the override of seed is nested more than 20"),
    ],
)
def test_composing_refuses_cycles_and_depth_from_anywhere(tmp_path, files, words, message):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        compose_tree(words.split(), tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "word", "message"),
    [
        (
            "mine",
            "seed: 1\nalgo:\n  gama: 0.9",
            "config=mine.yaml",
            "line 3: unknown key 'algo.gama'",
        ),
        ("own/recipe/mine", "seed: 1\nsteps: 5", "recipe=mine", "line 2: unknown key 'steps'"),
        ("own/env/mine", "name: probe\nlenght: 5", "env=mine", "line 2: unknown key 'env.lenght'"),
    ],
)
def test_an_unknown_key_is_named_by_file_and_line(tmp_path, monkeypatch, name, text, word, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own" / word.partition("=")[0]).mkdir(parents=True)
    (tmp_path / f"{name}.yaml").write_text(text)
    with pytest.raises(InputError, match=f"{name.rpartition('/')[2]}.yaml, {message}"):
        runner.train("recipe=none", word, config_dir="own")
