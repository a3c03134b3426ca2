"""Choosing a reader by extension, and reading parquet."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_files import (
    MONTHS,
    assert_only_text_is_prompted,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_text,
)

from gguf_glue import GlueError


def test_json_lines_and_parquet_normalize_column_names_and_keep_text():
    texts = ["NA", "null", "Café, très bon; oui", '"no"', "a\nb", "{{ 7*7 }}", "=1+1", "a\tb|c"]
    labels = ["Good", "Bad", "None"]
    rows = [{"Review ": text, "LABEL": label} for text in texts for label in labels]
    pq.write_table(pa.Table.from_pylist(rows), "reviews.parquet")
    write_text("\n\n".join(map(json.dumps, rows)), "reviews.jsonl")
    expected = {
        index: (f"Review: {row['Review ']}\nLabel?", row["LABEL"]) for index, row in enumerate(rows)
    }
    for name in ("reviews.parquet", "reviews.jsonl"):
        assert load_examples(name) == (("Bad", "Good", "None"), expected)


@parametrize_row_count
@pytest.mark.parametrize("label_column", ["label", "class_id"])
def test_numeric_classes_are_named_from_parquet_metadata(row_count, label_column):
    rows = make_reviews(row_count, MONTHS)
    table = pa.Table.from_pylist(
        [{"text": row["text"], label_column: MONTHS.index(row["label"])} for row in rows]
    )
    metadata = {"info": {"features": {label_column: {"_type": "ClassLabel", "names": MONTHS}}}}
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(metadata)}), "r.parquet"
    )
    assert_only_text_is_prompted(rows, "r.parquet", label=label_column)


def test_unsupported_extension_error_lists_supported_formats():
    with pytest.raises(GlueError, match=r"r\.xlsx .*CSV, TSV, JSONL or parquet"):
        load_examples(write_text("PK", "r.xlsx"))


def test_missing_file_is_an_error():
    with pytest.raises(GlueError, match=r"absent\.csv does not exist"):
        load_examples("absent.csv")
