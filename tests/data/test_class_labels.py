"""Invalid labels are rejected by line, and unusual valid ones are accepted."""

import pytest
from data_files import (
    MONTHS,
    extract_suggested_command,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)

from gguf_glue import GlueError
from gguf_glue.common.progress import Progress
from gguf_glue.tasks.task_dataset import build_eval_set


@parametrize_row_count
@pytest.mark.parametrize("invalid_label", ["NA", "?", "-1", "goood", "182", "Total"])
def test_invalid_label_in_one_row_is_rejected_with_its_line(row_count, invalid_label):
    rows = make_reviews(row_count)
    rows[30]["label"] = invalid_label
    with pytest.raises(GlueError, match=r"rows\.csv, line 32,") as error:
        load_examples(write_rows(rows))
    assert f"'{invalid_label}'" in str(error.value)


@parametrize_row_count
@pytest.mark.parametrize("invalid_label", ["goood", "go od", "TODO", "bad/good"])
def test_invalid_label_in_several_rows_is_rejected_with_its_first_line(row_count, invalid_label):
    rows = make_reviews(row_count * 2)
    for row in rows[: row_count // 20]:
        row["label"] = invalid_label
    with pytest.raises(GlueError, match=f"line 2, .*'{invalid_label}'"):
        load_examples(write_rows(rows))


def test_whitespace_label_is_rejected_with_its_line():
    rows = make_reviews(40)
    rows[4]["label"] = " "
    with pytest.raises(GlueError, match=r"line 5, .*missing"):
        load_examples(write_rows(rows, "rows.jsonl"))


def test_typo_among_many_small_classes_names_intended_label():
    rows = make_reviews(40, ["January", "February", *MONTHS[2:]])
    rows[1]["label"] = "Febuary"
    with pytest.raises(GlueError, match=r"line 3, .*'Febuary'.*'february'"):
        load_examples(write_rows(rows))


def test_suggested_task_file_keeps_rare_class(cli):
    rows = make_reviews(100)
    rows[5]["label"] = "fraud"
    message = cli.get_error("tasks", write_rows(rows))
    assert cli(*extract_suggested_command(message)).exit_code == 0
    labels, _ = load_examples("rows.yaml")
    assert labels == ("bad", "fraud", "good")


def test_long_tailed_classes_are_accepted():
    row_labels = [name for rank, name in enumerate(MONTHS, 1) for _ in range(rank * rank // 3 + 1)]
    labels, _ = load_examples(write_rows(make_reviews(len(row_labels), row_labels)))
    assert len(labels) == 12


def test_rare_class_of_two_is_accepted():
    labels, _ = load_examples(write_rows(make_reviews(100, ["good"] * 99 + ["bad"])))
    assert labels == ("bad", "good")


@pytest.mark.parametrize(
    "row_labels",
    [["1,000", "5,000", "lots"], ["B", "B-", "B+"], ["relevant"] * 30 + ["irrelevant", "x", "x"]],
)
def test_similar_but_distinct_labels_are_accepted(row_labels):
    labels, _ = load_examples(write_rows(make_reviews(2 * len(row_labels), row_labels)))
    assert len(labels) == 3


@parametrize_row_count
@pytest.mark.parametrize(
    ("labels", "cell"),
    [(["0", "3"], "0,3"), (["bad", "good"], "bad|good"), (["bad", "good"], "['bad', 'good']")],
)
def test_multi_label_cell_is_rejected(row_count, labels, cell):
    rows = make_reviews(row_count, labels)
    rows[9]["label"] = cell
    with pytest.raises(GlueError, match=r"line 11, .*several labels"):
        load_examples(write_rows(rows, "rows.tsv"))


@parametrize_row_count
def test_case_variants_merge_into_most_frequent_spelling_with_warning(row_count):
    rows = make_reviews(row_count, ["Billing", "iOS app"])
    rows[0]["label"] = "billing"
    progress = Progress()
    (sample,) = build_eval_set({"tasks": write_rows(rows), "limit": 400}, progress).task_samples
    assert {prompt.answers for prompt in sample.prompts} == {("Billing", "iOS app")}
    assert progress.warnings[0].startswith("In rows.csv, 'billing' counts as 'Billing'.")


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ("text,label\na,x\nb,X ", "single class, 'x'"),
        ("text,label\n" + "".join(f"t,{n}\n" for n in range(3000)), "3,000 classes"),
        ("text,label\na,x\nb,y\nc,y.", r"line 4, .*'y\.'.*'y'"),
    ],
    ids=["single class", "too many classes", "trailing period"],
)
def test_invalid_class_set_is_rejected(content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_examples(write_text(content))
