"""Synthetic labelled rows, writers for data and task files, and loaders for their examples."""

import csv
import json
import random
import re
import shlex
from pathlib import Path

import pytest

from gguf_glue.options import validate_options
from gguf_glue.tasks.task_dataset import build_eval_set

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
# The `data` section of a task file, with two rows.
INLINE_DATA = "data: {rows: [{text: Ice, label: yes}, {text: Fire, label: no}]}\n"
_WORDS = [
    *("kettle", "lamp", "parcel", "came", "went", "broke", "shone"),
    *("early", "late", "again", "today", "twice", "gently", "fast"),
]
_EXAMPLE_LIMIT = 40

# Inference uses a sample of a large table, so its rules are tested on small and large ones.
parametrize_row_count = pytest.mark.parametrize(
    "row_count", [40, pytest.param(40_000, marks=pytest.mark.slow)]
)


def make_reviews(count, labels=("bad", "good"), seed=0):
    """Return `count` rows with a random "text" and a "label" that cycles through `labels`."""
    generator = random.Random(seed)
    return [
        {"text": " ".join(generator.choices(_WORDS, k=7)), "label": labels[index % len(labels)]}
        for index in range(count)
    ]


def add_column(rows, name, make_cell):
    """Return copies of `rows` with the column `name` set to `make_cell(row_index, label)`."""
    return [row | {name: make_cell(index, row["label"])} for index, row in enumerate(rows)]


def write_rows(rows, name="rows.csv", header=True, encoding="utf-8"):
    """Write `rows` as CSV, TSV or JSON Lines, by the extension of `name`, and return `name`."""
    with Path(name).open("w", encoding=encoding, newline="") as file:
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",")
            if header:
                writer.writerow(rows[0].keys())
            writer.writerows(row.values() for row in rows)
    return name


def write_text(content, name="rows.csv", encoding="utf-8"):
    """Write `content` without newline translation, and return `name`."""
    Path(name).write_bytes(content.encode(encoding))
    return name


def load_sample(tasks, is_comparison=False, **options):
    """Return the sample of a task with one split. `wordings` defaults to 1."""
    options = validate_options({"tasks": tasks, "wordings": 1, **options})
    (sample,) = build_eval_set(options, is_comparison=is_comparison).task_samples
    return sample


def load_task_file_sample(content, **options):
    """Write `content` to task.yaml, and return its sample."""
    return load_sample(write_text(content, "task.yaml"), **options)


def sort_by_row(sample, values):
    """Return `values`, which are parallel to the examples of `sample`, in the order of the rows."""
    return [value for _, value in sorted(zip(sample.row_indices, values, strict=True))]


def load_examples(tasks, **options):
    """Return the split's labels, and each sampled example's (input, label) by row index."""
    sample = load_sample(tasks, **{"limit": _EXAMPLE_LIMIT, **options})
    labels = sample.split.labels
    examples = zip(sample.row_indices, sample.inputs, sample.gold, strict=True)
    return labels, {index: (text, labels[int(gold)]) for index, text, gold in examples}


def assert_only_text_is_prompted(rows, tasks, **options):
    """Assert that each example of `tasks` has only the "text" of its row, and its "label"."""
    _, examples = load_examples(tasks, **options)
    assert len(examples) == min(_EXAMPLE_LIMIT, len(rows))
    assert examples == {
        index: (f"Text: {rows[index]['text']}\nLabel?", rows[index]["label"]) for index in examples
    }


def extract_suggested_command(message):
    """Return the arguments of the first gguf-glue command in an error message."""
    return shlex.split(re.search(r"gguf-glue ([^`\n]*)", message)[1])


def read_documented_task_file(name):
    """Return the YAML block of docs/tasks.md whose first line is the comment `name`."""
    page = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
    return re.search(rf"```yaml\n(# {name}\n.*?)```", page, re.DOTALL)[1]
