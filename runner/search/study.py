"""Stores a sweep in two Optuna studies: one for its trials, and one for its finalists' runs.

Each trial is one user attribute, so it is written atomically. Optuna's own fields repeat it for
Optuna's tools.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import RDBStorage
from optuna.trial import TrialState

from runner.errors import InputError, TrainingError
from runner.search.databases import Database, database_errors
from runner.search.definition import Definition
from runner.search.file import FORMAT_VERSION, require_readable
from runner.search.objective import DIRECTIONS, values
from runner.search.trials import Outcome, Trial

_ATTRIBUTE = "runner"
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


class Study:
    def __init__(self, database: Database, definition: Definition, must_exist: bool) -> None:
        self.trials: list[Trial] = []
        self.reruns: list[Trial] = []
        self.database, self._settings = database, definition.settings
        self._axes = {each.axis: each.for_optuna() for each in definition.space}
        self._name = name = definition.study_name
        with database_errors(database, InputError), database.lock():
            self._storage = _storage(database)
            try:
                if must_exist and name not in optuna.get_all_study_names(self._storage):
                    raise InputError(f"{database.label} has no study '{name}' to resume.")
                names = name, f"{name}/finalists"
                self._studies = [self._open(each, definition.identity()) for each in names]
                self._ids = list(map(self._storage.get_study_id_from_name, names))
                self._read()
            except BaseException:
                self.close()
                raise

    @property
    def runs(self) -> list[Trial]:
        return self.trials + self.reruns

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """While the lock is held, `trials` and `reruns` are up to date and may be changed."""
        with database_errors(self.database, TrainingError), self.database.lock():
            if self.database.shared:
                self._read()
            yield

    def add(self, trial: Trial) -> None:
        study, known = self._study_of(trial)
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=trial.point or {},
            distributions=self._axes if trial.point else {},
            user_attrs={_ATTRIBUTE: asdict(trial)},
        )
        self._storage.create_new_trial(study, template)
        known.append(trial)

    def update(self, trial: Trial) -> None:
        study, known = self._study_of(trial)
        row = self._storage.get_trial_id_from_study_id_trial_number(study, trial.number)
        self._storage.set_trial_user_attr(row, _ATTRIBUTE, asdict(trial))
        known[trial.number] = trial
        if trial.state != "running":
            result = values(trial, self._settings) if trial.state == "finished" else None
            self._storage.set_trial_state_values(row, _STATES[trial.state], result)

    def _study_of(self, trial: Trial) -> tuple[int, list[Trial]]:
        """Returns the id of the Optuna study that stores the trial, and that study's trials."""
        if trial.finalist is None:
            return self._ids[0], self.trials
        return self._ids[1], self.reruns

    def _open(self, name: str, identity: dict[str, Any]) -> optuna.Study:
        study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            directions=DIRECTIONS[self._settings.objective],
            load_if_exists=True,
        )
        if (stored := study.user_attrs.get(_ATTRIBUTE)) is None and not study.get_trials(False):
            study.set_user_attr(_ATTRIBUTE, {"format_version": FORMAT_VERSION} | identity)
            return study
        where = f"the study '{self._name}' in {self.database.label}"
        if stored is None:
            raise InputError(f"{where} is not runner's. Give another name as sweep.study.")
        require_readable(Path(self._name), stored.pop("format_version"))
        if change := _first_change("", stored, identity):
            raise InputError(
                f"{where} was made with {change}, so its trials would not compare. Put that back, "
                f"or start a new sweep{' with another sweep.study' * self.database.shared}."
            )
        return study

    def _read(self) -> None:
        for study, known in zip(self._studies, (self.trials, self.reruns), strict=True):
            for row in study.get_trials(deepcopy=False):
                if row.number >= len(known) or known[row.number].state == "running":
                    plain = row.user_attrs[_ATTRIBUTE]
                    trial = Trial(**plain | {"outcome": Outcome(**plain["outcome"])})
                    known[row.number : row.number + 1] = [trial]


def _storage(database: Database) -> RDBStorage:
    try:
        return RDBStorage(database.url)
    except RuntimeError as error:  # another version of Optuna made the tables
        raise InputError(f"cannot use the study in {database.label}: {error}") from None


def _first_change(key: str, then: Any, now: Any) -> str | None:
    if isinstance(then, list) and isinstance(now, list) and key == ".config":
        changes = (_first_change("", *pair) for pair in zip(then, now, strict=False))
    elif isinstance(then, dict) and isinstance(now, dict):
        # Ignore config keys that a later version of runner added.
        names = then | now if key.startswith((".space", ".env.kwargs")) else then
        changes = (_first_change(f"{key}.{n}", then.get(n), now.get(n)) for n in names)
    else:
        return None if then == now else f"{key[1:]}={then} and not {now}"
    return next(filter(None, changes), None)
