"""Inference of the label column, and of the column that names numeric classes."""

import random

import pytest
from data_files import (
    MONTHS,
    add_column,
    assert_only_text_is_prompted,
    extract_suggested_command,
    load_examples,
    make_reviews,
    parametrize_row_count,
    write_rows,
    write_text,
)

from gguf_glue.errors import AmbiguityError


@parametrize_row_count
@pytest.mark.parametrize("label_column", ["label", "class_id"])
def test_numeric_classes_are_named_from_another_column(row_count, label_column):
    rows = make_reviews(row_count, MONTHS)
    numeric_rows = [
        {"text": row["text"], label_column: MONTHS.index(row["label"]), "class_name": row["label"]}
        for row in rows
    ]
    numeric_rows[3]["class_name"] = ""
    name = write_rows(numeric_rows)
    labels, _ = load_examples(name, label=label_column)
    assert labels == tuple(MONTHS)
    assert_only_text_is_prompted(rows, name, label=label_column)


@parametrize_row_count
def test_column_that_may_match_class_ids_by_coincidence_is_only_suggested(cli, row_count):
    rows = make_reviews(row_count, [0, 1])
    name = write_rows(add_column(rows, "source", lambda _, label: ["blog", "wire"][label]))
    last_line = cli.get_error("tasks", name).strip().splitlines()[-1]
    assert extract_suggested_command(last_line) == ["tasks", name, "--label", "source"]


@parametrize_row_count
def test_coarse_and_fine_labels_are_both_suggested_and_neither_leaks(row_count):
    fine_rows = make_reviews(row_count, ["city", "river", "poet", "king", "year", "price"])
    coarse_rows = make_reviews(row_count, ["LOC", "LOC", "HUM", "HUM", "NUM", "NUM"])
    rows = [
        {"text": coarse["text"], "coarse": coarse["label"], "fine": fine["label"]}
        for coarse, fine in zip(coarse_rows, fine_rows, strict=True)
    ]
    name = write_rows(rows)
    with pytest.raises(AmbiguityError) as error:
        load_examples(name)
    assert list(error.value.choices.items()) == [
        ("--label coarse", "LOC, HUM, NUM"),
        ("--label fine", "city, river, poet, king, year"),
    ]
    assert_only_text_is_prompted(coarse_rows, name, label="coarse")
    assert_only_text_is_prompted(fine_rows, name, label="Fine")


@parametrize_row_count
def test_suggested_command_for_wide_export_succeeds(cli, row_count):
    generator = random.Random(2)
    reviews = make_reviews(row_count, ["negative"] * 3 + ["neutral", "positive"])
    rows = []
    for index, review in enumerate(reviews):
        label = review["label"]
        confidence = round(generator.random(), 4)
        reason = generator.choice(["Late", "Lost bag"])
        rows.append(
            {
                "tweet_id": 570_000_000 + 17 * index,
                "airline_sentiment": label,
                "confidence": confidence,
                "reason": reason if label == "negative" else "",
                "airline": generator.choice(["Red", "Blue", "Green"]),
                "sentiment_gold": label if index % 19 < 2 else "",
                "text": review["text"],
                "created": "2015-02-24 11:35:52 -0800",
            }
        )
    command = extract_suggested_command(cli.get_error("tasks", write_rows(rows)))
    assert command[2:] == ["--label", "airline_sentiment", "--columns", "text"]
    assert f"Text: {reviews[0]['text']}" in cli(*command).stdout


def test_column_with_blank_cells_is_still_a_candidate():
    rows = [
        {
            "text": row["text"],
            "team": row["label"] if index % 7 else "",
            "via": "ab"[index // 2 % 2],
        }
        for index, row in enumerate(make_reviews(40))
    ]
    with pytest.raises(AmbiguityError) as error:
        load_examples(write_rows(rows))
    assert list(error.value.choices) == ["--label team", "--label via"]


def test_column_with_many_classes_is_a_candidate_but_split_names_are_not():
    rows = [
        {
            "text": row["text"],
            "intent": f"k{index % 30}x",
            "split": "train" if index % 3 else "test",
        }
        for index, row in enumerate(make_reviews(40))
    ]
    labels, _ = load_examples(write_rows(rows))
    assert len(labels) == 30


def test_every_column_is_suggested_if_none_has_repeated_values():
    with pytest.raises(AmbiguityError, match=r"'label'.*--answers") as error:
        load_examples(write_text("text,kind\na,x\nb,y\nc,z"))
    assert error.value.choices == {"--label kind": "x, y, z", "--label text": "a, b, c"}
