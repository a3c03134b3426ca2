"""Tables that are passed from Python."""

import pandas as pd
import pytest
from data_files import load_examples

from gguf_glue import GlueError


@pytest.mark.parametrize(
    ("rows", "pattern"),
    [
        ([{}, {}], "is empty"),
        ([{"text": "a", "label": pd.NA}], "unlabelled at row 0"),
        ([{"text": "a", "Text": "b", "label": "x"}], "two columns .*'text'"),
    ],
)
def test_invalid_list_of_dicts_is_rejected(rows, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_examples(rows)
