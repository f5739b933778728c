"""Writes NAME.hpp: a small working C++ env to start from."""

import re
from collections.abc import Sequence
from pathlib import Path

from runner.cli.parser import Parser
from runner.envs.headers import TEMPLATE
from runner.errors import InputError
from runner.extension import INCLUDE
from runner.notices import runner_line


def main(words: Sequence[str]) -> int:
    parser = Parser("new-env", __doc__)
    parser.add_argument("name", metavar="NAME", help="such as my_env, or envs/my_env")
    given = Path(parser.parse(words).name.removesuffix(".hpp")).expanduser()
    if not re.fullmatch(r"[A-Za-z]\w*", given.name, re.ASCII):
        raise InputError(f"'{given.name}' must be letters, digits and _, with a letter first.")
    path = given.with_suffix(".hpp")
    # The suffix Env keeps the name from clashing with those of the env contract.
    struct = "".join(word.capitalize() for word in given.name.split("_")).removesuffix("Env")
    try:
        text = TEMPLATE.read_text(encoding="utf-8").replace("MyEnv", f"{struct or 'My'}Env")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Give another name.") from None
    env: tuple[str, ...] = "env=cpp", f"env.source={path}"
    print(f"wrote {path}")
    if path.parent.resolve() == INCLUDE / "envs":
        env = (f"env={path.stem}",)
        print(f"add conf/env/{path.stem}.yaml and run `make`, as docs/architecture.md explains")
    print(f"check it:  {runner_line('check-env', *env)}\ntrain it:  {runner_line(*env)}")
    return 0
