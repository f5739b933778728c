"""The database of a study. Launches that share one lock it, and detect each other's exit."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy
from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from runner.errors import InputError, RunnerError
from runner.search.addresses import without_password

_LOCK_KEY = int.from_bytes(b"runner", "big")  # of the PostgreSQL advisory lock
_EXAMPLE = "postgresql://USER@HOST:5432/DATABASE"


class Sqlite:
    """Serves one launch at a time, which the lock on the sweep's folder ensures."""

    shared = False

    def __init__(self, path: Path) -> None:
        self.url = sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()
        self.label, self.owner = str(path), _new_owner()

    def lock(self) -> AbstractContextManager[None]:
        return nullcontext()

    def is_alive(self, owner: int) -> bool:
        return owner == self.owner

    def close(self) -> None:
        pass


class Postgres:
    """Each launch holds an advisory lock, which the server frees when its connection ends."""

    shared = True

    def __init__(self, address: str) -> None:
        url = _postgres_url(address)
        self.url = url.render_as_string(hide_password=False)
        self.label, self.owner = without_password(address), _new_owner()
        self._engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT")
        with database_errors(self, InputError):
            self._connection = self._engine.connect()
            # Without keepalives, a machine that loses power would count as alive for hours.
            for setting in ("idle = 60", "interval = 10", "count = 6"):
                self._connection.exec_driver_sql(f"SET tcp_keepalives_{setting}")
            self._call("pg_advisory_lock", self.owner)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other launches from reading or writing."""
        self._call("pg_advisory_lock", _LOCK_KEY)
        try:
            yield
        finally:
            if not self._connection.invalidated:  # a Ctrl-C during a call invalidates it
                self._call("pg_advisory_unlock", _LOCK_KEY)

    def is_alive(self, owner: int) -> bool:
        # This lock lasts for one statement.
        return owner == self.owner or not self._call("pg_try_advisory_xact_lock_shared", owner)

    def close(self) -> None:
        self._connection.close()
        self._engine.dispose()

    def _call(self, function: str, key: int) -> object:
        statement = sqlalchemy.text(f"SELECT {function}(CAST(:key AS bigint))")
        return self._connection.execute(statement, {"key": key}).scalar()


Database = Sqlite | Postgres  # its `url` may hold a password, so messages show its `label`


def _new_owner() -> int:
    """Returns an id for this launch."""
    return secrets.randbits(52)  # every JSON reader keeps 52 bits exact


def _postgres_url(address: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(address)
    except (ArgumentError, ValueError):
        url = None
    # An @ in the host is the rest of a password.
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}":
        raise InputError(
            f"sweep.storage takes a PostgreSQL address, as in {_EXAMPLE}, with an @ in a password "
            "written as %40. Leave it out for SQLite in the sweep's folder."
        )
    if not find_spec("psycopg"):
        raise InputError('sweep.storage needs psycopg. In the checkout: pip install ".[postgres]".')
    url = url.set(drivername="postgresql+psycopg")
    return url.update_query_dict({"connect_timeout": url.query.get("connect_timeout", "20")})


@contextmanager
def database_errors(database: Database, kind: type[RunnerError]) -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        reason = str(getattr(cause, "orig", cause)).partition("\n")[0].rstrip(".")
        advice = " Set PGPASSWORD, or give sweep.storage with it." * ("password" in reason)
        raise kind(f"cannot use the study in {database.label}: {reason}.{advice}") from None
