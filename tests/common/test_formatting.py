"""Formatting of single values."""

from hypothesis import example, given
from hypothesis import strategies as st

from gguf_glue.common.formatting import deduplicate_names


def test_repeated_names_are_numbered_in_order():
    assert deduplicate_names(["a", "b", "a", "a"]) == ["a", "b", "a #2", "a #3"]


@given(st.lists(st.sampled_from(["a", "a #2", "a #3", "a #2 #2", "b"])))
@example(["a", "a", "a #2"])
def test_deduplicated_names_are_unique_and_first_occurrences_are_unchanged(names):
    unique_names = deduplicate_names(names)
    assert len(set(unique_names)) == len(names)
    assert all(unique_names[names.index(name)] == name for name in names)
