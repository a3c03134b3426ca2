"""Each file in saved/ was written by the release that introduced its format."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scipy.stats import pearsonr

from gguf_glue.store.database import CURRENT_FORMAT, DamagedResultsError
from gguf_glue.store.reader import read_run

SAVED_DIRECTORY = Path(__file__).with_name("saved")
# Format 2 named the third data file with one name by its path.
MIGRATED_TASK_NAMES = {"c/eval.csv": "eval.csv #2"}


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def read_expected_predictions(name):
    """Return the --predictions that the release wrote together with the results file."""
    return read_json_lines(SAVED_DIRECTORY / f"{name}.jsonl")


def copy_saved_file(name):
    return Path(shutil.copy(SAVED_DIRECTORY / f"{name}.sqlite", "."))


@pytest.mark.parametrize("name", sorted(path.stem for path in SAVED_DIRECTORY.glob("*.sqlite")))
def test_released_file_opens_in_every_command_and_is_not_modified(cli, make_model, name):
    path = copy_saved_file(name)
    expected_rows = read_expected_predictions(name)
    for row in expected_rows:
        row["task"] = MIGRATED_TASK_NAMES.get(row["task"], row["task"])
        row.setdefault("wording", 0)
    (run,) = cli.get_json("run", path, "--predictions", "actual.jsonl")["runs"]
    for actual, expected in zip(read_json_lines("actual.jsonl"), expected_rows, strict=True):
        assert {key: actual[key] for key in expected} == expected

    regression_head = {"architecture": "bert", "labels": ["LABEL_0"], "context": 64}
    candidate = make_model(seed=1, **(regression_head if "regression" in name else {}))
    summary = cli.get_json("compare", path, candidate)
    assert list(summary["comparisons"][0]["tasks"]) == list(run["tasks"])
    assert summary["comparisons"][0]["examples"] == len(expected_rows)

    paths = path, summary["runs"][1]["results_file"]
    assert cli.get_json("compare", *paths)["comparisons"] == summary["comparisons"]
    assert cli.get_json("compare", path, path, "--margin", 5)["margin"] == 5
    assert cli.get_json("errors", *paths)["asked"] == len(expected_rows)
    assert cli.get_json("errors", path)["asked"] == len(expected_rows)
    for suffix in ("html", "md", "csv", "yaml", "svg"):
        assert cli("report", *paths, "-o", f"r.{suffix}").exit_code == 0
        assert "c/eval" not in Path(f"r.{suffix}").read_text(encoding="utf-8")
    assert path.read_bytes() == (SAVED_DIRECTORY / path.name).read_bytes()


def test_format_2_keeps_its_scores_categories_and_counts(cli):
    def get_task_scores(name):
        return cli.get_json("run", copy_saved_file(name))["runs"][0]["tasks"]

    tasks = get_task_scores("format-2")
    expected_rows = read_expected_predictions("format-2")
    for name, task in tasks.items():
        correct = [row["gold"] == row["predicted"] for row in expected_rows if row["task"] == name]
        assert task["score"] == pytest.approx(100 * sum(correct) / len(correct))
    assert tasks["quiz"]["categories"]["topic: heat"]["examples"] == 2

    generated = get_task_scores("format-2-generated")["eval"]
    assert generated["reasoning_cut_short"] == 3
    assert generated["answer_probability"] == pytest.approx(0.00366965)

    regression = get_task_scores("format-2-regression")["pairs"]
    rows = read_expected_predictions("format-2-regression")
    correlation = pearsonr([row["gold"] for row in rows], [row["predicted"] for row in rows])
    assert regression["metrics"]["pearson"] == pytest.approx(100 * correlation.statistic)
    assert regression["truncated"] == 1


def test_format_3_keeps_its_texts_and_free_form_replies(cli):
    (run,) = cli.get_json("run", copy_saved_file("format-3-texts"))["runs"]
    assert {name: (text["tokens"], text["perplexity"]) for name, text in run["text"].items()} == {
        "notes": (21, pytest.approx(1710.083)),
        "chats": (14, pytest.approx(1637.609)),
    }
    assert run["tasks"]["sums"]["replies"]["cut_off"] == 3
    assert run["prompt"]["system"]


def test_damage_to_format_2_is_detected():
    path = copy_saved_file("format-2")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE examples SET gold = 1 - gold")
    with pytest.raises(DamagedResultsError):
        read_run(path)


def test_current_format_has_a_saved_file():
    assert (SAVED_DIRECTORY / f"format-{CURRENT_FORMAT}.sqlite").exists()
