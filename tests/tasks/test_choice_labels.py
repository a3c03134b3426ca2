"""Multiple-choice tasks, whose rows have their own choices."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_files import load_task_file_sample, read_documented_task_file, sort_by_row, write_text

from gguf_glue import GlueError


def format_quiz(cells):
    """Return a task file with one row, whose choices are the columns a and b of `cells`."""
    return f"choices: [A, B]\ndata: {{rows: [{{q: Which, {cells}}}]}}"


@pytest.mark.parametrize(
    "labels",
    [[1, 0], ["B", "a"], ["1", "0"], ["warm", "Yes"], [[0, 1, 0], [1, 0]], [["warm"], ["yes"]]],
    ids=["positions", "letters", "digits", "texts", "scores", "lists"],
)
def test_every_label_format_selects_the_same_choice(labels):
    columns = {
        "question": ["Fire is?", "Is ice cold?"],
        "options": [["cold", "warm", "wet"], ["yes", "no"]],
        "answer": labels,
    }
    pq.write_table(pa.table(columns), "quiz.parquet")
    sample = load_task_file_sample(
        "data: {file: quiz.parquet}\nchoices: options\nlabel: answer\nfields: question"
    )
    assert sort_by_row(sample, sample.gold) == [1, 0]
    index = sample.row_indices.index(0)
    assert sample.inputs[index] == "Question: Fire is?\nA. cold\nB. warm\nC. wet\nWhich is right?"
    assert sample.metadata[index].answers == ("A", "B", "C")


def test_ambiguous_label_format_requires_label_is():
    quiz = format_quiz("a: 1, b: 0, label: 0")
    with pytest.raises(GlueError, match=r"text or position.*`label_is: text`"):
        load_task_file_sample(quiz)
    assert load_task_file_sample(f"label_is: position\n{quiz}").gold == (0,)


def test_only_top_scoring_choice_is_correct():
    sample = load_task_file_sample(format_quiz("a: x, b: y, label: {x: 0.2, y: 1}"))
    assert sample.metadata[0].correct_choices == (1,)


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (format_quiz("a: '', b: x, label: b"), "choices: .*row 0.*non-empty"),
        (
            "choices: c\ndata: {rows: [{q: x, c: {text: [y], label: [A]}, label: A}]}",
            r"choices: .*choices\.text",
        ),
    ],
    ids=["blank choice", "dict of lists"],
)
def test_invalid_choices_are_rejected(content, pattern):
    with pytest.raises(GlueError, match=pattern):
        load_task_file_sample(content)


def test_documented_big_bench_task_scores_each_rows_choices(cli, tiny_model):
    examples = [
        {"input": "Question 0", "target_scores": {"cold": 1, "very hot": 0}},
        {"input": "Question 1", "target_scores": {"up": 0, "down": 1, "to the left": 0}},
    ]
    write_text(json.dumps({"name": "quiz", "examples": examples}, indent=1), "task.json")
    name = write_text(read_documented_task_file("bigbench.yaml"), "quiz.yaml")
    for method in ("generate", "logits"):
        cli.get_json("run", tiny_model, "--tasks", name, "--predictions", "p", "--method", method)
    predictions = list(map(json.loads, Path("p").read_text().splitlines()))
    assert [(line["gold"], len(line["logprobs"])) for line in predictions] == [(0, 2), (1, 3)]
    assert predictions[1]["choices"] == ["up", "down", "to the left"]
