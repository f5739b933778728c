"""Shortens Numba's errors to the user's line, the cause, and what to write instead."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from types import CodeType

from runner.envs.classes.blueprint import Blueprint
from runner.envs.classes.generator import Generator
from runner.envs.classes.snapshot import place
from runner.envs.classes.uncompiled import wrong_result
from runner.errors import InputError

_SUPPORTED = "Compute it with arithmetic, loops, `math` and `numpy`, or once in setup()"
# Patterns in Numba's message, and their replacements. The first that matches counts.
_ADVICE = {
    r"\[advice\] (.*)": r"\1",
    r"NameError: (.*)": r"\1",
    r"name 'super'|LOAD_SUPER_ATTR": "super() is not available. Write Base.method(self, ...)",
    r"STORE_GLOBAL": "A global cannot change. Make it state, by annotating it in the class",
    r"class '\w*(dict|set)'|DictType": (
        r"A dict or a set cannot be used here. Use a tuple or a numpy array, indexed by an int. "
        "To log a value, list it in `metrics`"
    ),
    r"setitem\(readonly": (
        "This array is a constant. To make it state, annotate it in the class, as in "
        "`grid: np.ndarray`"
    ),
    r"attribute '(append|extend|pop|insert|remove)' of type \w*Tuple": (
        "This list is a constant. State has a fixed size, so use an array and a count"
    ),
    r"tuple\(array": "An array cannot become a tuple. Write out its items, as in grid[p[0], p[1]]",
    r">>> (\w+)\(list\((readonly )?array": r"\1 takes its arrays as a tuple, as in \1((a, b))",
    r"same dtype": "Both sides of @ or np.dot need the same float dtype. Convert one with astype",
    r"getitem\(Tuple\(": "The items of this sequence differ in type. Make it a numpy array",
    r"Cannot unify (.*) and (.*) for '([^'.]*)": (
        r"'\3' is \1 in one place and \2 in another. Give it one type, or use two names"
    ),
    r"unify return type": "The function returns values of different types. Return the same in each",
    r"format spec": "An f-string cannot format a number. Write print('x', x)",
    r"yield in a closure": "A generator expression is not available. Write a loop, or a list",
    r"re-entrant": "A method cannot call itself. Write a loop, or a function outside the class",
    r"IMPORT_NAME": "A method cannot import. Move the import to the top of the file",
    r"Invalid use of Module": (
        "Objects of other classes cannot be made here. Use tuples, arrays and functions"
    ),
    r"(?:Unknown attribute|Untyped global name) '(\w+)'": rf"'\1' is not available. {_SUPPORTED}",
    r"Resolution failure": "The method does not take these arguments",
    r">>> (\w+)(\(.*\))": rf"Numba has no \1 for the arguments \2. {_SUPPORTED}",
    r"^(?:Failed in .*\n)*(.*?)\.?$": rf"\1. {_SUPPORTED}",
}


def compile_error(blueprint: Blueprint, failures: Mapping[CodeType, Exception]) -> InputError:
    """`failures` has the error of each function in a chain of calls, innermost first."""
    for code, error in failures.items():
        if Path(code.co_filename).parent == Path(__file__).parent:
            if code.co_name == "step":  # ours, so the user's has compiled
                return InputError(f"in the env {blueprint.name}, {wrong_result(blueprint)}.")
            continue
        text = re.sub(r"\x1b\[\d*m|_[0-9a-f]{32}", "", str(error))  # colours, and names' tags
        text = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", text)
        lines = re.findall(rf"{re.escape(code.co_filename)} \((\d+)\)", text)
        line = getattr(getattr(error, "loc", None), "line", None) or next(iter(lines), None)
        matches = ((re.search(key, text, re.MULTILINE), said) for key, said in _ADVICE.items())
        advice = next(match.expand(said) for match, said in matches if match)
        if called := re.search(r">>> (\w+?)(?:_\d+)?\(Generator[,)]", text):
            arguments = [*inspect.signature(getattr(Generator, called[1])).parameters][1:]
            advice = f"rng.{called[1]}({', '.join(arguments)}) does not take these arguments"
        return InputError(
            f"Numba cannot compile {blueprint.name}, at "
            f"{place(code.co_filename, int(line or code.co_firstlineno))}\n{advice}. "
            "With env.compile=false, the class runs in plain Python, slowly."
        )
    raise next(iter(failures.values()))
