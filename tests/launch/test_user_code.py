import pytest

from runner.launch.user_code import code_digests, differing

FILES = {
    "idea.py": "import numpy\nfrom lab.nets import wide\nimportlib.import_module('late')",
    "late.py": "",
    "lab/nets/__init__.py": "",
    "lab/nets/wide.py": "def build():\n    from ..layers import Block",
    "lab/layers.py": "",
    "lab/unused.py": "",
    "worlds.py": "register('Maze-v0', entry_point='mazes:Maze')",
    "mazes.py": "",
    "wrapping.py": "",
    "game.hpp": '#include "parts/rules.hpp"\n#include <cmath>',
    "parts/rules.hpp": '#include "../game.hpp"',
}
PYTHON_ENV = {"name": "gym", "id": "worlds:Maze-v0", "wrappers": ["wrapping.Clip", "TimeLimit"]}


@pytest.mark.parametrize(
    ("env", "its_files"),
    [
        (PYTHON_ENV, {"worlds.py", "mazes.py", "wrapping.py"}),
        ({"name": "cpp", "source": "game.hpp"}, {"game.hpp", "parts/rules.hpp"}),
    ],
)
def test_an_edit_counts_exactly_if_the_run_can_reach_the_file(
    tmp_path, monkeypatch, env, its_files
):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    policy = {"_target_": "runner.policies.mlp.MLP"}
    tree, noticed = {"algo": {"_target_": "idea.Idea"}, "policy": policy, "env": env}, set()
    before = code_digests(tree)
    for name, text in FILES.items():
        (tmp_path / name).write_text(f"{text}\n\n")
        noticed |= {name} if differing(before, code_digests(tree)) else set()
        (tmp_path / name).write_text(text)
    imported = {"idea.py", "late.py", "lab/nets/__init__.py", "lab/nets/wide.py", "lab/layers.py"}
    assert noticed == imported | its_files
    assert "runner.policies.mlp" in before and "numpy" not in before
