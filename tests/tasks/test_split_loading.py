"""Loading a task's splits and validating their columns."""

import pytest
from data_files import load_sample
from fake_glue import write_split

from gguf_glue import GlueError


@pytest.mark.parametrize(
    ("columns", "pattern"),
    [
        ({"sentence": ["a", None], "label": [0, 1]}, "'sentence' at row 1"),
        ({"text": ["a"], "label": [0]}, "no 'sentence' column"),
    ],
)
def test_missing_field_error_names_the_column(tmp_path, columns, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_sample("sst2", data=write_split(tmp_path, "sst2", columns))
