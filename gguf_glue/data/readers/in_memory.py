"""Convert an in-memory table: pandas, `datasets`, Arrow, or a list of dicts."""

import json
from collections.abc import Mapping
from typing import Any

from gguf_glue.data import limits
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table, normalize_row_keys, require_distinct_columns
from gguf_glue.errors import UsageError


def is_table(value: object) -> bool:
    """Return whether `value` is a non-empty list of mappings, or a pandas or `datasets` object."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    return hasattr(value, "iloc") or hasattr(value, "features")


def convert_table(table: Any, origin: str) -> Table:
    """Return a Dataset, a DataFrame or a list of mappings as a `Table`, within the size limits.

    Column names are normalized, and NaN and NA outside a Dataset become None. Raise UsageError for
    another container type, such as a Series.
    """
    if hasattr(table, "features") and hasattr(table, "__len__"):
        return _convert_dataset(table, origin)
    is_data_frame = hasattr(table, "iloc") and hasattr(table, "columns")
    records = _convert_data_frame_to_records(table, origin) if is_data_frame else table
    if not isinstance(records, list | tuple):
        raise UsageError(
            f"`tasks` cannot take a {type(table).__name__}. Pass a DataFrame or a Dataset."
        )
    limits.check_table_size(len(records), origin)
    rows = [{name: _convert_cell(cell) for name, cell in record.items()} for record in records]
    return Table(origin, normalize_row_keys(rows, origin))


def convert_arrow_table(arrow_table: Any, origin: str) -> Table:
    """Return an Arrow table as a `Table`, with the ClassLabel names in its schema's metadata.

    Column names are normalized. Raise if two of them normalize equally.
    """
    metadata = json.loads((arrow_table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    class_names = {
        normalize_name(column): feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
    columns = list(map(normalize_name, arrow_table.column_names))
    require_distinct_columns(columns, origin)
    return Table(origin, arrow_table.rename_columns(columns).to_pylist(), class_names)


def _convert_dataset(dataset: Any, origin: str) -> Table:
    """Return a `datasets.Dataset` as a `Table`, keeping its ClassLabel names."""
    limits.check_table_size(len(dataset), origin, len(dataset.features))
    metadata = dataset.features.arrow_schema.metadata
    arrow_table = dataset.with_format("arrow")[:].replace_schema_metadata(metadata)
    limits.check_data_size(arrow_table.nbytes, origin)
    return convert_arrow_table(arrow_table, origin)


def _convert_data_frame_to_records(frame: Any, origin: str) -> Any:
    """Return a DataFrame as a list of dicts, with None for NA and a named index as columns."""
    limits.check_table_size(len(frame), origin, len(frame.columns))
    require_distinct_columns(map(normalize_name, frame.columns), origin)
    if any(frame.index.names) and set(frame.index.names).isdisjoint(frame.columns):
        frame = frame.reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _convert_cell(cell: Any) -> Any:
    """Return `cell` with numpy values as built-in ones, and None for NaN, NA and NaT.

    Unpaired surrogates in a string become "?".
    """
    if hasattr(cell, "tolist"):  # a numpy array or scalar
        cell = cell.tolist()
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()  # an unpaired surrogate cannot be saved
    return None if str(cell) in ("nan", "<NA>", "NaT") else cell
