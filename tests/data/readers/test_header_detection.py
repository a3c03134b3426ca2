"""Telling a header from a title and from a data row."""

import pytest
from data_files import (
    assert_only_text_is_prompted,
    load_sample,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)


@parametrize_row_count
@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv"])
def test_table_without_header_is_read_with_columns_by_position(row_count, name):
    rows = [
        {"label": row["label"], "text": f"{row['text']}, so"} for row in make_reviews(row_count)
    ]
    write_rows(rows, name, header=False)
    assert_only_text_is_prompted(rows, name)
    assert_only_text_is_prompted(rows, name, label="1", columns="2")


@pytest.mark.parametrize(
    ("first_lines", "relabel_start", "label"),
    [
        ("Remark,Good", 0, "bad"),
        ("Exported by,Jane\nMessage,Team", 0, "bad"),
        ("", 0, "text"),
        ("", 20, "label"),
    ],
)
def test_header_and_data_rows_are_not_confused(first_lines, relabel_start, label):
    rows = make_reviews(40)
    for row in rows[relabel_start : relabel_start + 10 : 2]:
        row["label"] = label
    lines = [first_lines, *(f"{row['text']},{row['label']}" for row in rows)]
    assert load_sample(write_text("\n".join(lines))).split.row_count == 40
