"""Read a parquet, JSON, JSON Lines, CSV or TSV file, chosen by its extension."""

import os
from pathlib import Path

from gguf_glue.data import limits
from gguf_glue.data.readers.delimited import read_delimited
from gguf_glue.data.readers.in_memory import convert_arrow_table
from gguf_glue.data.readers.json_rows import JSON_SUFFIXES, read_json
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError

_DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_PARQUET_BATCH_ROWS = 1024


def require_supported_format(path: Path) -> None:
    """Raise unless the extension of `path` is one that `read_data_file` reads."""
    if path.suffix.lower() not in (".parquet", *JSON_SUFFIXES, *_DELIMITED_SUFFIXES):
        raise GlueError(f"{path} is not CSV, TSV, JSONL or parquet. Save it as one of those.")


def read_data_file(path: Path, label_names: list[str], json_key: str | None = None) -> Table:
    """Return the table in `path`.

    In CSV, a line that holds one of `label_names` is preferred as the header. In JSON, `json_key`
    names the list of rows. Raise if the file is missing, unreadable or of an unsupported format.
    """
    if not path.is_file():
        raise GlueError(f"{path} does not exist. A task file's `file` is relative to its folder.")
    require_supported_format(path)
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return read_parquet([path])
    if suffix in JSON_SUFFIXES:
        return read_json(path, json_key)
    return read_delimited(path, label_names)


def read_parquet(paths: list[Path]) -> Table:
    """Return the concatenated rows of the parquet shards at `paths`, within the size limits."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    origin = str(paths[0])
    try:
        # A path that is passed as bytes need not be valid UTF-8.
        shards = [pq.ParquetFile(pa.OSFile(os.fsencode(path))) for path in paths]
        row_count = sum(shard.metadata.num_rows for shard in shards)
        limits.check_table_size(row_count, origin, shards[0].metadata.num_columns)
        # Check after each batch, because the compressed size does not bound the decompressed size.
        batches = []
        decompressed_bytes = 0
        for shard in shards:
            for batch in shard.iter_batches(_PARQUET_BATCH_ROWS):
                batches.append(batch)
                decompressed_bytes += batch.nbytes
                limits.check_data_size(decompressed_bytes, origin)
        arrow_table = pa.Table.from_batches(batches, shards[0].schema_arrow)
    except (pa.ArrowException, OSError) as error:
        raise GlueError(
            f"{origin} is not a readable parquet file. Download or export it again."
        ) from error
    return convert_arrow_table(arrow_table, origin)
