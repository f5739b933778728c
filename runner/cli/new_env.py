"""Writes a small working env to start from, in Python or in C++.

examples:
  python -m runner new-env my_env.py     a subclass of runner.Env
  python -m runner new-env my_env        my_env.hpp, a C++ env
"""

import keyword
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from runner.cli.parser import Parser
from runner.envs import classes
from runner.envs.headers import TEMPLATE
from runner.errors import InputError
from runner.extension import INCLUDE
from runner.notices import runner_line, shell_line

_PYTHON_TEMPLATE = Path(classes.__file__).with_name("template.py.txt")


def main(words: Sequence[str]) -> int:
    parser = Parser("new-env", __doc__)
    parser.add_argument("name", metavar="NAME", help="such as my_env.py, my_env or envs/my_env.hpp")
    name = parser.parse(words).name
    suffix = ".py" if name.endswith(".py") else ".hpp"
    given = Path(name.removesuffix(suffix)).expanduser()
    if not re.fullmatch(r"[A-Za-z]\w*", given.name, re.ASCII):
        raise InputError(f"'{given.name}' must be letters, digits and _, with a letter first.")
    taken = {*sys.stdlib_module_names, *keyword.kwlist, "runner", "gymnasium", "numpy", "torch"}
    if suffix == ".py" and given.name in taken:
        raise InputError(f"Python already uses the name '{given.name}'. Give another name.")
    path, template = given.with_suffix(suffix), _PYTHON_TEMPLATE if suffix == ".py" else TEMPLATE
    # The suffix Env keeps the name from clashing with those of the env contract.
    stem = "".join(word.capitalize() for word in given.name.split("_")).removesuffix("Env")
    class_name = f"{stem or 'My'}Env"
    try:
        text = template.read_text(encoding="utf-8").replace("MyEnv", class_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Give another name.") from None
    env: tuple[str, ...] = "env=cpp", f"env.source={path}"
    print(f"wrote {path}")
    if suffix == ".py":
        env = "env=python", f"env.id={path.stem}:{class_name}"
        if path.parent != Path():
            print(f"go there:  {shell_line(['cd', str(path.parent)])}")
    elif path.parent.resolve() == INCLUDE / "envs":
        env = (f"env={path.stem}",)
        print(f"add conf/env/{path.stem}.yaml and run `make`, as docs/architecture.md explains")
    print(f"check it:  {runner_line('check-env', *env)}\ntrain it:  {runner_line(*env)}")
    return 0
