"""The engine's entry point: compiles a computation, and again when its Python values change."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch

from runner import reuse
from runner.engine.cells import ROWS
from runner.engine.checking import check
from runner.engine.computation import KINDS_OF_DATA, Computation
from runner.engine.executable import Compiled, Executable, compiled
from runner.engine.lowering import require_same_operations
from runner.engine.recording import Record, record
from runner.engine.refusal import UnsupportedError, location_of
from runner.engine.stand_ins import StandIns, can_stand_in
from runner.engine.watch import Watch
from runner.errors import first_line
from runner.extension import native

Kernel = TypeVar("Kernel")
Identities = set[tuple[int, object]]

_MAX_VERSIONS = 8  # several are kept, for code that alternates between branches
# A step falls back to torch if it needs more than 16 new records plus one for every 50 calls.
_FREE_RECORDS, _CALLS_PER_RECORD = 16, 50
# Limits on the tensor elements of the larger record: at the start, and in `record_again`.
_FIRST_ELEMENTS, _MAX_ELEMENTS = 2**20, 2**25


@dataclass
class _Version(Generic[Kernel]):
    """The compiled computation, for one setting of the Python values that it reads."""

    key: Hashable  # equal in an identical job
    watch: Watch
    stand_ins: StandIns
    kind_of_data: str
    record: Record
    rows_compared: int
    executable: Executable
    kernel: Kernel

    def is_valid(self) -> bool:
        return self.watch.unchanged() and (not self.stand_ins.places or self.stand_ins.refresh())


class Traced(Generic[Kernel]):
    """A compiled computation. Any method may raise `UnsupportedError`.

    `bind` turns an executable into whatever the caller runs, which `kernel` then returns.
    """

    def __init__(
        self, computation: Computation, engine: native.Engine, bind: Callable[[Executable], Kernel]
    ) -> None:
        self._computation, self._engine, self._bind = computation, engine, bind
        self._changing: Identities = set()
        self._without_stand_in: Identities = set()
        self._calls = self._records = 0
        self._versions = [self._build(set())]  # the latest first

    def kernel(self, rows: int) -> Kernel:
        """Returns the kernel for a batch of this size and the current Python values."""
        self._calls += 1
        if not (version := self._versions[0]).is_valid():
            version = self._switch()
        version.executable.prepare(rows)
        return version.kernel

    def record_again(self) -> None:
        """Checks for a change that the watch cannot see, or that only a full batch shows."""
        if not (version := next((each for each in self._versions if each.is_valid()), None)):
            return  # the next call records anyway
        if version.watch.reachable.user_code:  # what changes it may depend on the seed
            self._compare_records(version)
        else:
            reuse.once((version.key, self._calls), lambda: self._compare_records(version))

    def _compare_records(self, version: _Version[Kernel]) -> None:
        watch, kind, stand_ins = version.watch, version.kind_of_data, version.stand_ins
        with _no_python_side_effects(watch):
            if not self._record(ROWS, kind, stand_ins).same_as(version.record):
                raise UnsupportedError("it has changed by a Python value that runner cannot watch")
            if (rows := self._rows_within(version.record, _MAX_ELEMENTS)) > version.rows_compared:
                version.rows_compared = rows
                require_same_operations(version.record, self._record(rows, kind, stand_ins))

    def _switch(self) -> _Version[Kernel]:
        changed = [*self._versions[0].watch.changed()]
        new = {place.identity for place in changed if can_stand_in(place)} - self._without_stand_in
        version = next((version for version in self._versions[1:] if version.is_valid()), None)
        if version is None:
            self._records += 1
            if self._records > _FREE_RECORDS + self._calls // _CALLS_PER_RECORD:
                name = [*changed, *self._versions[0].stand_ins.places][0].name
                raise UnsupportedError(f"{name} changes too often; each change needs a new record")
            version = self._build_with_stand_ins(new)
        others = [other for other in self._versions if other is not version]
        self._versions = [version, *others[: _MAX_VERSIONS - 1]]
        return version

    def _build_with_stand_ins(self, new: Identities) -> _Version[Kernel]:
        for changing in (self._changing | new, self._changing):
            try:
                if changing:
                    version, self._changing = self._build(changing), changing
                    return version
            except UnsupportedError:  # the code needs the exact value
                self._without_stand_in |= new
        self._changing = set()
        return self._build(set())

    def _build(self, changing: Identities) -> _Version[Kernel]:
        watch = Watch(self._computation.code)
        places = [p for p in watch.places if p.identity in changing and can_stand_in(p)]
        stand_ins = StandIns(places, watch)
        watch.require_repeatable(is_random=False)
        with _no_python_side_effects(watch):
            kind, small = self._first_record(stand_ins)
        computation, rows = self._computation, self._rows_within(small, _FIRST_ELEMENTS)

        def checked() -> Compiled:
            with _no_python_side_effects(watch), _refusing_on_errors():
                plans = compiled(computation, small, self._record(rows, kind, stand_ins))
                check(computation, small, Executable(computation, small, plans), self._engine)
            return plans

        # Every job makes the small record, so it reuses a plan only for the very same operations.
        key = (small.digest(), watch.settings(), computation.shape, computation.rows)
        executable = Executable(computation, small, reuse.once(key, checked))
        watch.require_repeatable(executable.is_random)
        watch.ignore({place.identity for place in places})
        kernel = self._bind(executable)
        return _Version(key, watch, stand_ins, kind, small, rows, executable, kernel)

    def _first_record(self, stand_ins: StandIns) -> tuple[str, Record]:
        """Records on the widest kind of data that the code accepts."""
        for kind in KINDS_OF_DATA[:-1]:
            with suppress(_RaisedError):
                return kind, self._record(ROWS, kind, stand_ins, first=True)
        return KINDS_OF_DATA[-1], self._record(ROWS, KINDS_OF_DATA[-1], stand_ins, first=True)

    def _rows_within(self, small: Record, elements: int) -> int:
        inside = (t for i, t in enumerate(small.storages) if i not in small.outside)
        per_row = 1 + sum(tensor.numel() for tensor in inside) // ROWS
        sequences = self._computation.rows // self._computation.steps
        return max(ROWS + 2, min(sequences, elements // per_row))

    def _record(self, rows: int, kind: str, stand_ins: StandIns, first: bool = False) -> Record:
        inputs = self._computation.examples(rows, kind)
        with stand_ins.in_place(keep_formulas=first):
            try:
                result = record(self._computation.function, inputs)
            except UnsupportedError:
                raise
            except Exception as error:  # a real bug shows again when torch runs the code
                where = location_of(error)
                raise _RaisedError(
                    f"it fails on {rows} synthetic samples{where}, with {first_line(error)}"
                ) from None
            changed = {result.storages[x.storage].data_ptr() for x in result.written}
            if not stand_ins.are_untouched(changed):
                raise UnsupportedError("it changes a value that is an input of its record")
        return result


@contextmanager
def _refusing_on_errors() -> Iterator[None]:
    """The engine relies on the signatures of torch's operations, which a release may change."""
    try:
        yield
    except (AttributeError, LookupError, TypeError) as error:
        raise UnsupportedError(
            f"the engine cannot translate its record with torch {torch.__version__} "
            f"({first_line(error)})"
        ) from None


class _RaisedError(UnsupportedError):
    """The recorded code has raised an exception."""


@contextmanager
def _no_python_side_effects(watch: Watch) -> Iterator[None]:
    """Undoes and refuses any change to Python's state, which a record could not repeat."""
    watch.remember_generators()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        reason = watch.undo()
    if reason:
        raise UnsupportedError(reason)
