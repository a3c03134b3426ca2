"""Completing a task from the options and from its data."""

from pathlib import Path

import pytest
import yaml
from data_files import (
    MONTHS,
    assert_only_text_is_prompted,
    extract_suggested_command,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)

from gguf_glue import GlueError, UsageError, list_tasks


@parametrize_row_count
@pytest.mark.parametrize("first_id", [-1, 0, 1])
def test_numeric_classes_can_be_named_in_suggested_task_file(cli, row_count, first_id):
    rows = make_reviews(row_count, MONTHS)
    name = write_rows([row | {"label": MONTHS.index(row["label"]) + first_id} for row in rows])
    message = cli.get_error("tasks", name)
    assert "bare numbers" in message
    assert cli(*extract_suggested_command(message)).exit_code == 0
    labels, _ = load_examples("rows.yaml")
    assert labels == tuple(str(first_id + offset) for offset in range(12))

    content = yaml.safe_load(Path("rows.yaml").read_text())
    write_text(yaml.dump(content | {"labels": MONTHS}), "rows.yaml")
    labels, _ = load_examples("rows.yaml")
    assert labels == tuple(MONTHS)
    assert_only_text_is_prompted(rows, "rows.yaml")


def test_numeric_classes_are_accepted_if_system_prompt_mentions_them():
    name = write_rows(make_reviews(40, [1, 2]))
    labels, _ = load_examples(name, system="Say 1 for bad and 2 for good.")
    assert labels == ("1", "2")
    with pytest.raises(GlueError, match="bare numbers"):
        load_examples(name, system="Be brief.")


def test_numeric_labels_index_a_choices_column():
    rows = [
        {"question": row["text"], "choices": ["x", "y"], "answer": index % 2}
        for index, row in enumerate(make_reviews(40))
    ]
    assert list_tasks(rows)[0].answers == {"x": "A", "y": "B"}


def test_table_without_input_column_is_rejected():
    with pytest.raises(GlueError, match="no column of text"):
        load_examples(write_text("id,label\n1,x\n2,y\n3,y"))


def test_unknown_label_column_error_lists_the_columns():
    with pytest.raises(GlueError, match=r"'lable'.*--label .*text, label"):
        load_examples(write_rows(make_reviews(4)), label="lable")


def test_label_column_cannot_be_an_input():
    with pytest.raises(UsageError, match=r"--columns .*'label'"):
        load_examples(write_rows(make_reviews(4)), columns="text,label")


def test_label_option_is_rejected_for_builtin_task():
    with pytest.raises(UsageError, match=r"--label .*--tasks FILE"):
        load_examples("demo_sentiment", label="text")
