"""Read and write the `run` and `blocks` tables. Each row has a checksum, which SQLite lacks."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from gguf_glue.records import BlockResult, BlockSpan, to_ragged_array
from gguf_glue.store.database import is_empty

# A ragged output is stored flattened, with each row's end offset in an array with this suffix.
_END_OFFSETS_SUFFIX = ".ends"


class StoredBlock(NamedTuple):
    span: BlockSpan
    key: str
    result: BlockResult


def write_documents(database: Connection, **documents: object) -> None:
    """Store each JSON-serializable value in the `run` table, replacing any with the same key."""
    for key, document in documents.items():
        insert_row(database, "run", key, json.dumps(document))


def read_documents(database: Connection) -> dict[str, Any]:
    """Return the parsed documents of the `run` table, by key."""
    return {key: json.loads(text) for key, text in select_rows(database, "run")}


def write_block(database: Connection, span: BlockSpan, key: str, result: BlockResult) -> None:
    """Store a block's numeric outputs as safetensors and its string outputs as JSON."""
    arrays, texts = {}, {}
    for name, rows in result.outputs.items():
        if isinstance(rows[0], str):
            texts[name] = rows.tolist()
        elif rows.dtype == object:
            arrays[name] = np.concatenate(rows)
            arrays[name + _END_OFFSETS_SUFFIX] = np.cumsum([len(row) for row in rows])
        else:
            arrays[name] = np.ascontiguousarray(rows)
    insert_row(
        database,
        "blocks",
        *span,
        key,
        result.token_count,
        float(result.seconds),
        safetensors.numpy.save(arrays),
        json.dumps(texts),
    )


def read_blocks(database: Connection) -> Iterator[StoredBlock]:
    """Yield each row of `blocks` as its span, cache key and decoded result, after verifying it."""
    for *span, key, token_count, seconds, arrays, texts in select_rows(database, "blocks"):
        outputs = {name: np.array(rows, object) for name, rows in json.loads(texts).items()}
        outputs |= safetensors.numpy.load(arrays)
        ragged_names = [name for name in outputs if name + _END_OFFSETS_SUFFIX in outputs]
        for name in ragged_names:
            end_offsets = outputs.pop(name + _END_OFFSETS_SUFFIX)
            outputs[name] = to_ragged_array(np.split(outputs[name], end_offsets[:-1]))
        yield StoredBlock(BlockSpan(*span), key, BlockResult(outputs, token_count, seconds))


def insert_row(database: Connection, table: str, *cells: object) -> None:
    """Insert or replace a row of `table`, appending the checksum of `cells`."""
    row = (*cells, _compute_checksum(cells))
    database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' for _ in row)})", row)


def select_rows(database: Connection, table: str) -> Iterator[list[Any]]:
    """Yield the verified rows of `table` without their checksums; none for an empty database."""
    if not is_empty(database):
        yield from verify_rows(database.execute(f"SELECT * FROM {table}"))


def verify_rows(rows: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    """Yield each row without its last cell. Raise ValueError unless that is the row's checksum."""
    for *cells, checksum in rows:
        if _compute_checksum(cells) != checksum:
            raise ValueError("a row does not match its checksum")
        yield cells


def _compute_checksum(cells: Sequence[object]) -> int:
    return zlib.crc32(json.dumps(cells, default=bytes.hex).encode())
