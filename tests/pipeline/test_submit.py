"""`submit`, on synthetic test sets with the original layout and the official row counts."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from gguf_glue.report.formats.leaderboards import LEADERBOARDS, format_submission_file
from gguf_glue.tasks import registry


class GlueFile(NamedTuple):
    row_count: int
    labels: Sequence[str] | None  # as the leaderboard spells them; None for regression
    test_path: str
    columns: Sequence[str]


PAIR_COLUMNS = "sentence1", "sentence2"
DIGITS = "0", "1"
TWO_WAY_LABELS = "entailment", "not_entailment"
THREE_WAY_LABELS = "entailment", "neutral", "contradiction"
GLUE_FILES = {
    "CoLA.tsv": GlueFile(1063, DIGITS, "CoLA/test.tsv", ["sentence"]),
    "SST-2.tsv": GlueFile(1821, DIGITS, "SST-2/test.tsv", ["sentence"]),
    "MRPC.tsv": GlueFile(1725, DIGITS, "MRPC/test.tsv", ["#1 String", "#2 String"]),
    "STS-B.tsv": GlueFile(1379, None, "STS-B/test.tsv", PAIR_COLUMNS),
    "QQP.tsv": GlueFile(390965, DIGITS, "QQP/test.tsv", ["question1", "question2"]),
    "MNLI-m.tsv": GlueFile(9796, THREE_WAY_LABELS, "MNLI/test_matched.tsv", PAIR_COLUMNS),
    "MNLI-mm.tsv": GlueFile(9847, THREE_WAY_LABELS, "MNLI/test_mismatched.tsv", PAIR_COLUMNS),
    "QNLI.tsv": GlueFile(5463, TWO_WAY_LABELS, "QNLI/test.tsv", ["question", "sentence"]),
    "RTE.tsv": GlueFile(3000, TWO_WAY_LABELS, "RTE/test.tsv", PAIR_COLUMNS),
    "WNLI.tsv": GlueFile(146, DIGITS, "WNLI/test.tsv", PAIR_COLUMNS),
    "AX.tsv": GlueFile(1104, THREE_WAY_LABELS, "diagnostic/diagnostic.tsv", PAIR_COLUMNS),
}
# The row count and the labels of every file but MultiRC's, which is nested.
SUPERGLUE_FILES = {
    "BoolQ.jsonl": (3245, ["true", "false"]),
    "WiC.jsonl": (1400, ["true", "false"]),
    "WSC.jsonl": (146, ["True", "False"]),
    "CB.jsonl": (250, THREE_WAY_LABELS),
    "COPA.jsonl": (500, [0, 1]),
    "RTE.jsonl": (3000, TWO_WAY_LABELS),
    "AX-b.jsonl": (1104, TWO_WAY_LABELS),
    "AX-g.jsonl": (356, TWO_WAY_LABELS),
    "ReCoRD.jsonl": (10000, ["Elm", "Oslo"]),
}
SUBMISSION_FILES = [file for files in LEADERBOARDS.values() for file in files]
TEXTS = "cold", "two bells", "the river is slow"  # row i has text i % 3


def write_lines(relative_path, lines):
    path = Path("data", relative_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))


def write_glue_test_set(file):
    lines = ["\t".join(["index", *file.columns])]
    for index in range(file.row_count):
        texts = [TEXTS[index % 3]] * len(file.columns)
        lines.append("\t".join([str(index), *texts]))
    write_lines(file.test_path, lines)


def write_glue_test_sets():
    for file in GLUE_FILES.values():
        write_glue_test_set(file)


def write_flat_jsonl(relative_path, row_count, *text_keys, **constant_fields):
    """Write rows in descending order of `idx`, so that row order and id order differ."""
    rows = (
        {"idx": index, **dict.fromkeys(text_keys, TEXTS[index % 3]), **constant_fields}
        for index in reversed(range(row_count))
    )
    write_lines(relative_path, map(json.dumps, rows))


def write_multirc_test_set():
    """Write 1,077 passages of 3 questions with 3 answers each."""

    def build_question(index):
        answers = [{"idx": 3 * index + offset, "text": text} for offset, text in enumerate(TEXTS)]
        return {"idx": index, "question": "why", "answers": answers}

    rows = []
    for index in range(1077):
        questions = [build_question(3 * index + offset) for offset in range(3)]
        rows.append({"idx": index, "passage": {"text": "a", "questions": questions}})
    write_lines("MultiRC/test.jsonl", map(json.dumps, rows))


def write_record_test_set():
    """Write 5,000 passages of 2 queries each."""
    entities = [{"start": 0, "end": 2}, {"start": 8, "end": 11}]
    passage = {"text": "Elm met Oslo", "entities": entities}
    rows = []
    for index in range(5000):
        queries = [{"idx": 2 * index + offset, "query": "@placeholder"} for offset in range(2)]
        rows.append({"idx": index, "passage": passage, "qas": queries})
    write_lines("ReCoRD/test.jsonl", map(json.dumps, rows))


def write_superglue_test_sets():
    write_flat_jsonl("BoolQ/test.jsonl", 3245, "passage", "question")
    write_flat_jsonl("CB/test.jsonl", 250, "premise", "hypothesis")
    write_flat_jsonl("RTE/test.jsonl", 3000, "premise", "hypothesis")
    write_flat_jsonl("AX-g/AX-g.jsonl", 356, "premise", "hypothesis")
    write_flat_jsonl("AX-b/AX-b.jsonl", 1104, *PAIR_COLUMNS)
    write_flat_jsonl(
        "COPA/test.jsonl", 500, "premise", choice1="A wall.", choice2="Stone.", question="cause"
    )
    write_flat_jsonl("WiC/test.jsonl", 1400, "word", *PAIR_COLUMNS, start1=0, end1=3)
    wsc_target = {"span1_text": "a", "span2_text": "b", "span2_index": 0}
    write_flat_jsonl("WSC/test.jsonl", 146, "text", target=wsc_target)
    write_multirc_test_set()
    write_record_test_set()


def read_zip_lines():
    """Return the lines of each file in out.zip, by file name."""
    with zipfile.ZipFile("out.zip") as archive:
        return {name: archive.read(name).decode().splitlines() for name in archive.namelist()}


@pytest.fixture
def submit_command(tiny_model):
    return "submit", tiny_model, "--data", "data", "--shots", 0, "-o", "out.zip"


@pytest.mark.slow
def test_glue_zip_has_a_valid_prediction_for_every_row_in_order(cli, submit_command):
    write_glue_test_sets()
    assert cli(*submit_command).stdout == "out.zip\n"
    lines_by_file = read_zip_lines()
    assert lines_by_file.keys() == GLUE_FILES.keys()
    for file_name, file in GLUE_FILES.items():
        header, *lines = lines_by_file[file_name]
        indices, labels = zip(*(line.split("\t") for line in lines), strict=True)
        assert header == "index\tprediction"
        assert list(indices) == [str(index) for index in range(file.row_count)]
        if file.labels:
            assert set(labels) <= set(file.labels)
        else:
            assert {len(label) for label in labels} == {len("0.000")}

    # The texts repeat every 3 rows, so the predictions do too if each is in its own row.
    values = [float(line.partition("\t")[2]) for line in lines_by_file["STS-B.tsv"][1:]]
    assert len(set(values[:3])) == 3
    assert values[3:] == pytest.approx(values[:-3], abs=0.002)

    (results_path,) = Path("results").glob("*.sqlite")
    assert "unlabelled" in cli.get_error("run", results_path)


@pytest.mark.slow
def test_superglue_zip_is_ordered_by_id_and_matches_the_predictions_file(cli, submit_command):
    write_superglue_test_sets()
    assert cli(*submit_command, "--tasks", "superglue", "--predictions", "p.jsonl").exit_code == 0
    rows_by_file = {name: list(map(json.loads, lines)) for name, lines in read_zip_lines().items()}

    last_passage = rows_by_file.pop("MultiRC.jsonl")[-1]
    last_question = last_passage["passage"]["questions"][-1]
    last_answer = last_question["answers"][-1]
    assert (last_passage["idx"], last_question["idx"], last_answer["idx"]) == (1076, 3230, 9692)
    assert last_answer["label"] in (0, 1)

    assert rows_by_file.keys() == SUPERGLUE_FILES.keys()
    for file_name, (row_count, labels) in SUPERGLUE_FILES.items():
        assert [row["idx"] for row in rows_by_file[file_name]] == list(range(row_count))
        assert {row["label"] for row in rows_by_file[file_name]} <= set(labels)

    predictions = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    copa_indices = [p["predicted"] for p in predictions if p["task"] == "copa"]
    record_texts = [p["choices"][p["predicted"]] for p in predictions if p["task"] == "record"]
    assert [row["label"] for row in rows_by_file["COPA.jsonl"]] == list(reversed(copa_indices))
    assert [row["label"] for row in rows_by_file["ReCoRD.jsonl"]] == record_texts


def test_label_is_spelled_as_its_name_or_as_its_hub_id():
    for file in SUBMISSION_FILES:
        labels = registry.load_task(file.task).labels
        for label, spelling in (file.spellings or {}).items():
            assert str(spelling).lower() in (label, str(labels.index(label)))


def test_rows_are_sorted_by_numeric_id_and_regression_values_are_clamped():
    files = {file.file_name: file for file in SUBMISSION_FILES}
    wsc_content = format_submission_file(files["WSC.jsonl"], ["10", "9"], ["true", "false"])
    assert wsc_content == '{"idx": 9, "label": "False"}\n{"idx": 10, "label": "True"}\n'
    wnli_content = format_submission_file(files["WNLI.tsv"], [0], ["entailment"])
    assert wnli_content == "index\tprediction\n0\t1\n"
    stsb_content = format_submission_file(files["STS-B.tsv"], [0, 1], [-0.2, 5.3])
    assert stsb_content == "index\tprediction\n0\t0.000\n1\t5.000\n"


def test_incomplete_data_is_rejected_before_scoring(cli, submit_command, decoded_batch_sizes):
    for file_name, file in GLUE_FILES.items():
        write_glue_test_set(file._replace(row_count=10) if file_name == "QQP.tsv" else file)
    message = cli.get_error(*submit_command)
    assert "10 rows" in message
    assert "390,965" in message
    Path("data/CoLA/test.tsv").unlink()
    assert "CoLA/test.tsv" in cli.get_error(*submit_command)
    assert not decoded_batch_sizes
    assert not Path("out.zip").exists()


@pytest.mark.parametrize(
    ("option", "value"), [("--limit", 5), ("--tasks", "cola"), ("--wordings", "all")]
)
def test_option_that_a_leaderboard_does_not_allow_is_rejected(cli, submit_command, option, value):
    message = cli.get_error(*submit_command, option, value, exit_code=2)
    assert "leaderboard" in message
    assert option in message


def test_zip_that_is_not_a_submission_is_never_overwritten(cli, submit_command):
    with zipfile.ZipFile("out.zip", "w") as archive:
        archive.writestr("thesis.txt", "draft")
    message = cli.get_error(*submit_command, exit_code=2)
    assert "out.zip" in message
    assert "submission" in message
    assert read_zip_lines() == {"thesis.txt": ["draft"]}
