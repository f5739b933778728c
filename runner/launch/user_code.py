"""Finds the source files that a run's results depend on, and hashes them. Nothing is imported."""

import ast
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from runner.config.targets import HOMES
from runner.config.trees import Tree
from runner.envs.python.wrapper_config import name_and_keywords

_ENTRY_POINT = re.compile(r"(\w+(?:\.\w+)*):[\w.]+|(\w+(?:\.\w+)+)")
_STANDARD_LIBRARY = Path(ast.__file__).parent
_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def code_digests(tree: Tree, read: Callable[[Path], bytes] = Path.read_bytes) -> dict[str, str]:
    """Maps each module or header that the config names, or that those import, to its digest."""
    digests: dict[str, str] = {}

    def add(name: str, file: Path) -> bytes:
        content = read(file)
        digests[name] = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
        return content

    def visit(module: str, named: bool) -> None:
        for name, file in _files_of(module):
            installed = _is_installed(file)
            if name in digests or (installed and not named):
                continue
            content = add(name, file)
            if file.suffix == ".py" and not installed:
                package = name if file.stem == "__init__" else name.rpartition(".")[0]
                for imported in _imports(content, package):
                    visit(imported, named=False)

    def visit_header(file: Path, name: str) -> None:
        if file.is_file() and (real := file.resolve()) not in headers:
            headers.add(real)
            for included in _INCLUDE.findall(add(name, file)):
                visit_header(file.parent / (path := included.decode(errors="replace")), path)

    headers: set[Path] = set()
    for module in _named_modules(tree):
        visit(module, named=True)
    if tree["env"].get("name") == "cpp":
        visit_header(source := Path(tree["env"]["source"]).expanduser(), source.name)
    return digests


def differing(before: dict[str, str], now: dict[str, str]) -> str:
    return ", ".join(sorted(name for name in before | now if before.get(name) != now.get(name)))


def _named_modules(tree: Tree) -> Iterator[str]:
    yield from (str(tree[group]["_target_"]) for group in HOMES)
    env = tree["env"]
    if env.get("name") == "pettingzoo" or ":" in str(env.get("id")):
        yield str(env["id"]).partition(":")[0]
    names = (name_and_keywords(wrapper)[0] for wrapper in env.get("wrappers") or ())
    yield from (name.partition(":")[0] for name in names if "." in name)


def _files_of(dotted: str) -> Iterator[tuple[str, Path]]:
    """Yields the packages and the module on a path such as `package.module.Class`."""
    name, places = "", None
    for part in dotted.split("."):
        name, spec = f"{name}.{part}".lstrip("."), None
        with suppress(ImportError, ValueError):
            spec = find_spec(part) if places is None else PathFinder.find_spec(part, places)
        if spec is None:
            return
        # Of runner itself, only the algorithms and the policies are there for users to edit.
        is_ours = f"{name}.".startswith("runner.") and not name.startswith((*HOMES.values(),))
        if spec.origin and Path(spec.origin).is_file() and not is_ours:
            yield name, Path(spec.origin)
        places = list(spec.submodule_search_locations or ())


def _is_installed(file: Path) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_packages or file.is_relative_to(_STANDARD_LIBRARY)


@functools.lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> list[str]:
    """Includes imports inside functions, and text such as "module:Class" that names a module."""
    found = []
    with suppress(SyntaxError, ValueError, ImportError):  # importing the file reports these
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names):
                    found += [alias.name for alias in names]
                case ast.ImportFrom(module, names, level):
                    with suppress(ImportError):
                        parent = resolve_name("." * level + (module or ""), package)
                        found += [f"{parent}.{alias.name}" for alias in names]
                case ast.Call(function, [ast.Constant(str(name)), *_]) if "import" in ast.dump(
                    function
                ):
                    found.append(name)
                case ast.Constant(str(text)) if named := _ENTRY_POINT.fullmatch(text):
                    found.append(named[1] or named[2])
    return found
