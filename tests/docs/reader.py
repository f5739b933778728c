"""Does what a page tells its reader to do, in this process and on a tiny budget."""

import io
import re
import runpy
import shlex
import subprocess
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

from hydra.core.override_parser.overrides_parser import OverridesParser
from torch.distributed.run import get_args_parser

import runner
from runner import api
from runner.cli.main import main
from runner.cli.parser import Parser
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.notices import unsaid
from runner.search.folder import holds_sweep
from tests.docs.pages import ROOT, blocks

_EPISODES = ("eval.episodes=2", "eval.max_steps=20")
TINY_RUN = ("total_steps=1", *_EPISODES, "device=cpu", "threads=1", "log.curve=false")
_TINY_SEARCH = ("sweep.trials=1", "sweep.workers=1", "sweep.finalists=0")
_TINY = {
    "train": TINY_RUN,
    "sweep": (*TINY_RUN, *_TINY_SEARCH),
    "resume": ("total_steps=100_000",),
    "resume_sweep": _TINY_SEARCH,
    "eval": _EPISODES,
    "play": ("eval.max_steps=3",),
    "check-env": ("threads=1",),
}
# Programs that a block may start for real.
_LOCAL = ("cc", "./main")
# Those of which nothing is checked but the shell's syntax.
_FOREIGN = ("source", "export", "ray", "initdb", "pg_ctl", "tensorboard", "wandb")


class _Reached(BaseException):
    """Ends a command that has got past its checks."""


def _reach(*arguments):
    raise _Reached(*arguments)


def _key(word):
    return word.partition("=")[0]


def _kind(words):
    if words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        return "resume_sweep" if words[0] == "resume" and holds_sweep(Path(words[1])) else words[0]
    return "sweep" if "sweep" in map(_key, words) else "train"


def _shrunk(words, kind):
    """A value that the page gives is still checked, where a tiny one takes its place."""
    tiny = _TINY.get(kind, ())
    replaced = [word for word in words if _key(word) in map(_key, tiny)]
    if own := [word for word in replaced if not word.startswith("sweep.")]:
        _compose(own)
    return [*words, *tiny]


def _compose(words):
    """With the first of several values, and without a launcher, which may not be installed."""
    parsed = OverridesParser.create().parse_overrides(
        [word for word in words if not re.match(r"\+?hydra[./]launcher", word)]
    )
    firsts = [
        f"{each.key_or_group}={next(each.sweep_string_iterator())}"
        if each.is_sweep_override()
        else each.input_line
        for each in parsed
    ]
    check_run(compose_tree(firsts), unsaid)


def _check_runner(words):
    parse = Parser.parse
    with patch.object(Parser, "parse", lambda self, given: _reach(self, parse(self, given))):
        try:
            raise AssertionError(f"exit status {main(words)}")
        except _Reached as reached:
            parser, arguments = reached.args
    kind = _kind(words)
    if kind == "sweep":
        with patch("runner.search.sweep.conduct", _reach), suppress(_Reached):
            raise AssertionError(f"exit status {main(words)}")
    elif kind in ("train", "check-env", "bench", "eval", "play"):
        _compose(getattr(arguments, "overrides", []))
    if kind == "bench" and (sections := parser.get_default("only")) not in (None, "all"):
        assert set(arguments.only.split(",")) <= set(sections.split(","))


def check(words):
    """As much as can be told of a command without running it."""
    match words:
        case ["python", "-m", "runner", *rest] | ["srun", "python", "-m", "runner", *rest]:
            _check_runner(rest)
        case ["torchrun", *rest]:
            arguments = get_args_parser().parse_args(rest)
            assert (arguments.module, arguments.training_script) == (True, "runner")
            _check_runner(arguments.training_script_args)
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8")
        case ["pip", "install", *wanted]:
            project = (ROOT / "pyproject.toml").read_text("utf-8")
            for extra in re.findall(r"\.\[(\w+)\]", " ".join(wanted)):
                assert f"\n{extra} = [" in project
        case ["wandb", "sweep", file]:
            assert (ROOT / file).is_file()
        case _:
            assert words[0] in _FOREIGN


def _run(words):
    """Returns what it printed."""
    if words[:3] != ["python", "-m", "runner"]:
        assert words[0] in _LOCAL, "mark its block with <!-- not run: REASON -->"
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    with redirect_stdout(_Terminal() if "--live" in words else io.StringIO()) as output:
        status = main(_shrunk(words[3:], _kind(words[3:])))
    assert status == 0
    return output.getvalue()


class _Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def _run_python(code):
    def tiny(name, skipped):
        def call(*given, **keywords):
            return getattr(api, name)(*given[:skipped], *_shrunk(given[skipped:], name), **keywords)

        return call

    calls = {name: tiny(name, name != "train") for name in ("train", "sweep", "resume_sweep")}
    (script := Path("example.py")).write_text(code, "utf-8")
    with patch.dict(vars(runner), calls):
        runpy.run_path(str(script.absolute()), run_name="__main__")


def _follow_block(block, printed, later):
    """Returns what it printed."""
    if block.language == "sh" and block.reason:
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        for words in commands(block.code):
            check(words)
        return ""
    assert not block.reason, "only a shell block may be left out"
    if block.language == "sh":
        return "".join(map(_run, commands(block.code)))
    if file := block.file:
        name = file.stem if file.parent == Path() else file.parts[0]
        assert any(name in other.code for other in later if not other.reason), "nothing uses it"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block.code, "utf-8")
    elif block.language == "python":
        _run_python(block.code)
    elif block.language == "text":
        for line in block.code.splitlines():
            assert re.search(f"(?m)^{'.*'.join(map(re.escape, line.split('…')))}$", printed), line
    else:
        assert block.language == "diagram", "name its file in a comment on its first line"
    return ""


def follow(text, name):
    """In the working folder."""
    found, printed = blocks(text), ""
    for index, block in enumerate(found):
        try:
            printed = _follow_block(block, printed, found[index + 1 :])
        except Exception as error:
            raise AssertionError(f"{name}:{block.line}: {error!r}\n{block.code}") from error
