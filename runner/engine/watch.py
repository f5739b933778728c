"""Notices changes to the Python values that recorded code reads, which its record has frozen."""

import dis
import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from runner.engine.reachable import MISSING, PLAIN, Place, Reachable
from runner.engine.refusal import UnsupportedError
from runner.extension import native

_SEEDING = {"manual_seed", "fork_rng", "set_rng_state"}
_as_text = partial(json.dumps, default=np.ndarray.tolist)  # to compare states that hold arrays


class Watch:
    """Remembers the values that the functions and modules in `roots` can read."""

    def __init__(self, roots: Sequence[object]) -> None:
        self.reachable = found = Reachable(roots)
        self.places = found.places
        self.remember_generators()
        self.ignore(set())

    def remember_generators(self) -> None:
        """Other code, such as an env, may draw from them between two recordings."""
        self._generator_states = [_state_of(each) for each, _ in self.reachable.generators]

    def settings(self) -> str:
        """Describes the numbers, flags and texts that the code can read."""
        plain = (p for p in self.places if p.is_variable and isinstance(p.value, PLAIN))
        return repr(sorted((place.name, repr(place.value)) for place in plain))

    def unchanged(self) -> bool:
        return self._first_changed(0) < 0 or not any(self.changed())

    def changed(self) -> Iterator[Place]:
        index = -1
        while (index := self._first_changed(index + 1)) >= 0:
            place = self.places[index]
            names = self._changed_attributes(place)
            if names is None or names & self.reachable.names:
                yield place
            else:  # the code uses none of these attributes
                self.places[index] = place._replace(value=len(place.key))
                self.ignore(set())

    def ignore(self, identities: set[tuple[int, object]]) -> None:
        self.places = [place for place in self.places if place.identity not in identities]
        entries = [(None if p.source is len else p.source, p.key, p.value) for p in self.places]
        self._first_changed = native.Expectations(entries, MISSING).first_changed

    def require_repeatable(self, is_random: bool) -> None:
        """Refuses code that may keep state where no comparison would show it."""
        for name in self.reachable.iterators:
            raise UnsupportedError(f"it takes values from the iterator {name}{self._line_of(name)}")
        for name in _SEEDING & self.reachable.names:
            if is_random and (line := self._line_of(name)):
                raise UnsupportedError(f"it seeds torch's random numbers itself{line}")

    def undo(self) -> str | None:
        """Restores all changed values, and describes the first change that is not of a mode."""
        reasons = []
        for place in [*self.changed()]:
            name, key = place.name, place.key if isinstance(place.key, str) else place.name
            if names := self._changed_attributes(place):
                key = min(names)
                name = f"{name.split()[-1]}.{key}"
            if place.write:
                place.write(place.value)
            if key != "training":
                reasons.append(f"it changes {name}{self._line_of(key)}, which is Python's state")
        generators = zip(self.reachable.generators, self._generator_states, strict=True)
        for (generator, name), state in generators:
            if _as_text(_state_of(generator)) != _as_text(state):
                _set_state(generator, state)
                line = self._line_of(name)
                reasons.append(
                    f"it draws from a generator of Python's or numpy's{line}; use torch's"
                )
        return reasons[0] if reasons else None

    def _changed_attributes(self, place: Place) -> set[str] | None:
        """Returns the names added or removed, if the place is an object's count of attributes."""
        names = self.reachable.attribute_names.get(id(place.key)) if place.source is len else None
        return None if names is None else names.symmetric_difference(place.key)

    def _line_of(self, name: str) -> str:
        """Returns " (FILE:LINE)" where the user assigns the name, or else first uses it."""
        first_use, line = "", 0
        for code in self.reachable.user_code:
            starts = dict(dis.findlinestarts(code))
            for op in dis.get_instructions(code):
                line = starts.get(op.offset) or line
                if op.argval == name.rpartition(".")[2]:
                    location = f" ({code.co_filename}:{line})"
                    if op.opname.startswith("STORE"):
                        return location
                    first_use = first_use or location
        return first_use


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.setstate(state) if hasattr(generator, "setstate") else generator.set_state(state)
