"""The built-in benchmark tasks, mostly on the real data."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from data_files import load_task_file_sample, sort_by_row, write_text
from sklearn.metrics import f1_score, matthews_corrcoef
from synthetic_runs import make_run_for_eval_set, summarize

from gguf_glue import GlueError
from gguf_glue.records.suites import SUITES
from gguf_glue.report.formats.terminal import print_summary
from gguf_glue.stats.metrics import compute_official_average
from gguf_glue.store.reader import read_run
from gguf_glue.tasks import registry
from gguf_glue.tasks.task_dataset import build_eval_set

ALL_BENCHMARKS = "glue,superglue,advglue,ax,axb,axg"


@pytest.fixture(scope="module")
def data_directory(benchmark_directory, tmp_path_factory):
    """The hub's layout and the originals, with ReCoRD's train rows as its validation split."""
    directory = tmp_path_factory.mktemp("benchmarks") / "data"
    shutil.copytree(benchmark_directory / "data", directory)
    record = directory / "hub/super_glue/record"
    (record / "train-00000-of-00001.parquet").rename(record / "validation-00000-of-00001.parquet")
    (directory / "original/ReCoRD/train.jsonl").rename(directory / "original/ReCoRD/val.jsonl")
    return directory


def load_eval_set(tasks, data, **options):
    return build_eval_set({"tasks": tasks, "data": data, **options})


def list_examples(sample):
    """Return each example's (input, gold, choice metadata), in row order."""
    metadata = [(m.choices, m.correct_choices, m.unit) for m in sample.metadata]
    metadata = metadata or [()] * len(sample)
    return sort_by_row(sample, zip(sample.inputs, np.float32(sample.gold), metadata, strict=True))


def score_predictions(eval_set, predictions):
    """Return the scores of the only task in `eval_set`, given one class index per example."""
    run = make_run_for_eval_set("m", eval_set, lambda _: predictions)
    (task_scores,) = summarize([run]).runs[0].tasks.values()
    return task_scores


def test_real_glue_splits_have_official_row_counts(benchmark_directory):
    eval_set = build_eval_set({"data": benchmark_directory / "data/hub", "limit": 1})
    assert {sample.split.name: sample.split.row_count for sample in eval_set.task_samples} == {
        "cola": 1043,
        "sst2": 872,
        "mrpc": 408,
        "stsb": 1500,
        "qqp": 40430,
        "mnli_matched": 9815,
        "mnli_mismatched": 9832,
        "qnli": 5463,
        "rte": 277,
        "wnli": 71,
    }


@pytest.mark.parametrize(
    ("task", "row_count"),
    {
        **{"cola": 1043, "sst2": 872, "mrpc": 408, "stsb": 1500, "rte": 277, "wnli": 71},
        **{"cb": 56, "copa": 100, "multirc": 4848, "wic": 638, "wsc": 104, "axg": 356},
        **{"qqp": 1, "mnli": 1, "qnli": 200, "boolq": 200, "axb": 200, "record": 64},
    }.items(),
)
def test_original_file_gives_same_examples_as_hub_copy(data_directory, task, row_count):
    hub = load_eval_set(task, data_directory / "hub", prompt="lm-eval")
    original = load_eval_set(task, data_directory / "original", prompt="lm-eval")
    for hub_sample, original_sample in zip(hub.task_samples, original.task_samples, strict=True):
        assert len(original_sample) == row_count
        assert list_examples(original_sample) == list_examples(hub_sample)[:row_count]


def test_superglue_rte_differs_from_glue_rte_in_six_rows(data_directory):
    Path("RTE").mkdir()
    shutil.copy(data_directory / "original/RTE/val.jsonl", "RTE")
    glue, superglue_hub, superglue_original = (
        list_examples(load_eval_set("rte", directory).task_samples[0])
        for directory in (data_directory / "hub/glue", data_directory / "hub/super_glue", ".")
    )
    assert superglue_hub == superglue_original
    assert sum(a != b for a, b in zip(glue, superglue_original, strict=True)) == 6  # in quotes


def test_perfect_predictor_scores_100_on_every_task(data_directory):
    eval_set = load_eval_set(ALL_BENCHMARKS, data_directory, limit=1200)
    classification_samples = tuple(s for s in eval_set.task_samples if not s.split.label_values)
    eval_set = replace(eval_set, task_samples=classification_samples)
    (scores,) = summarize([make_run_for_eval_set("m", eval_set, lambda sample: sample.gold)]).runs
    assert len(scores.tasks) == 23
    assert {round(task.score, 9) for task in scores.tasks.values()} == {100}
    assert scores.suites == {"superglue": pytest.approx(100), "advglue": pytest.approx(100)}


def test_multirc_pools_f1_and_computes_exact_match_per_question(data_directory):
    eval_set = load_eval_set("multirc", data_directory)
    (sample,) = eval_set.task_samples
    gold = np.array(sample.gold)
    assert score_predictions(eval_set, 1 - gold).score == 0

    is_wrong = np.random.default_rng(0).random(len(gold)) < 0.2
    predictions = np.where(is_wrong, 1 - gold, gold)
    path = data_directory / "hub/super_glue/multirc/validation-00000-of-00001.parquet"
    question_ids = [row["idx"]["question"] for row in pq.read_table(path).to_pylist()]
    wrong_questions = {question_ids[index] for index in np.array(sample.row_indices)[is_wrong]}
    assert score_predictions(eval_set, predictions).metrics == pytest.approx(
        {
            "f1": 100 * f1_score(gold, predictions),
            "exact_match": 100 * (1 - len(wrong_questions) / 953),
        }
    )


def test_cb_uses_macro_f1(data_directory):
    eval_set = load_eval_set("cb", data_directory)
    predictions = np.random.default_rng(0).integers(3, size=56)
    expected = 100 * f1_score(eval_set.task_samples[0].gold, predictions, average="macro")
    assert score_predictions(eval_set, predictions).metrics["macro_f1"] == pytest.approx(expected)


def test_record_gives_partial_credit_against_best_gold_answer():
    entities = "[The Bank of Elm, bank of elm., Elm Park, Oslo]"
    row = f"{{passage: p, query: q, entities: {entities}, answers: [The Bank of Elm, Oslo]}}"
    name = write_text(f"extends: record\ndata: {{rows: [{row}]}}", "task.yaml")
    eval_set = build_eval_set({"tasks": name})
    metrics_by_choice = {
        choice: score_predictions(eval_set, [index]).metrics
        for index, choice in enumerate(eval_set.task_samples[0].metadata[0].choices)
    }
    # "elm park" against "bank of elm": precision 1/2, recall 1/3.
    assert metrics_by_choice.pop("Elm Park") == {"token_f1": pytest.approx(40), "exact_match": 0}
    assert list(metrics_by_choice.values()) == [{"token_f1": 100, "exact_match": 100}] * 3


def test_gender_parity_counts_pairs_with_equal_predictions(data_directory):
    eval_set = load_eval_set("axg", data_directory)
    constant_scores = score_predictions(eval_set, [0] * 356)
    assert constant_scores.metrics == {"parity": 100, "accuracy": 50}
    assert constant_scores.calibrated_guess == 75
    # The predictions differ within each of the first 44 pairs.
    predictions = [index % 2 if index < 89 else 0 for index in eval_set.task_samples[0].row_indices]
    parity = score_predictions(eval_set, predictions).metrics["parity"]
    assert parity == pytest.approx(100 * (1 - 44 / 178))


@pytest.mark.parametrize(
    ("leaderboard_row", "total"),
    [
        ("62.3 21.7/48.4 50.0 61.1/0.3 33.4/32.5 50.3 50.0 65.1", 47.1),
        ("77.4 75.7/83.6 70.6 70.0/24.1 72.0/71.3 71.7 69.6 64.4", 69.0),
        ("79.0 84.7/90.4 73.8 70.0/24.1 72.0/71.3 79.0 69.5 64.3", 71.5),
        ("89.0 95.8/98.9 100 81.8/51.9 91.7/91.3 93.6 80.0 100", 89.8),
    ],
)
def test_published_superglue_rows_average_to_their_totals(leaderboard_row, total):
    task_scores = [list(map(float, cell.split("/"))) for cell in leaderboard_row.split()]
    task_metrics = [registry.load_task(task).metrics for task in SUITES["superglue"].tasks]
    assert list(map(len, task_scores)) == list(map(len, task_metrics))
    assert compute_official_average(map(compute_official_average, task_scores)) == pytest.approx(
        total, abs=0.06
    )


def test_comparison_reports_loss_by_diagnostic_category(data_directory, capsys):
    eval_set = load_eval_set("ax", data_directory)
    (sample,) = eval_set.task_samples
    path = data_directory / "original/diagnostic/diagnostic-full.tsv"
    lines = path.read_text().splitlines()[1:]
    logic_tags = [lines[index].split("\t")[2].split(";") for index in sample.row_indices]
    has_negation = np.array(["Negation" in tags for tags in logic_tags])
    gold = np.array(sample.gold)
    predictions = np.where(has_negation, (gold + 1) % 3, gold)
    reference = make_run_for_eval_set("full", eval_set, lambda _: gold)
    candidate = make_run_for_eval_set("small", eval_set, lambda _: predictions)
    summary = summarize((reference, candidate), margin=2)

    scores = summary.runs[1].tasks["ax"]
    assert scores.score == pytest.approx(100 * matthews_corrcoef(gold, predictions))
    is_logic = [tags != [""] for tags in logic_tags]
    expected = 100 * matthews_corrcoef(gold[is_logic], predictions[is_logic])
    assert scores.categories["logic"].score == pytest.approx(expected)
    changes = summary.comparisons[0].tasks["ax"].categories
    assert changes["logic: negation"].interval[1] < 0
    assert changes["lexical semantics: named entities"].delta == 0
    print_summary(summary, details=True)
    output = " ".join(capsys.readouterr().out.split())
    losing_categories = output.partition("It loses on ")[2].partition(".")[0]
    assert "negation" in losing_categories
    assert "named entities" not in losing_categories


def test_missing_diagnostic_file_error_gives_download_url(data_directory):
    for options in ({}, {"data": data_directory / "hub"}):
        with pytest.raises(GlueError, match=r"diagnostic-full\.tsv .*https://gluebenchmark\.com"):
            build_eval_set({"tasks": "ax", **options})


def test_axb_has_categories_of_ax_from_original_file_and_none_from_hub(data_directory):
    def load_tags(task, subdirectory):
        (sample,) = load_eval_set(task, data_directory / subdirectory).task_samples
        return sort_by_row(sample, [example.tags for example in sample.metadata])

    assert load_tags("axb", "original") == load_tags("ax", "original/diagnostic")[:200]
    assert not any(load_tags("axb", "hub"))


def test_adversarial_loss_is_measured_relative_to_clean_task(data_directory, capsys):
    eval_set = load_eval_set("advglue,sst2,rte", data_directory)
    sizes = [len(sample) for sample in eval_set.task_samples if sample.split.clean_task]
    assert sizes == [148, 78, 121, 162, 148, 81]

    def predict_with_errors_on_half_of_adv_sst2(sample):
        predictions = np.array(sample.gold)
        if sample.split.name == "adv_sst2":
            predictions[1::2] = 1 - predictions[1::2]
        return predictions

    reference = make_run_for_eval_set("full", eval_set, lambda sample: sample.gold)
    candidate = make_run_for_eval_set("small", eval_set, predict_with_errors_on_half_of_adv_sst2)
    summary = summarize((reference, candidate), margin=2)
    deltas = {task: change.delta for task, change in summary.comparisons[0].under_attack.items()}
    assert deltas == {"adv_sst2": -50, "adv_rte": 0, "overall": -25}
    assert summary.runs[1].suites == {"advglue": 90}
    print_summary(summary, details=True)
    assert "It loses significantly more under attack" in capsys.readouterr().out


def test_every_task_runs_and_round_trips_through_results_file(cli, make_model, data_directory):
    options = "--tasks", ALL_BENCHMARKS, "--data", data_directory, "--limit", 2, "--shots", 1
    (run,) = cli.get_json("run", make_model(context=8192), *options)["runs"]
    assert list(run["suites"]) == ["glue", "superglue", "advglue"]
    results_file = run["results_file"]
    expected = load_eval_set(ALL_BENCHMARKS, data_directory, limit=2, shots=1)
    assert read_run(Path(results_file)).eval_set == expected
    output = " ".join(cli("compare", results_file, results_file, "--details").stdout.split())
    assert "The data has 64 rows for record, and the official split has 10,000." in output
    assert "SuperGLUE mean of its tasks" in output


@pytest.mark.parametrize(
    ("task", "row", "expected_prompt"),
    [
        ("boolq", "passage: P, question: is it", "P\nQuestion: is it?\nAnswer:"),
        (
            "multirc",
            "paragraph: P, question: Q, answer: A, idx: {paragraph: 0, question: 0}",
            "P\nQuestion: Q\nAnswer: A\nIs the answer correct?",
        ),
        (
            "wic",
            "word: run, sentence1: He ran., sentence2: Run!, start1: 3, end1: 6",
            "Sentence 1: He ran.\nSentence 2: Run!\nQuestion: Is the word 'ran' used in the same "
            "way in the two sentences above?\nAnswer:",
        ),
        (
            "wsc",
            "text: Al did n't say he left ., span1_text: Al, span2_text: he, span2_index: 4",
            "Passage: Al didn't say *he* left.\nQuestion: In the passage above, does the pronoun "
            '"*he*" refer to "*Al*"?\nAnswer:',
        ),
        (
            "record",
            'passage: "B\\n@highlight\\nH", query: Hi @placeholder, entities: [E], answers: E',
            "B\n\n  - H.\n  - Hi E",
        ),
    ],
)
def test_lm_eval_template_matches_published_prompt(task, row, expected_prompt):
    content = f"extends: {task}\ndata: {{rows: [{{{row}, label: 1}}]}}"
    sample = load_task_file_sample(content, prompt="lm-eval")
    choice_answers = "".join(answer for example in sample.metadata for answer in example.answers)
    assert sample.inputs[0] + sample.split.prompt.answer_prefix + choice_answers == expected_prompt
