"""JSON and JSON Lines layouts."""

import json

import pandas as pd
import pytest
from data_files import (
    assert_only_text_is_prompted,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_text,
)

from gguf_glue import GlueError


@pytest.mark.parametrize("indent", [0, 1])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "list"])
def test_every_pandas_orient_is_read(orient, indent):
    rows = make_reviews(40)
    frame = pd.DataFrame(rows)
    if orient == "list":
        text = json.dumps(frame.to_dict("list"), indent=indent or None)
    else:
        text = frame.to_json(orient=orient, indent=indent)
    assert_only_text_is_prompted(rows, write_text(text, "rows.json"))


@parametrize_row_count
def test_single_nested_list_is_read_and_several_require_a_key(row_count):
    rows = make_reviews(row_count)
    name = write_text(json.dumps({"v": 1, "data": rows}, indent=1), "rows.json")
    assert_only_text_is_prompted(rows, name)
    write_text(json.dumps({"train": rows, "test": rows}), name)
    with pytest.raises(GlueError, match=r"train, test.*key: test"):
        load_examples(name)


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ('{"text": "a", "label": 1}\n{text', "line 2, is not JSON"),
        ('{"text": "\\ud83d\\ude00"}\n{"text": "cut \\ud83d"}', r"'\\ud83d', at line 2"),
    ],
    ids=["syntax error", "unpaired surrogate"],
)
def test_invalid_json_error_names_the_line(content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_examples(write_text(content, "rows.jsonl"))
