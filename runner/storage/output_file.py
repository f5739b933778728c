"""Writes an export, video or report atomically, and replaces a file only with --force."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from runner.errors import InputError, RunnerError
from runner.scratch import scratch_folder
from runner.storage.run_folder import require_writable

_ADVICE = "Give another file with -o."
_EXTRAS = {".onnx": ("onnx", "onnxscript"), ".mp4": ("av",)}


@dataclass(frozen=True)
class Destination:
    path: Path
    force: bool

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def require_free(self) -> None:
        if os.path.isdir(self.path):  # noqa: PTH112 - Path.is_dir raises on a long name
            raise InputError(f"{self.path} is a folder. {_ADVICE}")
        if os.path.lexists(self.path) and not self.force:
            raise InputError(
                f"{self.path} exists. Replace it with --force, or give another with -o."
            )

    def require_extra(self) -> None:
        if not all(map(find_spec, packages := _EXTRAS.get(self.suffix, ()))):
            raise InputError(
                f"a {self.suffix} file needs runner's extra `{self.suffix[1:]}`: "
                f"pip install {' '.join(packages)}"
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a temporary path, and then renames that file."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self.path.parent) as folder:
                yield (partial := Path(folder, f"file{self.suffix}"))
                self.require_free()  # a file may have appeared meanwhile
                partial.replace(self.path)
        except OSError as error:
            raise RunnerError(f"cannot write {self.path}: {error.strerror or error}.") from None


def destination(
    run: Path,
    out: str | os.PathLike[str] | None,
    stem: str,
    suffixes: Sequence[str],
    force: bool,
    ending: str = "",
) -> Destination:
    """The default is `stem` in the run's folder, or a file beside the checkpoint.

    `ending` is added to the default's name.
    """
    if out is None:
        run = run.expanduser()
        out = (run / stem if run.is_dir() else run).with_suffix(suffixes[0])
        out = out.with_stem(out.stem + ending)
    found = Destination(Path(out).expanduser(), force)
    if found.suffix not in suffixes:
        raise InputError(f"the name of the file {found.path} must end in {' or '.join(suffixes)}.")
    found.require_free()
    require_writable(found.path.parent, _ADVICE)
    return found
