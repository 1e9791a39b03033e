"""Opening the Optuna storage that holds a search. No message shows its password."""

from __future__ import annotations

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, RDBStorage
from sqlalchemy.exc import SQLAlchemyError

from ..._base.errors import HedgerowError
from ..experiment import quiet

_SECRET = re.compile("pass|pwd|secret|token|connect", re.IGNORECASE)
_SQLITE_PATIENCE_SECONDS = 60
_PAUSES_BETWEEN_ATTEMPTS = (0.1, 0.4, 1.0)
_CANNOT_WRITE = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY
_FREE_SPACE = "The disk may be full or read-only. Free some space, and run the same command to carry on."


@contextmanager
def opening(place: Path | str | BaseStorage) -> Iterator[BaseStorage]:
    """A folder's own SQLite file, a database's URL, or a storage that the caller made and keeps."""
    with quiet("optuna"):
        if isinstance(place, BaseStorage):
            yield place
            return
        url = place if isinstance(place, Path) else _parsed(place)
        try:
            storage = _connected(url)
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError, ImportError, RuntimeError) as error:
            raise HedgerowError(f"Cannot open {_describe(url, error)}. {_advice(url, error)}") from None
        try:
            yield storage
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            advice = _FREE_SPACE if _sqlite_code(error) in _CANNOT_WRITE else "Run the same command to carry on."
            raise HedgerowError(f"Cannot use {_describe(url, error)}. {advice}") from None
        finally:
            storage.engine.dispose()


def study_in(storage: BaseStorage, name: str) -> optuna.Study:
    return optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True)


def _parsed(text: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(text)
    except (SQLAlchemyError, ValueError):
        url = None
    # After an @ in a password, the rest of it would be taken for the host, and shown.
    if url is None or (url.password and text.count("@") > 1 + (url.username or "").count("@")):
        raise HedgerowError(
            "--storage must be a URL such as postgresql://USER@HOST/DATABASE or sqlite:///FILE. "
            "Write an @ in a password as %40."
        )
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise HedgerowError("--storage names a database in memory, which no other process sees. Use sqlite:///FILE.")
    return url


def _connected(url: Path | sqlalchemy.URL) -> RDBStorage:
    """Workers that start together on a new database race to make its tables, and the losers must look again."""
    if isinstance(url, Path):  # the folder's lock lets one worker in at a time
        return _database(url)
    for pause in _PAUSES_BETWEEN_ATTEMPTS:
        try:
            return _database(url)
        except (sqlalchemy.exc.DatabaseError, optuna.exceptions.StorageInternalError):
            time.sleep(pause)
    return _database(url)


def _database(url: Path | sqlalchemy.URL) -> RDBStorage:
    if isinstance(url, Path):
        # With a connection of our own, the path need not be spelled as a URL.
        def connect() -> sqlite3.Connection:
            return sqlite3.connect(url, timeout=_SQLITE_PATIENCE_SECONDS, check_same_thread=False)

        return RDBStorage("sqlite://", {"creator": connect, "poolclass": sqlalchemy.QueuePool})
    patient = {"connect_args": {"timeout": _SQLITE_PATIENCE_SECONDS}} if url.get_backend_name() == "sqlite" else {}
    return RDBStorage(url.render_as_string(hide_password=False), {"pool_pre_ping": True, **patient})


def _advice(url: Path | sqlalchemy.URL, error: BaseException) -> str:
    if isinstance(error, ImportError):
        return "Install the database's driver."
    if _sqlite_code(error) in _CANNOT_WRITE:
        return _FREE_SPACE
    if not isinstance(url, Path):
        return "Check --storage."
    return "Run it again." if _sqlite_code(error) == sqlite3.SQLITE_BUSY else "Pass --force to start afresh."


def _sqlite_code(error: BaseException) -> int:
    """SQLite's own code for the cause, without its extension, or else 0."""
    return int(getattr(_cause(error), "sqlite_errorcode", 0)) & 0xFF


def _cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _cause(error.__cause__)


def _describe(url: Path | sqlalchemy.URL, error: BaseException) -> str:
    """The place and the driver's own words. A URL's query may hold a password too."""
    reason = str(_cause(error)).strip().partition("\n")[0].rstrip(".")
    if isinstance(url, Path):
        return f"{url}: {reason}"
    hidden = [value for key, values in url.normalized_query.items() if _SECRET.search(key) for value in values]
    for secret in filter(None, [url.password, *hidden]):
        reason = reason.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return f"{url.set(query={}).render_as_string(hide_password=True)}: {reason}"
