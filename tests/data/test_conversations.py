"""Conversations in a column of a labelled table."""

import json

import pytest
from data_files import load_examples, make_reviews, write_rows

from gguf_glue.records import Message


@pytest.mark.parametrize("serialize", [json.dumps, str])
def test_conversation_serialized_in_csv_cell_is_parsed(serialize):
    reviews = make_reviews(40)
    rows = []
    for review in reviews:
        messages = [
            {"role": "user", "content": review["text"]},
            {"role": "assistant", "content": review["label"]},
        ]
        rows.append({"chat": serialize(messages), "label": review["label"]})
    _, examples = load_examples(write_rows(rows))
    assert examples[3] == ((Message("user", reviews[3]["text"]),), reviews[3]["label"])
