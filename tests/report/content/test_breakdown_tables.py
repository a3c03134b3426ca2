"""The confusion matrices and quartile rates behind the breakdown tables."""

from pathlib import Path

import numpy as np
from sklearn.metrics import confusion_matrix
from synthetic_runs import make_logprobs, make_run, make_run_for_eval_set

from gguf_glue import defaults
from gguf_glue.analysis.report_data import analyze_comparison, analyze_runs
from gguf_glue.records import DecisionCriteria
from gguf_glue.report.content.breakdown_tables import build_confusion_tables, build_quartile_tables
from gguf_glue.tasks.task_dataset import build_eval_set


def test_errors_are_attributed_to_their_label_and_confidence_quartile():
    gold = np.arange(80) % 2
    increasing_confidence = np.linspace(1, 2, 80)[:, None]
    reference_logprobs = make_logprobs(gold, [0]) * increasing_confidence
    candidate_logprobs = make_logprobs(gold, range(70, 80))
    runs = [
        make_run("a", {"t": gold}, {"t": reference_logprobs}),
        make_run("b", {"t": gold}, {"t": candidate_logprobs}),
    ]
    analysis = analyze_comparison(runs, DecisionCriteria(margin=2)).error_analysis

    matrix = analysis.confusion_matrices["t"]
    assert matrix.counts[1] == confusion_matrix(gold, candidate_logprobs.argmax(axis=1)).tolist()
    assert matrix.recall[0] == [39 / 40, 1]
    assert matrix.precision[0] == [1, 40 / 41]
    _, candidate_table = build_confusion_tables(matrix, ["a", "b"])
    assert candidate_table.rows == [
        ["no", "35", "5", "88%"],
        ["yes", "5", "35", "88%"],
        ["precision", "88%", "88%", ""],
    ]

    rates = analysis.by_confidence
    assert rates.error_rates == [[0.05, 0, 0, 0], [0, 0, 0, 0.5]]
    assert rates.flip_rates[1] == [0.05, 0, 0, 0.5]
    _, flip_table = build_quartile_tables(rates, ["a", "b"], "lowest", "highest")
    assert flip_table.rows == [["b", "5.0%", "0.0%", "0.0%", "50.0%"]]


def test_merging_rare_labels_puts_no_error_on_the_diagonal():
    rows = "".join(f"t{index},c{index % 12:02}\n" for index in range(48))
    Path("many.csv").write_text(f"text,label\n{rows}")
    run = make_run_for_eval_set(
        "m",
        build_eval_set({"tasks": "many.csv"}),
        lambda sample: [10 if label < 9 else label for label in sample.gold],
    )
    matrix = analyze_runs([run], defaults.CONTEXT_TOKENS).error_analysis.confusion_matrices["many"]
    (counts,) = matrix.counts
    assert sum(row[matrix.answers.index("c10")] for row in counts) == 40
    assert counts[-1][-2:] == [0, 8]
    assert matrix.precision == [[None] * 6 + [4 / 40]]
