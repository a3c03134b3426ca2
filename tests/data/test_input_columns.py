"""A column that leaks the label would give a plausible but wrong score."""

import random

import pytest
from data_files import (
    add_column,
    assert_only_text_is_prompted,
    extract_suggested_command,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)

from gguf_glue import list_tasks

pytestmark = parametrize_row_count


def make_rating(index, label):
    """Return 1 or 2 for a bad review, and 4 or 5 for a good one."""
    return index // 2 % 2 + (4 if label == "good" else 1)


@pytest.mark.parametrize(
    "make_cell",
    [
        lambda index, label: "" if index == 7 else f"{label} team",
        lambda index, label: ["late", "dirty", "rude"][index % 3] if label == "bad" else "",
        lambda index, label: f"{make_rating(index, label)} stars",
        make_rating,
        lambda index, label: {"gold": label, "n": index},
        lambda index, label: f"train/{label}/{index}.txt",
    ],
    ids=["renamed label", "blank for one class", "rating text", "rating", "nested", "path"],
)
def test_column_that_leaks_label_is_excluded(row_count, make_cell):
    rows = make_reviews(row_count)
    name = write_rows(add_column(rows, "more", make_cell), "rows.jsonl")
    assert_only_text_is_prompted(rows, name)


@pytest.mark.parametrize(
    ("make_cell", "reason"),
    [
        (lambda index, label: index * 7919 % 100_003, "numbers"),
        (lambda index, label: {"gold": int(label == "good"), "n": index}, "nested"),
        (lambda index, label: f"it is {label} because of the reason {index}", "leak"),
        (
            lambda index, label: f"a long note on the fault {index}" if label == "bad" else "",
            "leak",
        ),
    ],
)
def test_ambiguous_column_is_an_error_that_suggests_columns(cli, row_count, make_cell, reason):
    rows = make_reviews(row_count)
    name = write_rows(add_column(rows, "more", make_cell), "rows.jsonl")
    message = cli.get_error("tasks", name)
    assert reason in message
    assert extract_suggested_command(message) == ["tasks", name, "--columns", "text"]
    assert_only_text_is_prompted(rows, name, columns="text")
    _, examples = load_examples(name, columns="text,more")
    assert all("\nMore: " in text for text, _ in examples.values())


def test_uninformative_columns_are_inputs_but_ids_and_dates_are_not(row_count):
    generator = random.Random(1)
    rows = make_reviews(row_count)
    rows = add_column(rows, "text_id", lambda *_: generator.choice(["pagi", "kucing x"]))
    rows = add_column(rows, "subject", lambda i, _: f"on order {i} of mine" if i % 5 else "")
    rows = add_column(rows, "review_id", lambda i, _: f"r{i}")
    rows = add_column(rows, "sent", lambda i, _: f"2026-01-{i % 28 + 1:02} 10:00")
    description = list_tasks(write_rows(rows))[0].understood
    assert description["Shown"] == "'text', 'text_id', 'subject'"
    assert description["Left out"] == "'review_id' (an id), 'sent' (dates)"


def test_text_that_overflows_into_unnamed_column_is_an_error(cli, row_count):
    lines = [f"{row['label']},{row['text']},," for row in make_reviews(row_count)]
    lines[20] = "bad,two, and a bit,"
    message = cli.get_error("tasks", write_text("\n".join(["v1,v2,,", *lines])))
    assert "line 22" in message
    assert "'and a bit'" in message
    assert f"Rows:     {row_count:,}" in cli(*extract_suggested_command(message)).stdout
