"""The SQLite tables of a results file, and transactions on one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from safetensors import SafetensorError

from gguf_glue.errors import GlueError

CURRENT_FORMAT = 3
OLDEST_FORMAT = 2
APPLICATION_ID = int.from_bytes(b"GLUE")
RESULTS_SUFFIX = ".sqlite"
_SQLITE_MAGIC = b"SQLite format 3\0"
_BUSY_TIMEOUT_SECONDS = 60

_CREATE_STATEMENTS = (
    "CREATE TABLE run (key TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL)",
    """CREATE TABLE wordings (
        split TEXT, number INTEGER, json TEXT NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (split, number))""",
    """CREATE TABLE examples (
        split TEXT, position INTEGER, wording INTEGER NOT NULL, row INTEGER NOT NULL,
        group_id INTEGER NOT NULL, gold REAL, text TEXT NOT NULL, metadata TEXT,
        PRIMARY KEY (split, position))""",
    """CREATE TABLE blocks (
        split TEXT, start INTEGER, stop INTEGER, key TEXT NOT NULL, tokens INTEGER NOT NULL,
        seconds REAL NOT NULL, arrays BLOB NOT NULL, texts TEXT NOT NULL,
        checksum INTEGER NOT NULL, PRIMARY KEY (split, start, stop))""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {CURRENT_FORMAT}",
)
# SQLite result codes that are caused by the environment, and not by the file's content.
_ENVIRONMENT_ERROR_CODES = ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "BUSY")


class DamagedResultsError(GlueError):
    """A results file is truncated, or its content does not match its checksums or its schema."""


def is_results_file(path: Path) -> bool:
    """Return whether `path` has the results suffix, or is a SQLite database under another name."""
    if path.suffix == RESULTS_SUFFIX:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


@contextmanager
def open_transaction(path: Path, *, writable: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection inside one transaction, which is committed unless the block raises.

    `path` must be a results file of a supported format, or empty; a missing file is created.
    `writable` takes the write lock at once. An I/O, permission or lock error becomes a GlueError.
    Other SQLite errors, and a SafetensorError, KeyError, TypeError or ValueError in the block,
    become DamagedResultsError.
    """
    try:
        with closing(sqlite3.connect(path, _BUSY_TIMEOUT_SECONDS)) as database, database:
            database.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
            if not is_empty(database):
                _validate_format(path, database)
            yield database
    except (sqlite3.DatabaseError, SafetensorError, KeyError, TypeError, ValueError) as error:
        error_name = getattr(error, "sqlite_errorname", "")
        if any(code in error_name for code in _ENVIRONMENT_ERROR_CODES):
            raise GlueError(
                f"Could not access {path} ({error}). Check the free disk space and the "
                "permissions, then repeat the command. Saved work is kept."
            ) from error
        raise DamagedResultsError(
            f"{path} is damaged. Copy it again, or move it away and score the model again."
        ) from error


def create_tables(database: sqlite3.Connection) -> None:
    """Turn an empty database into a results file of the current format."""
    for statement in _CREATE_STATEMENTS:
        database.execute(statement)


def is_empty(database: sqlite3.Connection) -> bool:
    """Return whether the database has no tables."""
    return not database.execute("SELECT 1 FROM sqlite_master").fetchone()


def get_format(database: sqlite3.Connection) -> int:
    """Return the results format number, or 0 for an empty database."""
    return _read_pragma(database, "user_version")


def _read_pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _validate_format(path: Path, database: sqlite3.Connection) -> None:
    """Raise unless the database is a complete results file of a supported format.

    Truncation, a view or a trigger raises ValueError; another application or format, GlueError.
    """
    # SQLite would read the missing end of the last page as zeros.
    expected_bytes = _read_pragma(database, "page_count") * _read_pragma(database, "page_size")
    if path.stat().st_size < expected_bytes:
        raise ValueError("the file is truncated")
    if _read_pragma(database, "application_id") != APPLICATION_ID:
        raise GlueError(f"{path} is not a results file. Pass one that `gguf-glue run` wrote.")
    file_format = get_format(database)
    if not OLDEST_FORMAT <= file_format <= CURRENT_FORMAT:
        remedy = "Upgrade gguf-glue" if file_format > CURRENT_FORMAT else "Score the model again"
        raise GlueError(
            f"{path} has results format {file_format}, but this version reads formats "
            f"{OLDEST_FORMAT} to {CURRENT_FORMAT}. {remedy}."
        )
    if database.execute("SELECT 1 FROM sqlite_master WHERE NOT rootpage").fetchone():
        raise ValueError("a view or trigger would execute untrusted SQL")
