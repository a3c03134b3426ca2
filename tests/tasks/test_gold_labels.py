"""Reading and validating each row's gold label."""

from pathlib import Path

import pytest
from data_files import load_sample, sort_by_row, write_text
from fake_glue import write_split
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue import GlueError

SPECIAL_TEXTS = ["NA", "null", "", "{{ 7 * 7 }}", 'a "b"\t☃\n', "=1+1"]
CLASS_NAMES = ["negative", "positive"]


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from(SPECIAL_TEXTS), st.integers(0, 1)), min_size=1))
def test_gold_does_not_depend_on_label_representation(examples):
    texts = [text for text, _ in examples]
    class_ids = [class_id for _, class_id in examples]
    text_labels = [f" {CLASS_NAMES[class_id].title()}" for class_id in class_ids]
    representations = [
        ({"sentence": texts, "label": class_ids}, CLASS_NAMES),
        ({"sentence": texts, "label": [1 - class_id for class_id in class_ids]}, CLASS_NAMES[::-1]),
        ({"sentence": texts, "label": class_ids}, None),
        ({"Sentence ": texts, "LABEL": text_labels}, None),
    ]
    question = "\nQuestion: Is this sentence positive or negative?"
    for columns, class_names in representations:
        data_directory = write_split(Path("data"), "sst2", columns, class_names)
        sample = load_sample("sst2", data=data_directory, prompt="lm-eval")
        assert sort_by_row(sample, sample.inputs) == [text + question for text in texts]
        assert sort_by_row(sample, sample.gold) == class_ids


@pytest.mark.parametrize(
    ("labels", "pattern"), [([0, 2], "label 2 at row 1"), ([0, None], "unlabelled at row 1")]
)
def test_invalid_benchmark_label_error_names_the_row(tmp_path, labels, pattern):
    write_split(tmp_path, "sst2", {"sentence": ["a", "b"], "label": labels})
    with pytest.raises(GlueError, match=pattern):
        load_sample("sst2", data=tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("rows.csv", "text,label\na,x\n\nb,\n", "unlabelled at line 4"),
        ("rows.jsonl", '{"text": "a", "label": ["x", "y"]}', "several labels at line 1"),
    ],
)
def test_row_without_exactly_one_label_error_names_the_line(name, content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_sample(write_text(content, name))
