"""Runs a page's examples in this process, on a tiny budget."""

import io
import re
import runpy
import shlex
import subprocess
from contextlib import redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from hydra.core.override_parser.overrides_parser import OverridesParser
from torch.distributed.run import get_args_parser

import runner
from runner import api
from runner.cli.bench import _LONG_PEERS
from runner.cli.main import main
from runner.cli.parser import Parser
from runner.config.compose import compose_tree
from runner.config.schema import check_run
from runner.notices import ignore_note
from runner.search.folder import holds_sweep
from runner.storage.run_folder import JOB_LIST
from tests.docs.pages import ROOT, blocks

_TINY_EVAL = ("eval.episodes=2", "eval.max_steps=20")
TINY_RUN = ("total_steps=1", *_TINY_EVAL, "device=cpu", "threads=1", "log.curve=false")
_TINY_SWEEP = ("sweep.trials=1", "sweep.workers=1", "sweep.finalists=0")
_TINY = {
    "train": TINY_RUN,
    "multirun": (*TINY_RUN, "seed=1"),
    "experiment": (*TINY_RUN, "--seeds=2"),
    "sweep": (*TINY_RUN, *_TINY_SWEEP),
    "resume": ("total_steps=100_000",),
    "resume_sweep": _TINY_SWEEP,
    "eval": _TINY_EVAL,
    "play": ("eval.max_steps=3",),
    "check-env": ("threads=1",),
}
_RUNNABLE_PROGRAMS = ("cc", "./main")
_SYNTAX_ONLY_PROGRAMS = (
    "apt-get",
    "source",
    "export",
    "ray",
    "initdb",
    "pg_ctl",
    "tensorboard",
    "wandb",
)


class _StoppedEarly(BaseException):
    """Ends a command once it has passed its checks."""


def _stop(*arguments):
    raise _StoppedEarly(*arguments)


def _key(word):
    return word.partition("=")[0]


def _kind(words):
    if words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if words[0] == "resume" and Path(words[1], JOB_LIST).exists():
            return "resume_multirun"
        return "resume_sweep" if words[0] == "resume" and holds_sweep(Path(words[1])) else words[0]
    if "-m" in words:
        return "multirun"
    return "sweep" if "sweep" in map(_key, words) else "train"


def _with_tiny_budget(words, kind):
    """Replaces the page's values with tiny ones, but still validates the page's values."""
    tiny = _TINY.get(kind, ())
    replaced = [word for word in words if _key(word) in map(_key, tiny)]
    if to_validate := [word for word in replaced if not word.startswith(("sweep.", "--"))]:
        _validate(*to_validate)
    return [*(word for word in words if word not in replaced), *tiny]


@cache
def _validate(*words):
    """Composes the config of the first job. The launcher is left out: it may not be installed."""
    parsed = OverridesParser.create().parse_overrides(
        [word for word in words if not re.match(r"\+?(hydra[./]launcher|multirun\.)", word)]
    )
    first_job = [
        f"{each.key_or_group}={next(each.sweep_string_iterator())}"
        if each.is_sweep_override()
        else each.input_line
        for each in parsed
    ]
    check_run(compose_tree(first_job), ignore_note)


def _check_runner(words):
    parse = Parser.parse
    with patch.object(Parser, "parse", lambda self, given: _stop(self, parse(self, given))):
        try:
            raise AssertionError(f"exit status {main(words)}")
        except _StoppedEarly as stopped:
            parser, arguments = stopped.args
    kind = _kind(words)
    if kind == "sweep":
        with patch("runner.search.sweep.run_sweep", _stop), suppress(_StoppedEarly):
            raise AssertionError(f"exit status {main(words)}")
    elif kind in ("train", "multirun", "experiment", "check-env", "bench", "eval", "play"):
        _validate(*getattr(arguments, "overrides", []))
    if kind == "bench" and (sections := parser.get_default("only")) not in (None, "all"):
        assert set(arguments.only.split(",")) <= {*sections.split(","), *_LONG_PEERS}


def check(words):
    """Checks a command without running it."""
    match words:
        case ["python", "-m", "runner", *rest] | ["srun", "python", "-m", "runner", *rest]:
            _check_runner(rest)
        case ["torchrun", *rest]:
            arguments = get_args_parser().parse_args(rest)
            assert (arguments.module, arguments.training_script) == (True, "runner")
            _check_runner(arguments.training_script_args)
        case ["sudo", "scripts/with_slurm.sh", _, script]:
            assert (ROOT / script).is_file()
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8")
        case ["pip", "install", *wanted]:
            project = (ROOT / "pyproject.toml").read_text("utf-8")
            for extra in re.findall(r"\.\[(\w+)\]", " ".join(wanted)):
                assert f"\n{extra} = [" in project
        case ["wandb", "sweep", file]:
            assert (ROOT / file).is_file()
        case _:
            assert words[0] in _SYNTAX_ONLY_PROGRAMS


def _run(words):
    """Returns the command's output."""
    if words[:3] != ["python", "-m", "runner"]:
        assert words[0] in _RUNNABLE_PROGRAMS, "mark its block with <!-- not run: REASON -->"
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    with redirect_stdout(_Terminal() if "--live" in words else io.StringIO()) as output:
        status = main(_with_tiny_budget(words[3:], _kind(words[3:])))
    assert status == 0
    return output.getvalue()


class _Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


def _commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def _call(name, *arguments, **keywords):
    first = 0 if name == "train" else 1  # the position of the first override
    overrides = _with_tiny_budget(arguments[first:], name)
    return getattr(api, name)(*arguments[:first], *overrides, **keywords)


def _run_python(code):
    calls = {name: partial(_call, name) for name in ("train", "sweep", "resume_sweep")}
    (script := Path("example.py")).write_text(code, "utf-8")
    with patch.dict(vars(runner), calls):
        runpy.run_path(str(script.absolute()), run_name="__main__")


def _follow_block(block, printed, later):
    """Returns the block's output. `printed` is the output of the block before it."""
    if block.language == "sh" and block.skip_reason:
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        for words in _commands(block.code):
            check(words)
        return ""
    assert not block.skip_reason, "only a shell block may be left out"
    if block.language == "sh":
        return "".join(map(_run, _commands(block.code)))
    if file := block.file:
        name = file.stem if file.parent == Path() else file.parts[0]
        assert any(name in b.code for b in later if not b.skip_reason), "no later block uses it"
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
    """Runs the page's blocks in order, in the working folder."""
    found, printed = blocks(text), ""
    for index, block in enumerate(found):
        try:
            printed = _follow_block(block, printed, found[index + 1 :])
        except Exception as error:
            raise AssertionError(f"{name}:{block.line}: {error!r}\n{block.code}") from error
