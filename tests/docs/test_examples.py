"""The manual's examples work. docs/development.md says how a page marks its blocks."""

import re
import shlex
import shutil
import sys
from contextlib import nullcontext

import pytest

import runner
from tests.docs.pages import PAGES, blocks, spans
from tests.docs.reader import TINY_RUN, check, follow
from tests.wandb_service import serving

TEXTS = {page.name: page.read_text("utf-8") for page in PAGES}
PLACEHOLDERS = {"chain/NAME": "chain/ppo", "algo=NAME": "algo=dqn", "=NAME": "=pong", "=S": "=1"}


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "run"
    # The run needs an evaluation to save a best policy.
    words = ("eval.interval=1", "log.console=quiet", f"hydra.run.dir={folder}")
    return runner.train(*TINY_RUN, *words).run_dir


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes an empty working folder importable, as `python -m` does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if blocks(text)])
def test_a_pages_blocks_run(name, folder, saved_run, monkeypatch):
    if name in ("envs.md", "self-play.md") and sys.version_info < (3, 11):
        pytest.skip("mpe2 and PettingZoo's registry need Python 3.11")
    for place in ("RUN", "outputs/DAY/TIME"):
        shutil.copytree(saved_run, folder / place)
    online = any(re.search("wandb=online|runner upload", b.code) for b in blocks(TEXTS[name]))
    with serving(folder, monkeypatch) if online else nullcontext() as service:
        follow(TEXTS[name], name)
    assert not online or service.runs


def inline_commands():
    found = (span for text in TEXTS.values() for span in spans(text))
    return sorted({s for s in found if re.match(r"python -m runner |make \w|pip install .*\[", s)})


@pytest.mark.parametrize("command", inline_commands())
def test_an_inline_command_parses_and_composes(command, folder):
    for placeholder, word in PLACEHOLDERS.items():
        command = re.sub(rf"{placeholder}\b", word, command)
    check(shlex.split(command))


RUN, NOT_RUN = "```sh\n{}\n```", "<!-- not run: needs a GPU -->\n```sh\n{}\n```"
BROKEN = {
    "unknown key": RUN.format("python -m runner algo.gama=0.9"),
    "value that a tiny one replaces": RUN.format("python -m runner total_steps=-1"),
    "no such run": RUN.format("python -m runner eval nowhere"),
    "not marked": RUN.format("make train"),
    "other output": RUN.format("python -m runner new-env a") + "\n```text\nwrote b.hpp…\n```",
    "not run, bad value": NOT_RUN.format("torchrun -m runner algo.gamma=2"),
    "not run, bad option": NOT_RUN.format("python -m runner doctor --chek"),
    "not run, bad section": NOT_RUN.format("python -m runner bench --only sped"),
    "not run, bad sweep": NOT_RUN.format("python -m runner sweep=control sweep.trails=3"),
    "not run, bad target": NOT_RUN.format("make trian"),
    "not run, bad extra": NOT_RUN.format("pip install '.[rey]'"),
    "python": "```python\nimport runner\nrunner.make_vec('pong', point=5)\n```",
    "file that nothing uses": "```yaml\n# mine.yaml\nseed: 1\n```",
    "no file": "```yaml\nseed: 1\n```",
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_example_reports_its_line(fault, folder):
    with pytest.raises(AssertionError, match=r"page\.md:\d+: "):
        follow(BROKEN[fault], "page.md")
